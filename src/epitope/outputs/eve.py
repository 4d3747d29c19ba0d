"""Incidents as Suricata EVE alerts, which existing dashboards read. Our own fields go in the metadata."""

from typing import Any

from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity

FIRST_SID = 1_990_001  # near the top of the local range, where users' own rules rarely reach
SEVERITIES = {Severity.CRITICAL: 1, Severity.HIGH: 1, Severity.MEDIUM: 2, Severity.LOW: 3}
# In the order of their sids, so new kinds go last.
CATEGORIES = {
    Kind.PORT_SCAN: "Detection of a Network Scan",
    Kind.HOST_SWEEP: "Detection of a Network Scan",
    Kind.FLOOD: "Attempted Denial of Service",
    Kind.SLOW_HTTP: "Attempted Denial of Service",
    Kind.PASSWORD_GUESSING: "Attempted User Privilege Gain",
    Kind.DNS_TUNNEL: "Potentially Bad Traffic",
    Kind.ICMP_TUNNEL: "Potentially Bad Traffic",
    Kind.BEACON: "Potentially Bad Traffic",
    Kind.ARP_SPOOF: "Misc Attack",
    Kind.EXFILTRATION: "Information Leak",
    Kind.LEARNED: "Misc Attack",
    Kind.ANOMALY: "Unknown Traffic",
    Kind.RULE: "Misc Attack",
}


def eve_alert(incident: Incident) -> dict[str, Any]:
    traffic = incident.traffic
    ends = {
        "src_ip": incident.actors[0] if incident.actors and incident.kind != Kind.ARP_SPOOF else None,
        "dest_ip": incident.targets[0] if incident.targets else None,
        "dest_port": traffic.ports[0] if len(traffic.ports) == 1 else None,
        "proto": traffic.protos[0] if len(traffic.protos) == 1 else None,
    }
    metadata = {
        "epitope_incident": [incident.id],
        "epitope_kind": [incident.kind],
        "epitope_severity": [incident.severity],
        "epitope_explanation": [incident.explanation],
        "epitope_actors": incident.actors,
        "epitope_signatures": list(incident.signatures),
        "mitre_technique_id": incident.techniques,
    }
    return {
        "timestamp": incident.first_seen.strftime("%Y-%m-%dT%H:%M:%S.%f%z"),
        "event_type": "alert",
        **{name: value for name, value in ends.items() if value is not None},
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": FIRST_SID + list(CATEGORIES).index(incident.kind),
            "rev": 1,
            "signature": f"EPITOPE {incident.title}",
            "category": CATEGORIES[incident.kind],
            "severity": SEVERITIES[incident.severity],
            "metadata": {name: values for name, values in metadata.items() if values},
        },
    }
