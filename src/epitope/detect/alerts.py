"""Another IDS's alerts, as evidence.

Those about the traffic of one of our incidents join it. Of the rest, each rule of top priority gives an incident, and
all the others share a low one.
"""

from collections.abc import Iterator, Sequence

import polars as pl

from epitope.detect.detector import lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest
from epitope.incidents.grouping import NEAR
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import counted, listed

col = pl.col
REAL_PRIORITY = 2  # or better; the rest is information
BLOCKER = "Suricata, by its own alerts"

RAISED = Tally(
    "alert",
    seconds=3600,
    columns={"urgent_rule": pl.when(col("priority") == 1).then("rule")},
    by=["urgent_rule", "blocked"],
    each=["rule", "src_ip", "dest_ip", "proto", "service_port"],
    lowest=["priority"],
)


def _about(incident: Incident) -> pl.Expr:
    traffic = incident.traffic

    def between(client: str, server: str) -> pl.Expr:
        sides = ((client, traffic.clients), (server, traffic.servers), ("proto", traffic.protos))
        return pl.all_horizontal(True, *(col(name).is_in(values) for name, values in sides if values))

    at_once = (col("first") <= traffic.end + NEAR) & (col("last") >= traffic.start - NEAR)
    on_its_ports = col("service_port").is_in(traffic.ports) | col("service_port").is_null() if traffic.ports else True
    return ((between("src_ip", "dest_ip") | between("dest_ip", "src_ip")) & at_once & on_its_ports).fill_null(False)


def _merge(incident: Incident, alerts: pl.DataFrame) -> None:
    rules = busiest(alerts, "rule")
    incident.evidence["other_ids_alerts"] = total(alerts)
    incident.explanation += f" Suricata raised {counted(total(alerts), 'alert')} on this traffic: {listed(rules)}."
    if (alerts["priority"] <= REAL_PRIORITY).any() and Stage.RULES not in incident.stages:
        incident.stages = [*incident.stages, Stage.RULES]
    if alerts["urgent_rule"].count():
        incident.severity = incident.severity.raised()
    if 2 * total(alerts.filter("blocked")) >= incident.flows and not total(alerts.filter(~col("blocked"))):
        incident.covered_by = BLOCKER


def _own_incidents(counts: pl.DataFrame) -> Iterator[Incident]:
    for alerts in counts.partition_by("urgent_rule", "blocked"):
        urgent, blocked, rules = alerts["urgent_rule"][0], alerts["blocked"][0], busiest(alerts, "rule")
        actors, targets = busiest(alerts, "src_ip"), busiest(alerts, "dest_ip")
        title = f"Suricata: {urgent}" if urgent else "Suricata's alerts of lower priority"
        yield Incident(
            Kind.RULE,
            Severity.MEDIUM if urgent else Severity.LOW,
            title + " (blocked)" * blocked,
            f"Suricata raised {counted(total(alerts), 'alert')} on traffic from {listed(actors)} to {listed(targets)} "
            f"in {lasting(alerts)}: {listed(rules)}.",
            actors,
            targets,
            traffic_of(alerts),
            total(alerts),
            stages=[Stage.RULES],
            evidence={"alerts": total(alerts), "rules": len(rules)},
            covered_by=BLOCKER if blocked else None,
        )


def merge_alerts(counts: pl.DataFrame, incidents: Sequence[Incident]) -> list[Incident]:
    """Add alerts to the incidents that they are about, most urgent first. Returns incidents for those left over."""
    hosts = {*counts["src_ip"], *counts["dest_ip"]}
    for incident in incidents:
        if incident.severity != Severity.LOW and not hosts.isdisjoint(incident.traffic.clients or incident.targets):
            is_about = counts.select(_about(incident)).to_series()
            if is_about.any():
                _merge(incident, counts.filter(is_about))
                counts = counts.filter(~is_about)
    return list(_own_incidents(counts))
