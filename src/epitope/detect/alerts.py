"""Another IDS's alerts, as evidence. Each rule of top priority gives an incident; all the rest share a low one."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import counted, listed

col = pl.col

_RAISED = Tally(
    "alert",
    seconds=86400,
    columns={"urgent_rule": pl.when(col("priority") == 1).then("rule")},
    by=["urgent_rule"],
    each=["rule", "src_ip", "dest_ip", "proto"],
)


def _judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    for alerts in counts.partition_by("urgent_rule"):
        urgent, rules = alerts["urgent_rule"][0], busiest(alerts, "rule")
        actors, targets = busiest(alerts, "src_ip"), busiest(alerts, "dest_ip")
        yield Incident(
            Kind.RULE,
            Severity.MEDIUM if urgent else Severity.LOW,
            f"Suricata: {urgent}" if urgent else "Suricata's alerts of lower priority",
            f"Suricata raised {counted(total(alerts), 'alert')} on traffic from {listed(actors)} to {listed(targets)} "
            f"in {lasting(alerts)}: {listed(rules)}.",
            actors,
            targets,
            traffic_of(alerts),
            total(alerts),
            stages=[Stage.RULES],
            evidence={"alerts": total(alerts), "rules": len(rules)},
        )


ALERTS = Detector(_RAISED, _judge)
