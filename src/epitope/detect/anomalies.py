"""Flows that depart from the baseline, grouped by client and service, with the features that departed."""

from collections.abc import Iterator
from contextlib import ExitStack

import polars as pl

from epitope.detect.baseline import LEAST_THRESHOLD, NOVELTIES, QUANTITIES, Baseline
from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, Window, busiest, count_all, having, with_episodes
from epitope.flows.features import FEATURES, feature
from epitope.flows.schema import Batch
from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import counted, listed

col = pl.col
CLIENT = ["src_ip", "profile"]
PARTS = [*QUANTITIES, *NOVELTIES]
LEAST_FLOWS = 5
LEAST_COMPARED, MOST_UNCHECKED = 8000, 2  # flows, and incidents, with no baseline
GLARING = 3  # times the threshold, where one flow is enough
SCALE = 1000  # tallies sum whole numbers, so that their order cannot matter
NOVELTY_WORDS = {
    "new_service": "the service is new to this network",
    "new_flags": "the TCP flags are new to this network",
}

OUTLIERS = Tally(
    "outliers",
    seconds=1800,
    by=CLIENT,
    each=["dest_ip", "proto", "dest_port"],
    sums=[f"{name}_part" for name in PARTS] + QUANTITIES,
    highest=["score"],
    most_details=4096,
)


def outliers(flows: pl.DataFrame, baseline: Baseline) -> pl.DataFrame:
    parts = baseline.departures(flows)
    score = parts.sum_horizontal()
    unusual = score > baseline.threshold
    flows = flows.filter(unusual)
    return flows.select(
        "src_ip",
        "dest_ip",
        "proto",
        "dest_port",
        "start",
        "end",
        *(feature(name).cast(pl.Float64) * SCALE for name in QUANTITIES),
    ).with_columns(
        *(parts.filter(unusual) * SCALE).rename(lambda name: f"{name}_part"),
        baseline.profile_of(flows),
        score=score.filter(unusual),
    )


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def anomaly_detector(baseline: Baseline, named: str = "the baseline") -> Detector:
    def departure(group: pl.DataFrame, name: str) -> str:
        if name in NOVELTY_WORDS:
            return NOVELTY_WORDS[name]
        low, high = baseline.usual(group["profile"][0], name)
        usual = _figure(low) if _figure(low) == _figure(high) else f"{_figure(low)} to {_figure(high)}"
        return f"{FEATURES[name].words} averaged {_figure(total(group, name) / SCALE / total(group))} (usually {usual})"

    def is_unusual(flows: pl.Series) -> pl.Series:
        return baseline.departures(flows.struct.unnest()).sum_horizontal() > baseline.threshold

    def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
        enough = (col("count").sum() >= LEAST_FLOWS) | (col("score").max() >= GLARING * baseline.threshold)
        for group in having(with_episodes(having(counts, CLIENT, enough), CLIENT), ["episode"], enough).partition_by(
            "episode"
        ):
            actor, targets, flows = group["src_ip"][0], busiest(group, "dest_ip"), total(group)
            parts = {name: total(group, f"{name}_part") / SCALE / flows for name in PARTS}
            departed = [
                name for name in sorted(parts, key=lambda name: -parts[name]) if parts[name] >= max(parts.values()) / 5
            ][:3]
            ports = busiest(group, "dest_port")
            service = listed(busiest(group, "proto")) + (f" port {listed(ports)}" if ports else "")
            yield Incident(
                Kind.ANOMALY,
                Severity.LOW,
                f"Unusual traffic from {actor} on {service}",
                f"{counted(flows, 'flow')} from {actor} to {listed(targets)} in {lasting(group)} departed from "
                f"{named}: {'; '.join(departure(group, name) for name in departed)}.",
                [actor],
                targets,
                traffic_of(group),
                flows,
                stages=[Stage.BASELINE],
                evidence={
                    "departed": ", ".join(departed),
                    "highest_score": round(max(group["score"]), 1),
                    "threshold": round(baseline.threshold, 1),
                },
                focus=pl.struct(pl.all()).map_batches(is_unusual, pl.Boolean, is_elementwise=True),
            )

    return Detector(OUTLIERS, judge)


def self_comparison(sample: pl.DataFrame, context: Context) -> list[Incident]:
    """With no baseline: the few hosts whose use of a service is glaringly unlike the others' in the same input."""
    baseline = Baseline.fit(sample, 2 * LEAST_THRESHOLD, own_habits=False)
    with ExitStack() as cleanup:
        window = Window(OUTLIERS, cleanup)
        count_all([window], Batch({"outliers": outliers(sample, baseline)}))
        enough = (having(counts, CLIENT, col("count").sum() >= LEAST_FLOWS) for counts in window.read())
        found = [
            each
            for counts in enough
            for each in anomaly_detector(baseline, "the rest of this input").judge(counts, context)
        ]
    for each in found:
        each.evidence["compared_with_itself"] = each.evidence.pop("departed")  # so it confirms nothing
    return sorted(found, key=by_urgency)[:MOST_UNCHECKED]
