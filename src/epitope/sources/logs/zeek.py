"""Zeek's conn, dns, http, ssl and ssh logs, as TSV, JSON or CSV. Reference: docs.zeek.org, "Zeek Logs"."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import polars as pl

from epitope.errors import EpitopeError
from epitope.flows.schema import APP, FLAGS, PROTO
from epitope.sources.inputs import Stream
from epitope.sources.logs import messages, values
from epitope.sources.logs.format import Format
from epitope.sources.logs.records import ETHERNET_BYTES, id_from
from epitope.sources.logs.text import MOST_TITLE_LINES, Header, blocks, find_header, json_rows, plain_name

col = pl.col
Frames = dict[str, pl.DataFrame]
ENDS = ("ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto")
MARKS = ("ts", "id.orig_h", "id.resp_h")
DATA_LINE = re.compile(rb"(?m)^[^#\n]")
FIELDS_LINE = re.compile(rb"#fields[^\n]*\n")
# The letters of `history` that show each TCP flag, from the originator. Zeek does not log PSH, so data stands for it.
HISTORY = ("F", "[SH]", "R", "D", "[ADH]", "$.")
BARE_STATES = {"S0": "S", "REJ": "Sr", "RSTOS0": "SR", "SH": "SF", "SF": "ShADadFf", "S1": "ShADad"}


def _text(name: str) -> pl.Expr:
    return pl.when(col(name) != "-", col(name) != "(empty)", col(name) != "").then(name)


def _side(zeek: str, side: str, letters: tuple[str, ...]) -> dict[str, pl.Expr]:
    packets, ip_bytes = col(f"{zeek}_pkts"), col(f"{zeek}_ip_bytes")
    # Zeek infers payload from sequence numbers, which a scan or a lossy link can inflate by gigabytes.
    payload = pl.min_horizontal(col(f"{zeek}_bytes"), (ip_bytes - 28 * packets).clip(0))
    no_data = (col("proto") == "TCP") & ~col("history").str.contains(letters[3], literal=True)
    return {
        f"pkts_{side}": packets,
        f"bytes_{side}": ip_bytes + ETHERNET_BYTES * packets,
        f"payload_{side}": pl.when(no_data).then(0).when(col(f"{zeek}_bytes").is_not_null()).then(payload),
        f"flags_{side}": values.by_value(
            "history", lambda each: values.flags_from_bits(values.flag_bits(each, letters)), FLAGS
        ),
    }


def _conn(rows: pl.DataFrame) -> Frames:
    rows = rows.with_columns(
        *(values.whole(name).alias(name) for name in COUNTERS),
        history=pl.coalesce(_text("history"), col("conn_state").replace_strict(BARE_STATES, default=None)),
    )
    # With `C`, Zeek dropped packets for their checksums, as on a host that offloads them: that side did speak.
    dropped = col("history").str.contains("C", literal=True) & (col("orig_pkts") == 0)
    client = _side("orig", "toserver", HISTORY)
    client = {name: pl.when(~dropped.fill_null(False)).then(value) for name, value in client.items()}
    is_instant = _text("duration").is_null()  # Zeek leaves a duration of zero unset
    flows = rows.with_columns(
        **client,
        **_side("resp", "toclient", tuple(each.lower() for each in HISTORY)),
        source=pl.lit("zeek"),
        end=values.after(col("time"), pl.when(is_instant).then(0.0).otherwise(values.decimal("duration"))),
        app_proto=values.by_value("service", lambda names: values.app(names.str.split(",").list.first()), APP),
        icmp_type="src_port",
    )
    return {"flows": flows}


def _dns(rows: pl.DataFrame) -> Frames:
    name, rows = _text("query"), rows.filter(_text("query").is_not_null())
    answers = col("answers") if rows.schema["answers"] == pl.List else _text("answers").str.split(",")
    return {
        "dns": messages.queries(rows, name, values.whole("qtype")),
        "dns_answer": messages.answers(rows, name, answers),
    }


def _http(rows: pl.DataFrame) -> Frames:
    host = pl.when(col("method") != "CONNECT").then(_text("host").str.to_lowercase())
    return {"http": messages.messages(rows, http_host=host)}


def _ssl(rows: pl.DataFrame) -> Frames:
    return {"tls": messages.messages(rows, sni=_text("server_name").str.to_lowercase())}


def _ssh(rows: pl.DataFrame) -> Frames:
    succeeded = col("auth_success").str.to_lowercase().is_in(["t", "true"])
    return {"login": messages.ssh_logins(rows, succeeded, values.whole("auth_attempts"))}


COUNTERS = tuple(f"{side}_{name}" for side in ("orig", "resp") for name in ("bytes", "pkts", "ip_bytes"))
# For each log: a field that marks it, its other fields, its converter, and the frame that it gives.
LOGS: list[tuple[str, Sequence[str], Callable[[pl.DataFrame], Frames], str]] = [
    ("conn_state", ("duration", "service", "history", *COUNTERS), _conn, "flows"),
    ("query", ("qtype", "answers"), _dns, "dns"),
    ("trans_depth", ("method", "host"), _http, "http"),
    ("auth_attempts", ("auth_success",), _ssh, "login"),
    ("established", ("server_name",), _ssl, "tls"),
]
LABELS = ("tunnel_parents", "label", "detailed-label")
LOOK_ALIKES = ("mailfrom", "helo", "request_from", "fuid")  # SMTP, SIP and files also have `trans_depth`


def _parse(rows: pl.DataFrame) -> pl.DataFrame:
    proto = pl.when(col("proto").is_null()).then(pl.lit("TCP", PROTO)).otherwise(values.proto("proto"))
    rows = rows.with_columns(
        time=values.time("ts", may_be_uptime=True),
        src_ip=values.address("id.orig_h"),
        dest_ip=values.address("id.resp_h"),
        src_port=values.port("id.orig_p"),
        dest_port=values.port("id.resp_p"),
        proto=proto,
        flow_id=id_from("uid", pl.when(col("uid").is_null()).then("line")),
    )
    is_icmp6 = (col("proto") == "ICMP") & col("src_ip").str.contains(":", literal=True)
    return rows.with_columns(proto=pl.when(is_icmp6).then(pl.lit("IPv6-ICMP", PROTO)).otherwise("proto"))


def _header(line: str) -> Header:
    # IoT-23 parts its last columns with spaces, which splitting on any white space takes in its stride.
    separator = line.strip().removeprefix("#fields")[:1]
    return Header(
        0,
        separator if separator in (",", ";") else "\t",
        [plain_name(name) for name in re.split(r"[\s,;]+", line.strip())[1:]],
    )


def _fields_lines(block: bytes) -> list[re.Match[bytes]]:
    """A pattern tied to the start of a line would be tried at every byte."""
    found = FIELDS_LINE.finditer(block) if b"#" in block else ()
    return [each for each in found if not block[block.rfind(b"\n", 0, each.start()) + 1 : each.start()].strip()]


def _tsv_rows(stream: Stream, size: int, header: Header, wanted: Collection[str]) -> Iterator[pl.DataFrame]:
    """`#fields` can change within a file."""
    latest = None
    for line, block in blocks(stream, size):
        at, parts, found = 0, [], _fields_lines(block)
        for match in (*found, None):
            if match and match[0] == latest:  # as in hourly logs that were joined; it is dropped as a comment
                continue
            part, latest = block[at : match.start() if match else None], match[0] if match else latest
            if found and b"\t#" in part:
                part = re.sub(rb"(?m)^[ \t]+#", b"#", part)
            if not match or DATA_LINE.search(part):
                parts.append(header.table(line, part, wanted, quoted=False))
            if match:
                header, line, at = _header(match[0].decode(errors="replace")), line + part.count(b"\n") + 1, match.end()
                if not header.has(*MARKS):
                    raise EpitopeError(f"line {line - 1:,} starts a log of another kind")
        yield pl.concat(parts)


def recognise(lines: Sequence[str]) -> Format | None:
    is_json = any(line.lstrip().startswith("{") and "idorigh" in plain_name(line) for line in lines[:MOST_TITLE_LINES])
    fields = next((line for line in lines if line.lstrip().startswith("#fields")), None)
    if is_json:
        header = Header(0, "", [plain_name(name) for name in set(re.findall(r'"([\w.]+)"\s*:', "".join(lines)))])
    else:
        header = _header(fields) if fields else find_header(lines, *MARKS) or Header(0, "", [])
    if not header.has(*MARKS) or any(map(header.has, LOOK_ALIKES)):
        return None
    for marker, others, frames, gives in LOGS:
        if header.has(marker):
            wanted = (*ENDS, marker, *others, *(header.among(*LABELS) if header.has("label") else ()))
            schema: dict[str, Any] = {name: pl.List(pl.String) if name == "answers" else pl.String for name in wanted}
            delimited = (
                partial(_tsv_rows, header=header, wanted=wanted) if fields else partial(header.rows, wanted=wanted)
            )
            return Format(partial(json_rows, schema=schema) if is_json else delimited, _parse, frames, [gives])
    return None
