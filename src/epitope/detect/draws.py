"""Drawing flows by lot, so that a sample is the same in whatever order they come."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import polars as pl

from epitope.detect.spill import detached
from epitope.flows.schema import FLOW_SCHEMA, TIME
from epitope.incidents.model import Incident

col = pl.col
FLOWS_PER_INCIDENT, FLOWS_AT_ONCE = 500, 1 << 16
MOST_PAIRS = 64
SPAN: dict[str, Any] = {"own": pl.UInt32, "from": TIME, "to": TIME}
LOT = col("flow_id").hash()  # the lowest are taken


def drawn(flows: pl.DataFrame, most: int) -> pl.DataFrame:
    return flows.bottom_k(most, by=LOT) if len(flows) > most else flows


def _ends(incident: Incident) -> dict[str, Sequence[str]]:
    """The addresses by which its flows are looked up."""
    clients, servers = incident.traffic.clients, incident.traffic.servers
    if 0 < len(clients) * len(servers) <= MOST_PAIRS:
        return {"src_ip": clients, "dest_ip": servers}
    return {"dest_ip": servers} if servers and not clients else {"src_ip": clients or incident.actors}


class IncidentDraw:
    """Draws each incident's sample. An incident looks only at flows of its hosts and time that could still be drawn."""

    def __init__(self, incidents: Sequence[Incident]) -> None:
        self._incidents, self._drawn = incidents, [FLOW_SCHEMA.to_frame()] * len(incidents)
        self._highest = pl.repeat(2**64 - 1, len(incidents), dtype=pl.UInt64, eager=True)  # the lot to beat
        self._waiting: list[pl.DataFrame] = []
        rows: dict[tuple[str, ...], list[tuple[object, ...]]] = defaultdict(list)
        for number, each in enumerate(incidents):
            ends = _ends(each)
            rows[tuple(ends)] += [(number, each.first_seen, each.last_seen, *own) for own in product(*ends.values())]
        self._wanted = {
            keys: pl.LazyFrame(own, SPAN | dict.fromkeys(keys, pl.String), orient="row") for keys, own in rows.items()
        }

    def offer(self, flows: pl.LazyFrame) -> None:
        ends = (
            flows.select("src_ip", "dest_ip", "state", "start", "end", lot=LOT).with_row_index("row").collect().lazy()
        )
        reflected = ends.filter(state="unsolicited").with_columns(src_ip="dest_ip", dest_ip="src_ip")
        near = pl.concat(pl.concat([ends, reflected]).join(own, keys) for keys, own in self._wanted.items())
        is_likely = col("lot") <= pl.lit(self._highest).gather(col("own"))
        near = near.filter(col("start") <= col("to"), col("end") >= col("from"), is_likely)
        pairs = near.select("row", "own").unique().collect(engine="in-memory")
        whole = flows.collect() if len(pairs) else FLOW_SCHEMA.to_frame()
        for some in pairs.iter_slices(FLOWS_AT_ONCE):
            self._waiting.append(detached(whole[some["row"]]).with_columns(some["own"]))
            if sum(map(len, self._waiting)) >= FLOWS_AT_ONCE:
                self._draw()

    def _draw(self) -> None:
        near, self._waiting = pl.concat(self._waiting), []
        for (number,), flows in near.partition_by("own", as_dict=True, include_key=False).items():
            incident = self._incidents[number]
            own = flows.filter(incident.traffic.flows())
            own = own if incident.focus is None or own.is_empty() else own.filter(incident.focus)
            self._drawn[number] = detached(drawn(pl.concat([self._drawn[number], own]), FLOWS_PER_INCIDENT))
            if len(self._drawn[number]) == FLOWS_PER_INCIDENT:
                self._highest[number] = self._drawn[number].select(LOT.max()).item()

    def samples(self) -> dict[str, pl.DataFrame]:
        if self._waiting:
            self._draw()
        pairs = zip(self._incidents, self._drawn, strict=True)
        return {incident.id: flows.sort("start", "flow_id") for incident, flows in pairs}
