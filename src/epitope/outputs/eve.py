"""Rule matches and incidents as Suricata EVE alerts, for existing dashboards. Our own fields go in the metadata."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from epitope.incidents.model import Incident
from epitope.incidents.network import within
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
    Kind.INDICATOR: "Potentially Bad Traffic",
}
OWN_SIDS = range(FIRST_SID, FIRST_SID + len(CATEGORIES))
TIMESTAMP = "%Y-%m-%dT%H:%M:%S.%f%z"
ANYWHERE = ("0.0.0.0/0", "::/0")  # an actor may be a MAC or a name
WITH_PORTS = ("TCP", "UDP", "SCTP")


def _named(app: str | None, name: str | None) -> dict[str, Any]:
    if name is None:
        return {}
    if app == "dns":
        return {"dns": {"query": [{"type": "query", "rrname": name}]}}
    return {"http": {"hostname": name}} if app == "http" else {"tls": {"sni": name}}


def eve_matches(matches: pl.DataFrame) -> Iterator[dict[str, Any]]:
    """As in Suricata's, the source is whoever sent the matching bytes, and `flow` names the client."""
    for match in matches.iter_rows(named=True):
        parts = ("ip", "port") if match["proto"] in WITH_PORTS else ("ip",)
        client, server = ({part: match[f"{end}_{part}"] for part in parts} for end in ("src", "dest"))
        src, dest = (server, client) if match["to_client"] else (client, server)
        roles = {"src_ip": {"source": dest, "target": src}, "dest_ip": {"source": src, "target": dest}}
        metadata = json.loads(match["metadata"])
        yield {
            "timestamp": match["time"].strftime(TIMESTAMP),
            "flow_id": match["flow_id"],
            "event_type": "alert",
            **_ends(src, dest),
            "proto": match["proto"],
            "alert": {
                "action": "allowed",
                "gid": match["gid"],
                "signature_id": match["sid"],
                "rev": match["rev"],
                "signature": match["rule"],
                "category": match["category"],
                "severity": match["priority"],
                **roles.get(match["target"], {}),
                **({"metadata": metadata} if metadata else {}),
            },
            **_named(match["app_proto"], match["name"]),
            **({"app_proto": match["app_proto"]} if match["app_proto"] else {}),
            "direction": "to_client" if match["to_client"] else "to_server",
            "flow": _ends(client, server),
        }


def _ends(src: dict[str, Any], dest: dict[str, Any]) -> dict[str, Any]:
    return {f"{name}_{part}": value for name, end in (("src", src), ("dest", dest)) for part, value in end.items()}


def eve_alert(incident: Incident) -> dict[str, Any]:
    traffic = incident.traffic
    ends = {
        "src_ip": next((each for each in incident.actors[:1] if within(each, ANYWHERE)), None),
        "dest_ip": incident.targets[0] if incident.targets else None,
        "dest_port": traffic.ports[0] if len(traffic.ports) == 1 else None,
        "proto": traffic.protos[0] if len(traffic.protos) == 1 and not incident.is_of_host else None,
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
        "timestamp": incident.first_seen.strftime(TIMESTAMP),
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
