"""A state folder, and the decisions that are made in it."""

import getpass
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs
import polars as pl
from sqlalchemy import Connection

from epitope.api import healing, lessons, upkeep, verdicts
from epitope.detect.baseline import LEAST_FLOWS, Baseline
from epitope.detect.signatures import Signature, Standing
from epitope.engine import Knowledge, Verdict
from epitope.errors import EpitopeError
from epitope.incidents.model import Incident
from epitope.incidents.suppression import Suppression
from epitope.settings import Settings, load_settings
from epitope.store import (
    audit,
    backups,
    families,
    filing,
    hits,
    incidents,
    moving,
    normal,
    queue,
    sensors,
    signatures,
    suppressions,
)
from epitope.store.audit import AUTOMATIC, Act
from epitope.store.database import changes, reading, transaction
from epitope.store.families import Family
from epitope.store.rows import learned_content
from epitope.store.totals import Day, Totals, latest_days, totals
from epitope.wording import printable

if TYPE_CHECKING:
    from epitope.designs.trained import TrainedDesign

HUBS_MODEL = "fleet model"
SETTINGS_FILE = "epitope.toml"


def _system_user() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # as in a container whose user has no name
        name = f"uid {os.getuid()}"
    return f"user {name}" if name == AUTOMATIC else name


def _design(db: Connection, name: str) -> "TrainedDesign | None":
    if not learned_content(db, name):
        return None
    from epitope.store import models  # slow to load, and most states have none

    return models.get(db, name)


def _model(db: Connection) -> "TrainedDesign | None":
    return _design(db, "model") or _design(db, HUBS_MODEL)


class State:
    """The folder given, else `$EPITOPE_STATE`, else the user's data folder. It is created on first use.

    The audit trail credits its changes to `who`, or else to the operating system's user.
    """

    def __init__(self, folder: str | Path | None = None, who: str | None = None) -> None:
        self.folder = Path(folder or os.environ.get("EPITOPE_STATE") or platformdirs.user_data_path("epitope"))
        self.who = who or _system_user()

    def acting_as(self, who: str = AUTOMATIC) -> "State":
        return State(self.folder, who)

    def settings(self) -> Settings:
        path = self.folder / SETTINGS_FILE
        return load_settings(path) if os.path.exists(path) else Settings()  # noqa: PTH110 (Path.exists can raise)

    # Incidents

    def incidents(self, everything: bool = False) -> list[Incident]:
        """Those that are open and not suppressed, most severe first; or all. `find` gives a page at a time."""
        view = queue.View.ALL if everything else queue.View.OPEN
        return self.find(queue.Query(view, limit=sys.maxsize - 1)).incidents

    def find(self, query: queue.Query) -> queue.Page:
        with reading(self.folder) as db:
            return queue.find(db, query)

    def incident(self, incident_id: str) -> Incident:
        with reading(self.folder) as db:
            return incidents.get(db, incident_id)

    def flows(self, incident: Incident) -> pl.DataFrame:
        """The stored sample of its flows."""
        with reading(self.folder) as db:
            return incidents.flows_of(db, incident)

    def captures(self, incident: Incident) -> list[Path]:
        """The files that it was found in, which may have gone since. There are none for a log or a pipe."""
        with reading(self.folder) as db:
            return incidents.inputs_of(db, incident)

    def extract(self, incident_id: str, out: str | Path) -> int:
        """Copy an incident's packets from the scanned files into a capture. Returns their number."""
        from epitope.sources.extract import extract_packets

        incident = self.incident(incident_id)
        if not (inputs := self.captures(incident)):
            raise EpitopeError(f"{incident.id}: it was found in a log or a pipe, so there are no packets to copy")
        return extract_packets(inputs, incident.traffic.packets(), Path(out))

    # Verdicts

    def preview(self, incident_id: str) -> list[lessons.Proposal]:
        """What `confirm` would learn, with the benign flows that each signature matches. It stores nothing."""
        with reading(self.folder) as db:
            lesson = lessons.lesson_of(db, incidents.get(db, incident_id))
        return lesson.proposals()

    def confirm(self, incident_id: str, why: str = "") -> list[Signature]:
        """Mark an incident as a real attack, and learn signatures from it. Those that pass validation are active."""
        with transaction(self.folder) as db:
            return verdicts.confirm(db, incidents.get(db, incident_id), Act(self.who, why))

    def dismiss(self, incident_id: str, why: str = "") -> list[Signature]:
        """Mark an incident as harmless, and learn its flows as normal. Returns the signatures that this retires."""
        with transaction(self.folder) as db:
            return verdicts.dismiss(db, incidents.get(db, incident_id), Act(self.who, why))

    def reopen(self, incident_id: str, why: str = "") -> list[Signature]:
        """Withdraw a verdict, and what was learned from it. Returns the signatures that this retires or restores."""
        with transaction(self.folder) as db:
            return verdicts.reopen(db, incidents.get(db, incident_id), Act(self.who, why))

    # Signatures

    def signatures(self, everything: bool = False) -> list[Signature]:
        """Those that are not retired; or all."""
        with reading(self.folder) as db:
            return [each for each in signatures.every(db) if everything or each.standing != Standing.RETIRED]

    def signature(self, signature_id: str) -> Signature:
        with reading(self.folder) as db:
            return signatures.get(db, signature_id)

    def save_signature(self, signature: Signature, why: str) -> Signature:
        """Add a signature, or replace the one with the same conditions."""
        with transaction(self.folder) as db:
            return signatures.save(db, signature, Act(self.who, why))

    def save_signatures(self, found: Sequence[Signature], why: str) -> list[Signature]:
        with transaction(self.folder) as db:
            return [signatures.save(db, each, Act(self.who, why)) for each in found]

    def set_standing(self, signature_id: str, standing: Standing, why: str) -> Signature:
        with transaction(self.folder) as db:
            return signatures.move(db, signatures.get(db, signature_id), standing, Act(self.who, why))

    def approve(self, signature_id: str, why: str = "") -> Signature:
        """Make it active, whatever its validation said."""
        return self.set_standing(signature_id, Standing.ACTIVE, why or "approved by hand")

    def retire(self, signature_id: str, why: str = "") -> Signature:
        return self.set_standing(signature_id, Standing.RETIRED, why or "retired by hand")

    def rollback(self, signature_id: str, why: str = "") -> Signature:
        """Return it to the standing that it had before its last change."""
        with transaction(self.folder) as db:
            return signatures.roll_back(db, signatures.get(db, signature_id), Act(self.who, why or "rolled back"))

    # Families

    def families(self) -> list[Family]:
        with reading(self.folder) as db:
            return families.every(db)

    def name_family(self, old: str, new: str) -> Family:
        if not (new := printable(new.strip())):
            raise EpitopeError("a family's name cannot be empty")
        with transaction(self.folder) as db:
            family = families.rename(db, old, new)
            for each in (each for each in signatures.every(db) if each.describes == old):
                signatures.save(db, replace(each, describes=new), Act(self.who))
            audit.note(db, Act(self.who, f"it was {old}"), "state", f"family {new}", ("", "named"))
            return family

    # Suppressions

    def suppress(self, suppression: Suppression, preview: bool = False) -> list[Incident]:
        """Returns the stored incidents that it matches. A preview stores nothing."""
        with (reading if preview else transaction)(self.folder) as db:
            if suppression.signature:
                suppression = replace(suppression, signature=signatures.get(db, suppression.signature).id)
            matched = incidents.matching(db, suppression)
            if not preview:
                suppressions.save(db, suppression, self.who)
                filing.file(db, matched)
                hits.record(db, {(suppression.id, each.id): 1 for each in matched})
            return matched

    def suppressions(self, only_in_force: bool = False) -> list[Suppression]:
        with reading(self.folder) as db:
            return suppressions.in_force(db) if only_in_force else suppressions.every(db)

    def unsuppress(self, suppression_id: str, why: str = "") -> None:
        with transaction(self.folder) as db:
            removed = suppressions.remove(db, suppression_id, Act(self.who, why))
            filing.file(db, list(incidents.on_shelf(db, removed.id)))

    # The state as a whole

    def audit(self, subject: str | None = None, before: int | None = None, most: int = 100) -> list[audit.Entry]:
        """The changes to one incident, signature, suppression or account, or to any: newest first."""
        with reading(self.folder) as db:
            return audit.entries(db, subject, before, most)

    def totals(self) -> Totals:
        with reading(self.folder) as db:
            return totals(db)

    def days(self, most: int = 30) -> list[Day]:
        with reading(self.folder) as db:
            return latest_days(db, most)

    def health(self) -> list[sensors.Health]:
        with reading(self.folder) as db:
            return sensors.every(db)

    def changes(self) -> int:
        """A number that grows whenever any process changes the state. It is cheap to poll."""
        with reading(self.folder) as db:
            return changes(db)

    def prune(self, max_age: timedelta | None = None, max_bytes: int | None = None) -> int:
        """Delete the oldest incidents that are not confirmed, until both limits are met. Returns their number.

        A size that cannot be met that way deletes nothing, and is logged.
        """
        return upkeep.prune(self.folder, max_age, max_bytes)

    def purge(self, host: str) -> int:
        """Delete an address's incidents and flows, and the uploaded files. Returns the number of incidents."""
        return upkeep.purge(self.folder, host, self.who)

    def backup(self, out: str | Path) -> None:
        backups.write(self.folder, Path(out))

    def restore(self, backup: str | Path) -> None:
        """Replace everything but the settings file. Everyone has to log in again."""
        upkeep.restore(self.folder, Path(backup), self.who)

    def move_to(self, url: str) -> None:
        """Copy the database to an empty one on PostgreSQL, and use that from now on."""
        moving.to_postgresql(self.folder, url)

    # The rest is for what reads traffic.

    def knowledge(self) -> Knowledge:
        with reading(self.folder) as db:
            serving = [each for each in signatures.every(db) if each.standing in (Standing.ACTIVE, Standing.SHADOW)]
            return Knowledge(serving, normal.baseline(db), suppressions.in_force(db), model=_model(db))

    def models(self, for_traffic: bool) -> "list[Baseline | TrainedDesign]":
        with reading(self.folder) as db:
            baseline = normal.baseline(db) if for_traffic else _design(db, "table baseline")
            return [each for each in (_model(db), baseline) if each]

    def save_model(self, model: "TrainedDesign", rows: pl.DataFrame | None = None) -> None:
        """With rows to train it again from, or else as the baseline for tables."""
        from epitope.store import models

        with transaction(self.folder) as db:
            models.save(db, model, models.TABLE_BASELINE if rows is None else models.MODEL)
            if rows is not None:
                models.save_rows(db, rows)

    def benign_rows(self, subject: str = "flows") -> pl.DataFrame:
        """What signatures about flows, or about calls, are tested on."""
        with reading(self.folder) as db:
            return normal.benign_flows(db) if subject == "flows" else normal.benign_calls(db)

    def save_benign_calls(self, windows: pl.DataFrame) -> None:
        with transaction(self.folder) as db:
            normal.save_calls(db, windows)

    def heal(self, verdict: Verdict, benign: pl.DataFrame, settings: Settings) -> list[str]:
        """After `record`. Moves signatures along, learns new ones, and follows the network. Returns what changed."""
        if not (stretch := verdict.stretch):
            return []
        with transaction(self.folder) as db:
            news = healing.serve(db, stretch, verdict.signature_hits, verdict.shadow_sources, settings.healing)
            if not verdict.is_foreign and len(benign) and len(benign) + len(normal.benign_flows(db)) >= LEAST_FLOWS:
                normal.add(db, benign, afresh=False, healing=True)
            return news + healing.learn(db, verdict.incidents, stretch.last, settings.healing)

    def record(
        self,
        scan: str,
        inputs: Sequence[Path],
        verdict: Verdict,
        samples: Mapping[str, pl.DataFrame],
        benign: pl.DataFrame,
    ) -> None:
        with transaction(self.folder) as db:
            incidents.record_scan(db, scan, inputs, benign)
            incidents.record(db, scan, verdict.incidents, samples)
            normal.accuse(db, verdict.incidents)
            hits.record(db, dict.fromkeys(verdict.suppressed, 1))

    def dismissed_among(self, incident_ids: Iterable[str]) -> set[str]:
        with reading(self.folder) as db:
            return incidents.dismissed_among(db, incident_ids)

    def add_normal(self, flows: pl.DataFrame, afresh: bool) -> Baseline:
        with transaction(self.folder) as db:
            return normal.add(db, flows, afresh)

    def report_health(self, sensor_name: str, figures: Mapping[str, sensors.Figure]) -> None:
        with transaction(self.folder) as db:
            sensors.report(db, sensor_name, figures)
