"""What a sensor says about itself: in full to Prometheus, and in brief to the console."""

from collections import Counter
from collections.abc import Mapping, Sequence

from epitope.incidents.terms import Severity, Stage
from epitope.live.feed import Feed
from epitope.live.watcher import Watcher
from epitope.outputs.metrics import Measure
from epitope.store.sensors import Figure


def measures(feeds: Sequence[Feed], watcher: Watcher, others: Sequence[Measure]) -> list[Measure]:
    """Other threads go on counting, so each mapping is copied before it is read."""
    engine, accounts = watcher.engine, [account for feed in feeds for account in feed.accounts]
    skipped, limits, stages = Counter[str](), Counter(dict(engine.limits)), dict(engine.stages)
    for account in accounts:
        skipped.update(dict(account.skipped))
        limits.update(dict(account.limits))
    incidents = {str(severity): watcher.announced[severity] for severity in Severity}
    return [
        Measure("records_total", "Packets and rows read", sum(account.read for account in accounts)),
        Measure("records_skipped_total", "Records that could not be analysed", skipped, "reason"),
        Measure("packets_dropped_total", "Packets that the kernel dropped", sum(feed.dropped for feed in feeds)),
        Measure("bytes_total", "Bytes of traffic", sum(account.bytes for account in accounts)),
        Measure("flows_total", "Flows that ended", engine.rows["flows"]),
        Measure("incidents_total", "Incidents that were new, or rose to a severity", incidents, "severity"),
        Measure("limits_total", "What was evicted, cut short or shed", limits, "limit"),
        Measure("shedding", "Whether a stage is left out", {each: each in engine.shed for each in Stage}, "stage"),
        Measure("stage_flows_total", "Flows given to a stage", {n: s.flows for n, s in stages.items()}, "stage"),
        Measure("stage_hits_total", "A stage's hits", {n: s.hits for n, s in stages.items()}, "stage"),
        Measure("stage_seconds_total", "Time in a stage", {n: s.seconds for n, s in stages.items()}, "stage"),
        *others,
    ]


def health(measured: Sequence[Measure]) -> dict[str, Figure]:
    brief: dict[str, Figure] = {}
    for name, _, value, _ in measured:
        if name in ("failing", "shedding") and isinstance(value, Mapping):
            brief[name] = ", ".join(key for key, is_so in value.items() if is_so) or None
        elif name == "limits_total" and isinstance(value, Mapping):
            brief |= {limit: count for limit, count in value.items() if count}
        elif name in ("records_total", "packets_dropped_total", "flows_total", "reloads_total") and not isinstance(
            value, Mapping
        ):
            brief[name.removesuffix("_total")] = value
        elif name in ("warm_up_seconds", "incidents_lost_total") and not isinstance(value, Mapping):
            brief[name.removesuffix("_total")] = round(value) or None
    return brief
