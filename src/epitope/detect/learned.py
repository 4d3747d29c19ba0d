"""The stage of learned signatures: their hits, and the incidents that those make."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from epitope.detect.conditions import WINDOW_FEATURES, WINDOW_SECONDS
from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.signature_index import SignatureIndex
from epitope.detect.signatures import Signature, Standing, meeting
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Stage
from epitope.wording import counted, listed

col = pl.col
CROWD = 50  # this many sources against one host are one attack
EPISODE_SECONDS = 1800

HITS = Tally(
    "hits",
    EPISODE_SECONDS,
    ["signature"],
    ["src_ip", "dest_ip", "proto"],
    ~col("windowed"),
    {"low_port": col("dest_port")},
    highest=["dest_port"],
    lowest=["low_port"],
    most_details=1 << 15,
)
WINDOWED_HITS = Tally(
    "hits",
    WINDOW_SECONDS,
    ["signature", "src_ip"],
    ["dest_ip", "proto", "dest_port"],
    col("windowed"),
    most_details=4096,
)


class LearnedStage:
    """Active signatures raise incidents. Those in shadow only have their sources noted."""

    def __init__(self, signatures: Sequence[Signature]) -> None:
        self._signatures = {each.id: each for each in signatures}
        self._index = SignatureIndex(list(self._signatures.values()))
        self._traits = pl.DataFrame(
            [(name, bool(each.window), each.standing == Standing.ACTIVE) for name, each in self._signatures.items()],
            ["signature", "windowed", "active"],
            orient="row",
        )
        self.detectors = [Detector(HITS, self._judge), Detector(WINDOWED_HITS, self._judge_windows)]
        self.shadow_sources: dict[str, set[str]] = {}

    def hits(self, flows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
        """A row for each flow and signature that match; and the flows that go on to later stages."""
        rows, numbers = self._index.matches(flows)
        ends = flows.select("src_ip", "dest_ip", "proto", "dest_port", "start", "end")
        found, passed = ends[rows].hstack(self._traits[numbers]), np.ones(len(flows), bool)
        passed[rows[(found["active"] & ~found["windowed"]).to_numpy()]] = False
        return found, flows if passed.all() else flows.filter(passed)

    def _judge_windows(self, counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
        minute = ["src_ip", "bucket"]
        for (name,), own in counts.partition_by("signature", as_dict=True).items():
            window = self._signatures[name].window
            assert window
            own = having(own, minute, window.of(col(WINDOW_FEATURES[window.feature]).drop_nulls().n_unique()))
            bucket = col("bucket") * WINDOW_SECONDS // EPISODE_SECONDS
            yield from self._judge(own.with_columns(bucket, low_port="dest_port"), context)

    def _judge(self, counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
        for (name,), own in counts.drop_nulls("src_ip").partition_by("signature", as_dict=True).items():
            signature = self._signatures[name]
            if signature.standing != Standing.ACTIVE:
                self.shadow_sources.setdefault(name, set()).update(own["src_ip"].unique())
            elif total(own) >= signature.least_flows:
                yield from (_incident(signature, attack) for attack in _attacks(own, signature.least_flows))


def _attacks(hits: pl.DataFrame, least_flows: int) -> list[pl.DataFrame]:
    hits = hits.with_columns(crowd=col("src_ip").n_unique().over("dest_ip", "bucket") >= CROWD)
    hits = hits.with_columns(party=pl.when("crowd").then("dest_ip").otherwise("src_ip"))
    enough = col("count").sum() >= least_flows
    return having(with_episodes(hits, ["crowd", "party"]), ["episode"], enough).partition_by("episode")


def _incident(signature: Signature, attack: pl.DataFrame) -> Incident:
    actors, targets = busiest(attack, "src_ip"), busiest(attack, "dest_ip")
    ports = {*attack["dest_port"], *attack["low_port"]}
    return Incident(
        Kind.LEARNED,
        signature.severity,
        f"{listed(actors, most=1)} repeated a confirmed attack ({signature.describes})",
        f"{counted(total(attack), 'flow')} from {listed(actors)} to {listed(targets)} in {lasting(attack)} matched "
        f"{signature.id}, learned from {signature.source}: {'; '.join(map(str, signature.conditions))}.",
        actors,
        targets,
        traffic_of(attack, ports=tuple(ports) if len(ports) == 1 else ()),
        total(attack),
        list(signature.techniques),
        [Stage.LEARNED],
        signatures={signature.id: total(attack)},
        focus=meeting([each for each in signature.conditions if each is not signature.window], "flows"),
    )
