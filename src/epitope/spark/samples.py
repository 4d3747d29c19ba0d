"""Samples of flows that stay on the executors. Each share draws its own, and draws merge in any order."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from epitope.detect.draws import FLOWS_PER_INCIDENT
from epitope.detect.samples import FLOWS_IN_MEMORY, FlowSamples, in_order
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.model import Incident
from epitope.spark.cluster import Cluster
from epitope.spark.shelves import frames, shelving

EVERY, UNIFORM = 0, 1
Drawn = dict[str, pl.DataFrame]


class _Given(FlowSamples):
    """For one question about some flows."""

    def __init__(self, flows: Iterable[pl.LazyFrame]) -> None:
        super().__init__(ExitStack())
        self._flows = flows

    def _all(self) -> Iterator[pl.LazyFrame]:
        return iter(self._flows)


def shelve_samples(samples: FlowSamples, shelf: Path) -> None:
    with shelving(shelf) as put:
        for flows in samples._all():
            put(EVERY, flows.collect())
        put(UNIFORM, samples.uniform())


class ClusterSamples(FlowSamples):
    def __init__(self, cluster: Cluster, shelves: Sequence[Path]) -> None:
        super().__init__(ExitStack())
        self._cluster, self._shelves = cluster, shelves

    def _ask(self, question: Callable[[FlowSamples], pl.DataFrame], of: int = EVERY) -> pl.DataFrame:
        """For a question whose answer is the same when it is asked again of the shares' answers."""
        return self._cluster.reduce(
            lambda shelf: question(_Given(frames(shelf, [of]))),
            self._shelves,
            lambda first, second: question(_Given([first.lazy(), second.lazy()])),
        )

    def of_incidents(self, incidents: Sequence[Incident]) -> Drawn:
        def merged(first: Drawn, second: Drawn) -> Drawn:
            return {name: in_order([first[name], second[name]], FLOWS_PER_INCIDENT) for name in first}

        if not incidents:
            return {}
        return self._cluster.reduce(
            lambda shelf: _Given(frames(shelf, [EVERY])).of_incidents(incidents), self._shelves, merged
        )

    def uniform(self) -> pl.DataFrame:
        return self._ask(lambda samples: samples.outside((), FLOWS_IN_MEMORY // 8), UNIFORM)

    def of_hosts(self, incidents: Sequence[Incident], sampled: Sequence[pl.DataFrame]) -> pl.DataFrame:
        earliest = self._ask(lambda samples: samples.of_hosts(incidents, ()))
        return _Given([earliest.lazy()]).of_hosts(incidents, sampled)

    def outside(self, incidents: Sequence[Incident], most: int) -> pl.DataFrame:
        return self._ask(lambda samples: samples.outside(incidents, most)) if most else FLOW_SCHEMA.to_frame()
