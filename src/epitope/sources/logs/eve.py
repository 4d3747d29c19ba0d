"""Suricata's EVE JSON, versions 6 to 8. Reference: docs.suricata.io, "Eve JSON Format"."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from epitope.flows.schema import SIDES
from epitope.sources.logs import messages, values
from epitope.sources.logs.format import Format
from epitope.sources.logs.text import json_rows

col = pl.col
EVENTS = ["flow", "dns", "http", "tls", "alert"]
COUNTERS = [f"{name}_{side}" for name in ("pkts", "bytes") for side in SIDES]


def _texts(*names: str) -> dict[str, type[pl.String]]:
    return dict.fromkeys(names, pl.String)


_QUESTION = _texts("rrname", "rrtype")
SCHEMA = {
    **_texts("timestamp", "event_type", "flow_id", "src_ip", "src_port", "dest_ip", "dest_port", "proto", "app_proto"),
    **_texts("icmp_type", "community_id", "direction"),
    "flow": pl.Struct(_texts("start", "end", *COUNTERS)),
    "tcp": pl.Struct(_texts("tcp_flags_ts", "tcp_flags_tc")),
    "dns": pl.Struct(
        {
            **_texts("type"),
            **_QUESTION,
            "queries": pl.List(pl.Struct(_QUESTION)),
            "answers": pl.List(pl.Struct(_texts("rdata"))),
        }
    ),
    "http": pl.Struct(_texts("hostname")),
    "tls": pl.Struct(_texts("sni")),
    "alert": pl.Struct(_texts("signature", "severity", "action")),
}


def _parse(rows: pl.DataFrame) -> pl.DataFrame:
    event = col("event_type")
    return rows.with_columns(
        # A flow's own timestamp is when it was logged, which can be long after.
        time=values.time(pl.when(event == "flow").then(col("flow").struct["start"]).otherwise("timestamp")),
        src_ip=values.address("src_ip"),
        dest_ip=values.address("dest_ip"),
        src_port=values.port("src_port"),
        dest_port=values.port("dest_port"),
        proto=values.proto("proto"),
        flow_id=col("flow_id").cast(pl.Int64, strict=False),
        skip=pl.when(~event.is_in(EVENTS)).then(pl.lit("other_event_type")),
    )


def _flows(rows: pl.DataFrame) -> pl.DataFrame:
    flow = col("flow").struct
    bits = {
        side: col("tcp").struct[f"tcp_flags_{short}"].str.to_integer(base=16, strict=False)
        for side, short in zip(SIDES, ("ts", "tc"), strict=True)
    }
    return rows.with_columns(
        *(values.whole(flow[name]).alias(name) for name in COUNTERS),
        *(values.flags_from_bits(bits[side]).alias(f"flags_{side}") for side in SIDES),
        source=pl.lit("eve"),
        end=values.time(flow["end"]).clip(col("time")),
        app_proto=values.app(col("app_proto")),
        icmp_type=values.port("icmp_type"),
    )


def _frames(rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    events = {event: rows.filter(col("event_type") == event) for event in EVENTS}
    dns, alert = col("dns").struct, col("alert").struct
    # Version 8 moved the question into a list, and renamed the two types.
    name, kind = (pl.coalesce(dns[field], dns["queries"].list.first().struct[field]) for field in _QUESTION)
    asked = events["dns"].filter(dns["type"].is_in(["query", "request"]))
    return {
        "flows": _flows(events["flow"]),
        "dns": messages.queries(asked, name, kind.replace_strict(messages.DNS_TYPES, default=0, return_dtype=pl.Int64)),
        "dns_answer": messages.answers(events["dns"], name, dns["answers"].list.eval(pl.element().struct["rdata"])),
        "http": messages.messages(events["http"], http_host=col("http").struct["hostname"].str.to_lowercase()),
        "tls": messages.messages(events["tls"], sni=col("tls").struct["sni"].str.to_lowercase()),
        "alert": messages.messages(
            events["alert"],
            rule=alert["signature"],
            priority=values.whole(alert["severity"]),
            blocked=alert["action"].eq_missing("blocked"),
            service_port=pl.when(col("direction").eq_missing("to_client")).then("src_port").otherwise("dest_port"),
        ),
    }


def recognise(lines: Sequence[str]) -> Format | None:
    if any(line.lstrip().startswith("{") and '"event_type"' in line and '"timestamp"' in line for line in lines):
        return Format(partial(json_rows, schema=SCHEMA), _parse, _frames, ["flows"])
    return None
