"""The frames that every source gives and every detector takes. docs/flows.md describes each column."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any

import polars as pl

from epitope.flows.records import COUNTED_FLAGS, FIRST_PACKETS, Ending, State
from epitope.protocols.session import App

TIME = pl.Datetime("us", "UTC")
SIDES = ("toserver", "toclient")
FLAG_LETTERS = "FSRPAU"
PROTOCOL_NAMES = {
    1: "ICMP",
    2: "IGMP",
    6: "TCP",
    17: "UDP",
    47: "GRE",
    50: "ESP",
    58: "IPv6-ICMP",
    89: "OSPF",
    103: "PIM",
    112: "VRRP",
    132: "SCTP",
    256: "ARP",
    257: "FRAGMENTS",
}


def names_of(members: type[IntEnum]) -> pl.Enum:
    return pl.Enum([member.name.lower() for member in members])


PROTO = pl.Enum([PROTOCOL_NAMES.get(number, str(number)) for number in range(max(PROTOCOL_NAMES) + 1)])
FLAGS = pl.Enum(
    ["".join(letter for bit, letter in enumerate(FLAG_LETTERS) if flags >> bit & 1) or "none" for flags in range(64)]
)
SOURCE = pl.Enum(["packets", "zeek", "eve", "argus", "netflow", "table"])
APP, STATE, ENDING = names_of(App), names_of(State), names_of(Ending)


def _per_side(**columns: type[pl.DataType] | pl.DataType) -> dict[str, type[pl.DataType] | pl.DataType]:
    return {f"{name}_{side}": dtype for name, dtype in columns.items() for side in SIDES}


# Taken from the first message of each kind in a flow.
PROTOCOL_COLUMNS: dict[str, dict[str, type[pl.DataType] | pl.DataType]] = {
    "dns": {"dns_name": pl.String, "dns_type": pl.Int32},
    "dns_answer": {"dns_rcode": pl.Int32},
    "http": dict.fromkeys(("http_method", "http_host", "http_uri", "http_user_agent"), pl.String),
    "http_response": {"http_status": pl.Int32},
    "tls": dict.fromkeys(("sni", "alpn", "ja3", "ja4"), pl.String),
    "tls_server": {"tls_version": pl.String},
    "certificate": {
        "cert_subject": pl.String,
        "cert_issuer": pl.String,
        "cert_not_before": TIME,
        "cert_not_after": TIME,
        "cert_sha1": pl.String,
    },
    "ssh": {"ssh_client": pl.String, "hassh": pl.String},
    "ssh_server": {"ssh_server": pl.String},
}

_SPELLS: dict[str, Any] = {"count": pl.UInt32} | dict.fromkeys(("mean", "scatter", "min", "max"), pl.Float32)
# Only captures give these, only the feature views read them, and flow files leave them out.
DETAIL_COLUMNS: dict[str, Any] = (
    {"any_gap_squares": pl.Float64, "any_gap_min": pl.Float32, "any_gap_max": pl.Float32}
    | dict.fromkeys(("least_options", "pauses", "ece", "cwr"), pl.UInt32)
    | dict.fromkeys(("syn_to_synack", "synack_to_ack"), pl.Float32)
    | _per_side(option_bytes=pl.UInt32, resent=pl.UInt32, initial_seq=pl.UInt32)
    | _per_side(bulks=pl.UInt32, bulk_pkts=pl.UInt32, bulk_bytes=pl.Int64, bulk_seconds=pl.Float32)
    | {f"{spell}_{name}": dtype for spell in ("active", "idle") for name, dtype in _SPELLS.items()}
)

_COLUMNS: dict[str, Any] = (
    {"flow_id": pl.Int64, "source": SOURCE, "start": TIME, "end": TIME, "duration": pl.Float64}
    | {"src_ip": pl.String, "src_port": pl.Int32, "dest_ip": pl.String, "dest_port": pl.Int32, "proto": PROTO}
    | {"app_proto": APP, "state": STATE, "ending": ENDING, "continued": pl.Boolean, "community_id": pl.String}
    | {"vlan": pl.Int32, "src_mac": pl.String, "dest_mac": pl.String, "icmp_type": pl.Int32, "icmp_code": pl.Int32}
    | _per_side(pkts=pl.Int64, bytes=pl.Int64, payload=pl.Int64, data_pkts=pl.Int64)
    | _per_side(size_min=pl.Int32, size_max=pl.Int32, size_mean=pl.Float32, size_std=pl.Float32)
    | _per_side(gap_min=pl.Float32, gap_max=pl.Float32, gap_mean=pl.Float32, gap_std=pl.Float32)
    | _per_side(flags=FLAGS, **dict.fromkeys(COUNTED_FLAGS, pl.UInt32), ttl=pl.Int32, window=pl.Int32)
    | {"tcp_options": pl.Int32, "payload_prefix": pl.String}
    | {f"size_{number + 1}": pl.Int32 for number in range(FIRST_PACKETS)}
    | {f"gap_{number + 1}": pl.Float32 for number in range(FIRST_PACKETS)}
    | dict.fromkeys(("http_requests", "dns_queries", "login_attempts", "login_failures", "login_successes"), pl.Int32)
    | {name: dtype for columns in PROTOCOL_COLUMNS.values() for name, dtype in columns.items()}
)
FILE_SCHEMA = pl.Schema(_COLUMNS)
FLOW_SCHEMA = pl.Schema(_COLUMNS | DETAIL_COLUMNS)


@cache
def _no_flows() -> pl.DataFrame:
    return FLOW_SCHEMA.to_frame()


@dataclass
class Batch:
    """A stretch of traffic, as frames by name: `flows` that ended, `slices`, and each kind of message.

    A frame is absent when it would be empty. What a source does not know is null, never zero.
    """

    frames: dict[str, pl.DataFrame] = field(default_factory=dict)

    @property
    def flows(self) -> pl.DataFrame:
        return self.frames["flows"] if "flows" in self.frames else _no_flows().clone()
