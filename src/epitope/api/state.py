"""A state folder, and the decisions that a person makes in it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import platformdirs
import polars as pl

from epitope.detect.baseline import Baseline
from epitope.detect.signatures import Signature, Standing
from epitope.engine import Knowledge, Verdict
from epitope.errors import EpitopeError
from epitope.healing.validate import signatures_for
from epitope.incidents.model import Incident
from epitope.incidents.suppression import Suppression, suppress
from epitope.incidents.terms import Kind, Status
from epitope.settings import Settings, load_settings
from epitope.store import incidents, normal, signatures, suppressions
from epitope.store.database import transaction

SETTINGS_FILE = "epitope.toml"


class State:
    """The folder given, else `$EPITOPE_STATE`, else the user's data folder. It is created on first use."""

    def __init__(self, folder: str | Path | None = None) -> None:
        self.folder = Path(folder or os.environ.get("EPITOPE_STATE") or platformdirs.user_data_path("epitope"))

    def settings(self) -> Settings:
        path = self.folder / SETTINGS_FILE
        return load_settings(path) if os.path.exists(path) else Settings()  # noqa: PTH110 (Path.exists can raise)

    def incidents(self, everything: bool = False) -> list[Incident]:
        """Those that are open and not suppressed, most severe first; or all."""
        with transaction(self.folder) as db:
            if everything:
                return incidents.with_status(db, *Status)
            return suppress(incidents.with_status(db, Status.OPEN), suppressions.in_force(db, datetime.now(UTC)))[0]

    def incident(self, incident_id: str) -> Incident:
        with transaction(self.folder) as db:
            return incidents.get(db, incident_id)

    def extract(self, incident_id: str, out: str | Path) -> int:
        """Copy an incident's packets from the scanned files into a capture. Returns their number."""
        from epitope.sources.extract import extract_packets

        with transaction(self.folder) as db:
            incident = incidents.get(db, incident_id)
            inputs, _ = incidents.scan_of(db, incident)
        if not inputs:
            raise EpitopeError(f"{incident.id}: it was found in a log or a pipe, so there are no packets to copy")
        return extract_packets(inputs, incident.traffic.packets(), Path(out))

    def confirm(self, incident_id: str) -> list[Signature]:
        """Mark an incident as a real attack, and learn signatures from it. Those that pass validation are active."""
        with transaction(self.folder) as db:
            incident = incidents.get(db, incident_id)
            incidents.set_status(db, incident, Status.CONFIRMED)
            normal.refit(db)
            known = {each.id: each for each in signatures.every(db) if each.standing != Standing.RETIRED}
            active = {name: each for name, each in known.items() if each.standing == Standing.ACTIVE}
            covering = [s for s in active.values() if s.id in incident.signatures or s.learned_from == incident.id]
            if covering:
                return covering
            for each in known.values():
                if each.learned_from == incident.id:
                    signatures.retire(db, each, "its incident was confirmed again")
            benign = normal.benign_flows(db, instead=incidents.scan_of(db, incident)[1])
            learned = signatures_for(incident, incidents.flows_of(db, incident), benign)
            return [active.get(each.id) or signatures.save(db, each) for each in learned]

    def dismiss(self, incident_id: str) -> list[Signature]:
        """Mark an incident as harmless, and learn its flows as normal. Returns the signatures that this retires."""
        with transaction(self.folder) as db:
            incident = incidents.get(db, incident_id)
            incidents.set_status(db, incident, Status.DISMISSED)
            normal.refit(db)
            raised_by = incident.signatures if incident.kind == Kind.LEARNED else {}
            return [
                signatures.retire(db, each, f"incident {incident.id} was dismissed")
                for each in signatures.every(db)
                if each.standing != Standing.RETIRED and (each.learned_from == incident.id or each.id in raised_by)
            ]

    def signatures(self) -> list[Signature]:
        """Those that are not retired."""
        with transaction(self.folder) as db:
            return [each for each in signatures.every(db) if each.standing != Standing.RETIRED]

    def signature(self, signature_id: str) -> Signature:
        with transaction(self.folder) as db:
            return signatures.get(db, signature_id)

    def retire(self, signature_id: str) -> Signature:
        with transaction(self.folder) as db:
            return signatures.retire(db, signatures.get(db, signature_id), "retired by hand")

    def suppress(self, suppression: Suppression, preview: bool = False) -> list[Incident]:
        """Returns the stored incidents that it matches. A preview stores nothing."""
        with transaction(self.folder) as db:
            if suppression.signature:
                suppression = replace(suppression, signature=signatures.get(db, suppression.signature).id)
            matched = [each for each in incidents.with_status(db, *Status) if suppression.matches(each)]
            if not preview:
                suppressions.save(db, suppression)
                suppressions.record_hits(db, ((suppression.id, each.id) for each in matched))
            return matched

    def suppressions(self) -> list[Suppression]:
        with transaction(self.folder) as db:
            return suppressions.every(db)

    def unsuppress(self, suppression_id: str) -> None:
        with transaction(self.folder) as db:
            suppressions.remove(db, suppression_id)

    # The rest is for `scan` and `learn`.

    def knowledge(self) -> Knowledge:
        with transaction(self.folder) as db:
            active = [each for each in signatures.every(db) if each.standing == Standing.ACTIVE]
            return Knowledge(active, normal.baseline(db), suppressions.in_force(db, datetime.now(UTC)))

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
            suppressions.record_hits(db, verdict.suppressed)

    def add_normal(self, flows: pl.DataFrame, afresh: bool) -> Baseline:
        with transaction(self.folder) as db:
            return normal.add(db, flows, afresh)
