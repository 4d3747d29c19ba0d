"""A source divided into shares, each of which one task turns into batches."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

from epitope.flows.schema import Batch
from epitope.settings import Settings
from epitope.sources.account import Account
from epitope.sources.captures import track_packets
from epitope.sources.inputs import Progress
from epitope.sources.source import Source
from epitope.spark.cluster import Cluster, Sizes, for_executors
from epitope.spark.lanes import Placed, decode, lane_packets, placed
from epitope.spark.pieces import Piece, cut, runs, size_of

Result = TypeVar("Result")
MOST_LANES_BY_SIZE = 256  # every lane opens every piece


@dataclass(frozen=True)
class Share:
    number: int  # lanes come first
    files: Sequence[Path] = ()  # of flow records; a lane has none


@dataclass(frozen=True)
class Reading:
    settings: Settings
    workers: int = 1  # threads, in each task
    netflow: bool = False
    flows_only: bool = False
    rules: Sequence[Path] = ()

    def batches(self, share: Share, pieces: Sequence[Placed]) -> tuple[Iterator[Batch], Account]:
        if share.files:
            source = Source(share.files, netflow=self.netflow)
            return source.batches(self.settings.flows, self.workers, self.flows_only), source.account
        inspection, account, packets = None, Account(), lane_packets(pieces, share.number)
        if self.rules:
            from epitope.api.rules import load_rules
            from epitope.sources.inspection import Inspection

            inspection = Inspection(load_rules(self.rules, self.settings), self.settings.flows)
        return track_packets(packets, account, self.settings.flows, self.workers, self.flows_only, inspection), account


def add_account(total: Account, part: Account) -> None:
    total.read, total.bytes = total.read + part.read, total.bytes + part.bytes
    total.skipped.update(part.skipped)
    total.limits = dict(Counter(total.limits) + Counter(part.limits))
    total.gives |= part.gives
    for warning in part.warnings:
        total.warn(warning)


def _pieces(cluster: Cluster, captures: Sequence[Path], most_bytes: int) -> list[Piece]:
    large = [file for file in captures if size_of(file) > most_bytes]
    cuts = dict(zip(large, cluster.map(partial(cut, most_bytes=most_bytes), large), strict=True))
    return [piece for run in runs(captures, most_bytes) for piece in cuts.get(run[0], [Piece(run)])]


def consume_shares(
    cluster: Cluster,
    source: Source,
    reading: Reading,
    sizes: Sizes,
    consume: Callable[[int, Iterator[Batch]], Result],
    progress: Progress | None = None,
) -> list[Result]:
    """Run `consume` on the executors, with each share's number and batches. The source's account is filled in."""
    not_logs = {*source.captures, *source.traces}
    captures, logs = for_executors(source.captures), for_executors([f for f in source.inputs if f not in not_logs])
    report, capture_bytes = progress or (lambda done, total: None), sum(map(size_of, captures))
    total, records = capture_bytes + sum(map(size_of, logs)), runs(logs, sizes.piece_bytes)
    report(0, total)
    lanes, pieces = 0, []
    if captures and reading.netflow:
        records.insert(0, captures)  # records need the templates before them
    elif captures:
        by_size = min(-(-capture_bytes // sizes.lane_bytes), MOST_LANES_BY_SIZE)
        lanes = 1 << (max(cluster.cores, by_size) - 1).bit_length()
        task = partial(decode, scratch=cluster.scratch, lanes=lanes, rules=bool(reading.rules))
        decoded = cluster.map(task, _pieces(cluster, captures, sizes.piece_bytes))
        for each in decoded:
            add_account(source.account, each.account)
        pieces = list(placed(decoded))
        report(capture_bytes // 2, total)

    def work(share: Share) -> tuple[Result, Account]:
        batches, account = reading.batches(share, pieces)
        return consume(share.number, batches), account

    done = cluster.map(work, [Share(*each) for each in enumerate([*[()] * lanes, *records])])
    for _, account in done:
        add_account(source.account, account)
    report(total, total)
    return [result for result, _ in done]
