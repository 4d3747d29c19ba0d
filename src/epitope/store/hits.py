"""How often each signature and suppression has matched."""

from collections import Counter
from collections.abc import Mapping
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from epitope.store.rows import add_to, in_batches, micros, put
from epitope.store.tables import counters, hits


def record(db: Connection, found: Mapping[tuple[str, str], int]) -> None:
    """Counts by the ids of what matched and of the incident. Each replaces the count stored for its pair."""
    growth: Counter[tuple[str]] = Counter()
    now = micros(datetime.now(UTC))
    for pairs in in_batches(found):
        rows = db.execute(select(hits).where(hits.c.incident.in_({incident for _, incident in pairs})))
        stored = {(by, incident): count for incident, by, _, count in rows}
        new = []
        for by, incident in pairs:
            row = {"by": by, "incident": incident, "at": now, "count": found[by, incident]}
            if (by, incident) not in stored:
                new.append(row)
            elif found[by, incident] != stored[by, incident]:
                put(db, hits, **row)
            growth[(by,)] += found[by, incident] - stored.get((by, incident), 0)
        if new:
            db.execute(hits.insert(), new)
    add_to(db, counters, growth)


def totals(db: Connection) -> Counter[str]:
    return Counter({row.name: row[1] for row in db.execute(select(counters))})
