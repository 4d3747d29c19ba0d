"""Whole flows, kept until the incidents are known, so that each can have a sample and the rest can stand for normal."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta

import polars as pl

from epitope.detect.draws import LOT, IncidentDraw, drawn
from epitope.detect.spill import Spill, detached
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.model import Incident

col = pl.col
FLOWS_IN_MEMORY = 1 << 16
MOST_ALIKE = 8192  # per batch, so that a flood does not fill the disk
MOST_PARTS, FEW = 16, 4
MOST_IN_CONTEXT, LEAD_IN = 40_000, timedelta(minutes=1)
POOL_FLOWS = 100_000
ALIKE = ("dest_ip", "dest_port", "proto", "state")


def in_order(parts: list[pl.DataFrame], most: int) -> pl.DataFrame:
    return drawn(pl.concat([FLOW_SCHEMA.to_frame(), *parts]), most).sort("start", "flow_id")


def _during(flows: pl.DataFrame, incidents: Sequence[Incident]) -> list[Incident]:
    """The incidents that overlap some flows in time: in a long input, few of all."""
    first, last = flows.select(col("start").min(), col("end").max()).row(0)
    return [each for each in incidents if first and each.first_seen <= last and each.last_seen >= first]


def innocent(flows: pl.DataFrame, incidents: Sequence[Incident]) -> pl.DataFrame:
    """The largest incidents go first, since they may leave few flows for the others to look at."""
    current = sorted(_during(flows, incidents), key=lambda each: -each.flows)
    for some in (current[:FEW], current[FEW:]):
        if some and len(flows):
            flows = flows.filter(~pl.any_horizontal(each.traffic.flows() for each in some))
    return flows


class FlowSamples:
    def __init__(self, cleanup: ExitStack) -> None:
        self._held: list[pl.DataFrame] = []
        self._spill = Spill(cleanup)
        self._count = 0
        self._lowest: list[pl.DataFrame] = []  # the flows with lots up to `_cutoff`, which spare reading all again
        self._cutoff = 2**64 - 1

    def add(self, flows: pl.DataFrame) -> None:
        kinds = flows.select(pl.struct(ALIKE).hash()).to_series()
        self._count += len(flows)
        if (kinds.unique_counts() > MOST_ALIKE).any():
            flows = flows.filter(
                (pl.len().over(ALIKE) <= MOST_ALIKE) | (LOT.rank("ordinal").over(ALIKE) <= MOST_ALIKE // 8)
            )
        self._lowest.append(detached(flows.filter(LOT <= self._cutoff)))
        if sum(map(len, self._lowest)) > FLOWS_IN_MEMORY // 2:
            self._cutoff //= 4
            self._lowest = [detached(pl.concat(self._lowest).filter(LOT <= self._cutoff))]
        if self._count <= FLOWS_IN_MEMORY:
            self._held.append(flows)
        else:
            self._spill.put(0, flows)

    def _all(self) -> Iterator[pl.LazyFrame]:
        yield from (flows.lazy() for flows in self._held)
        yield from self._spill.get(0)

    def of_incidents(self, incidents: Sequence[Incident]) -> dict[str, pl.DataFrame]:
        draw = IncidentDraw(incidents)
        for flows in self._all() if incidents else ():
            draw.offer(flows)
        return draw.samples()

    def uniform(self) -> pl.DataFrame:
        """A sample that is the same in any order."""
        return in_order(self._lowest, FLOWS_IN_MEMORY // 8)

    def of_hosts(self, incidents: Sequence[Incident], sampled: Sequence[pl.DataFrame]) -> pl.DataFrame:
        """Some flows, and the earliest others of their clients around the incidents' times."""
        hosts, kept = list({each.actors[0] for each in incidents}), FLOW_SCHEMA.to_frame()
        since = min(each.first_seen for each in incidents) - LEAD_IN
        for flows in self._all():
            kept = pl.concat([kept, flows.filter(col("src_ip").is_in(hosts), col("start") >= since).collect()])
            kept = kept.filter(
                pl.struct("start", "flow_id").rank("ordinal").over("src_ip") <= MOST_IN_CONTEXT // len(hosts)
            )
        return pl.concat([kept, *sampled]).unique("flow_id").sort("start", "flow_id")

    def outside(self, incidents: Sequence[Incident], most: int) -> pl.DataFrame:
        """A sample of the flows that are in none of the incidents."""
        if not most:
            return FLOW_SCHEMA.to_frame()
        likely = [innocent(flows, incidents) for flows in self._lowest]
        if sum(map(len, likely)) >= most:
            return in_order(likely, most)
        kept, highest = FLOW_SCHEMA.to_frame(), 2**64 - 1
        for flows in self._all():
            kept = drawn(pl.concat([kept, innocent(flows.filter(LOT <= highest).collect(), incidents)]), most)
            highest = kept.select(LOT.max()).item() if len(kept) == most else highest
        return in_order([kept], most)


class RecentFlows(FlowSamples):
    """The latest flows, in memory alone, for a sensor that never ends."""

    def add(self, flows: pl.DataFrame) -> None:
        self._held += [flows] if len(flows) else []
        if len(self._held) > MOST_PARTS or sum(map(len, self._held)) > FLOWS_IN_MEMORY * 3 // 2:
            flows = pl.concat(self._held)
            if len(flows) > FLOWS_IN_MEMORY:  # a flood makes room first
                flows = flows.filter(pl.int_range(pl.len(), 0, -1).over(ALIKE) <= MOST_ALIKE).tail(FLOWS_IN_MEMORY)
            self._held = [detached(flows).rechunk()]

    def since(self) -> datetime | None:
        return min((flows.select(col("start").min()).item() for flows in self._held), default=None)

    def outside(self, incidents: Sequence[Incident], most: int) -> pl.DataFrame:
        return drawn(innocent(in_order(self._held, 2 * most), incidents), most)
