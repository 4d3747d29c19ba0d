"""The fixed vocabulary of incidents."""

from enum import StrEnum


class Severity(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)

    def raised(self) -> "Severity":
        return list(Severity)[min(self.rank + 1, Severity.CRITICAL.rank)]


class Kind(StrEnum):
    PORT_SCAN = "port_scan"
    HOST_SWEEP = "host_sweep"
    FLOOD = "flood"
    SLOW_HTTP = "slow_http"
    PASSWORD_GUESSING = "password_guessing"
    DNS_TUNNEL = "dns_tunnel"
    ICMP_TUNNEL = "icmp_tunnel"
    BEACON = "beacon"
    ARP_SPOOF = "arp_spoof"
    EXFILTRATION = "exfiltration"
    RULE = "rule"
    INDICATOR = "indicator"
    LEARNED = "learned"
    ANOMALY = "anomaly"

    @property
    def words(self) -> str:
        return " ".join(word.upper() if word in ("http", "dns", "icmp", "arp") else word for word in self.split("_"))


class Stage(StrEnum):
    BEHAVIOURS = "behaviours"
    LEARNED = "learned"
    RULES = "rules"
    INDICATORS = "indicators"
    BASELINE = "baseline"
    MODEL = "model"


class Status(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"
