"""Writing incidents together with all that is derived from them: shelves, sort keys, labels and tallies.

An incident's shelf is its status, or the id of the longest-lasting suppression that silences it while it is open. So
a suppression expires without a write: its shelf just counts as open again.
"""

import ipaddress
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, bindparam, select

from epitope.incidents.model import Incident
from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Severity, Status
from epitope.store import suppressions
from epitope.store.rows import add_to, in_batches, micros
from epitope.store.tables import incidents, labels, tallies
from epitope.wording import printable

DAY = 86_400_000_000
COUNTDOWN_FROM = 10**18 - 1  # turns the largest number into the first key
URGENCY_DIGITS = 37  # before the id
LONGEST_LABEL = 500  # PostgreSQL cannot index much more
FROM_SENSOR = "sensor:"  # starts the scan, and a label, of an incident that a hub was sent
DERIVED = [column for column in incidents.c if column.name not in ("words", "body")]


@lru_cache(maxsize=4096)
def label(text: str) -> str:
    """Addresses have a fixed width, so that a network is a range of labels."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return printable(text.lower())[:LONGEST_LABEL]
    return f"ip{address.version}{address.packed.hex()}"


def severity_key(severity: Severity) -> int:
    """The first digit of `urgency`."""
    return Severity.CRITICAL.rank - severity.rank


def _labels(incident: Incident, scan: str) -> list[str]:
    parts = incident.domain.split(".") if incident.domain else []
    domains = [".".join(parts[start:]) for start in range(len(parts))]
    hosts = *incident.actors, *incident.targets, *incident.names.values()
    sender = [scan] if scan.startswith(FROM_SENSOR) else []
    return sorted({label(each) for each in (incident.kind, *hosts, *domains, *incident.signatures, *sender)})


def _row(incident: Incident, scan: str, silencers: Sequence[Suppression]) -> dict[str, Any]:
    silencer = next((each.id for each in silencers if each.matches(incident)), None)
    first, last = max(micros(incident.first_seen), 0), max(micros(incident.last_seen), 0)
    words = incident.title, incident.explanation, *incident.techniques, *incident.stages, *incident.names.values()
    return {
        "id": incident.id,
        "scan": scan,
        "status": str(incident.status),
        "shelf": silencer if silencer and incident.status == Status.OPEN else str(incident.status),
        "urgency": f"{severity_key(incident.severity)}{COUNTDOWN_FROM - incident.flows:018}{first:018}{incident.id}",
        "recency": f"{COUNTDOWN_FROM - last:018}{incident.id}",
        "first_seen": first,
        "last_seen": last,
        "severity": str(incident.severity),
        "stages": ",".join(sorted(incident.stages)),
        "words": printable(" ".join((*words, *incident.actors, *incident.targets, incident.kind.words)).lower()),
        "labels": _labels(incident, scan),
        "body": incident.to_stored(),
    }


def _label_rows(rows: Sequence[Mapping[Any, Any]]) -> list[dict[str, str]]:
    return [{"label": each, "shelf": row["shelf"], "urgency": row["urgency"]} for row in rows for each in row["labels"]]


def _replace(db: Connection, old: Sequence[Mapping[Any, Any]], new: Sequence[Mapping[Any, Any]]) -> None:
    if old:
        db.execute(incidents.delete().where(incidents.c.id.in_([row["id"] for row in old])))
        db.execute(labels.delete().where(*(column == bindparam(column.name) for column in labels.c)), _label_rows(old))
    if new:
        db.execute(incidents.insert(), new)
        db.execute(labels.insert(), _label_rows(new))
    growth: Counter[tuple[int, str, str, str]] = Counter()
    for rows, step in ((old, -1), (new, 1)):
        for row in rows:
            growth[row["first_seen"] // DAY, row["shelf"], row["severity"], row["stages"]] += step
    add_to(db, tallies, growth)


def _filed(db: Connection, ids: Sequence[str]) -> dict[str, Mapping[Any, Any]]:
    return {row["id"]: row for row in db.execute(select(*DERIVED).where(incidents.c.id.in_(ids))).mappings()}


def file(db: Connection, found: Sequence[Incident], scan: str | None = None) -> None:
    """Add or update incidents. Those from a `scan` take on their stored verdicts; without one, all must be stored."""
    never = datetime.max.replace(tzinfo=UTC)
    silencers = sorted(suppressions.every(db), key=lambda each: each.expires or never, reverse=True)
    for batch in in_batches(found):
        old, new = _filed(db, [each.id for each in batch]), {}
        for incident in batch:
            if scan is not None:
                incident.status = Status(old[incident.id]["status"]) if incident.id in old else Status.OPEN
            new[incident.id] = _row(incident, old[incident.id]["scan"] if scan is None else scan, silencers)
        _replace(db, list(old.values()), list(new.values()))


def unfile(db: Connection, ids: Sequence[str]) -> None:
    _replace(db, list(_filed(db, ids).values()), [])
