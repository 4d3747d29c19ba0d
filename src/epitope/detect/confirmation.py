"""The confirmation stage: an anomaly is medium when views agree, and confirmed only by evidence of another kind."""

from collections.abc import Sequence

import polars as pl

from epitope.detect.baseline import Baseline
from epitope.detect.habits import FINGERPRINTS
from epitope.detect.samples import FlowSamples
from epitope.incidents.grouping import at_once, same_traffic
from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import listed

col = pl.col
MOST_EXAMINED = 200
MEDIUM_FLOWS = 20
CONFIRMED_BY = "confirmed_by"
# Features that move together are one view. Any other quantity is a matter of volume.
VIEWS = {
    "dns_label_length": "names",
    "dns_name_length": "names",
    "login_failures": "logins",
    "gap_mean_toserver": "timing",
    "new_flags": "flags",
    "new_service": "rarity",
}
# The views that each behaviour rests on itself. Those not here, such as a large upload, are unusual by their nature.
RESTS_ON = {
    Kind.PORT_SCAN: {"rarity", "timing", "volume"},
    Kind.HOST_SWEEP: {"rarity", "timing", "volume"},
    Kind.PASSWORD_GUESSING: {"logins", "timing", "volume"},
    Kind.DNS_TUNNEL: {"names", "volume", "timing"},
    Kind.ICMP_TUNNEL: {"volume", "timing"},
    Kind.BEACON: {"timing", "rarity"},
}


def _departed(incident: Incident) -> set[str]:
    return {VIEWS.get(name, "volume") for name in str(incident.evidence.get("departed", "")).split(", ") if name}


def examine(findings: Sequence[Incident], baseline: Baseline, samples: FlowSamples) -> None:
    """Ask the baseline's other views about its anomalies, and raise those on which two agree."""
    findings = [each for each in sorted(findings, key=by_urgency) if each.flows >= MEDIUM_FLOWS][:MOST_EXAMINED]
    if not findings:
        return
    sampled = samples.of_incidents(findings)
    opinions = baseline.opinions.on(samples.of_hosts(findings, list(sampled.values()))) if baseline.opinions else None
    for finding in findings:
        flows, views = sampled[finding.id], _departed(finding)
        remarks = baseline.habits.broken_by(flows) if baseline.habits else []
        if len(remarks) > 1 or FINGERPRINTS in remarks:
            views.add("rarity")
        if opinions is not None and len(own := opinions.join(flows, "flow_id", "semi")):
            novel, out_of_order = own.select(col("novel", "out_of_order").mean() > 0.5).row(0)
            views = (views if novel else views & {"rarity"}) | ({"sequence"} if out_of_order else set())
            remarks += ["an order of flows that is unlike this network's"] * out_of_order
        finding.evidence["agreeing"] = ", ".join(sorted(views)) or "none"
        finding.explanation += f" It also shows {listed(remarks, most=5)}." if remarks else ""
        finding.severity = Severity.MEDIUM if len(views) > 1 else Severity.LOW


def _backs(other: Incident, anomaly: Incident) -> bool:
    if other.severity == Severity.LOW or other is anomaly:
        return False
    if other.is_of_host:
        return other.kind != Kind.LEARNED and anomaly.actors[0] in other.actors and at_once(anomaly, other)
    return other.kind in (Kind.RULE, Kind.INDICATOR) and same_traffic(anomaly, other)


def corroborate(incidents: Sequence[Incident]) -> None:
    """Mark the anomalies that independent evidence backs. A signature's own hits back nothing."""
    witnesses = [each for each in incidents if each.kind in (Kind.RULE, Kind.INDICATOR) or each.is_of_host]
    for incident in (each for each in incidents if Stage.BASELINE in each.stages and "departed" in each.evidence):
        backers = [each for each in witnesses if _backs(each, incident)]
        if backers:
            incident.evidence[CONFIRMED_BY] = f"incident {backers[0].id}"
            incident.explanation += f" Other evidence agrees: {backers[0].title}."
            incident.severity = max(incident.severity, Severity.MEDIUM, key=lambda each: each.rank)
        elif Stage.RULES in incident.stages:
            incident.evidence[CONFIRMED_BY] = "another IDS's alerts"
        elif incident.evidence.get("severity_alone") != Severity.LOW and _departed(incident) - RESTS_ON.get(
            incident.kind, _departed(incident)
        ):
            incident.evidence[CONFIRMED_BY] = f"its behaviour ({incident.kind.words})"
