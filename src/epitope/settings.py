"""Every setting, typed and declared once, and the TOML file that changes them."""

import ipaddress
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Literal

from epitope.errors import EpitopeError
from epitope.files import read_toml
from epitope.wording import printable

PRIVATE_NETWORKS = (
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "100.64.0.0/10",
    "169.254.0.0/16",
    "127.0.0.0/8",
    "fc00::/7",
    "fe80::/10",
    "::1/128",
)
LONGEST_IDLE_SECONDS = 3600
LONGEST_DAYS = 3650


@dataclass(frozen=True)
class Section:
    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid"}

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.type in (int, float) and not getattr(self, each.name) > 0:
                raise ValueError(f"{each.name} must be above zero")


@dataclass(frozen=True)
class FlowSettings(Section):
    most_flows: int = 262_144
    idle_seconds: int = 60
    tcp_idle_seconds: int = 600
    active_seconds: int = 3600

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.idle_seconds, self.tcp_idle_seconds) > LONGEST_IDLE_SECONDS:
            raise ValueError(f"an idle timeout can be at most {LONGEST_IDLE_SECONDS} seconds")


@dataclass(frozen=True)
class Thresholds(Section):
    """How much of each behaviour makes an incident."""

    scan_ports: int = 20
    sweep_hosts: int = 15
    fan_out_hosts: int = 10
    flood_packets: int = 1000
    flood_packets_per_second: int = 200
    slow_connections: int = 20
    guesses: int = 10
    tunnel_names: int = 20
    tunnel_echoes: int = 10
    beacon_contacts: int = 15
    upload_megabytes: int = 50


@dataclass(frozen=True)
class Healing(Section):
    """What a signature that no person vouched for must show."""

    same_service_flows: int = 50
    shadow_hours: float = 24
    shadow_flows: int = 10_000
    idle_days: float = 180


@dataclass(frozen=True)
class Watch(Section):
    """What a live sensor remembers, learns and keeps."""

    memory_hours: float = 6
    most_counts: int = 200_000  # rows, for each detector
    warm_up_minutes: float = 60
    heal_minutes: float = 10
    keep_megabytes: float = 2000
    keep_days: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_days is not None and not 0 < self.keep_days <= LONGEST_DAYS:
            raise ValueError(f"keep_days must be above zero, and at most {LONGEST_DAYS}")
        if self.memory_hours > 24 * LONGEST_DAYS or self.keep_megabytes == float("inf"):
            raise ValueError("memory_hours or keep_megabytes is too large")


@dataclass(frozen=True)
class Notify(Section):
    """Whom a live sensor tells."""

    urls: tuple[str, ...] = ()  # Apprise's
    severity: Literal["low", "medium", "high", "critical"] = "medium"
    per_hour: int = 20
    syslog: str = ""  # a socket's path, or a host with an optional UDP port


@dataclass(frozen=True)
class Settings(Section):
    home_net: tuple[str, ...] = PRIVATE_NETWORKS
    assets: dict[str, str] = field(default_factory=dict)  # address to name
    rule_variables: dict[str, str] = field(default_factory=dict)  # such as HTTP_PORTS, in the syntax of rules
    flows: FlowSettings = FlowSettings()
    thresholds: Thresholds = Thresholds()
    healing: Healing = Healing()
    watch: Watch = Watch()
    notify: Notify = Notify()

    def __post_init__(self) -> None:
        networks = (net for text in self.home_net for net in (("0.0.0.0/0", "::/0") if text == "any" else (text,)))
        object.__setattr__(self, "home_net", tuple(str(ipaddress.ip_network(net.strip(), False)) for net in networks))
        names = {str(ipaddress.ip_address(address.strip())): printable(name) for address, name in self.assets.items()}
        object.__setattr__(self, "assets", names)


def load_settings(path: Path) -> Settings:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(Settings).validate_python(read_toml(path))
    except ValidationError as error:
        fault = error.errors()[0]
        cause = "unknown setting" if fault["type"] == "unexpected_keyword_argument" else fault["msg"]
        where = ".".join(map(str, fault["loc"]))
        raise EpitopeError(": ".join(filter(None, (str(path), where, cause.removeprefix("Value error, "))))) from None
