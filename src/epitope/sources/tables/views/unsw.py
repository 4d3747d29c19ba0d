"""UNSW-NB15's columns, which came from Argus and Zeek. Where their description and rows disagree, the rows decide."""

import polars as pl

from epitope.flows.columns import IS_ICMP, IS_TCP
from epitope.flows.schema import SIDES
from epitope.sources.logs.records import ETHERNET_BYTES, has_flag
from epitope.sources.tables import names
from epitope.sources.tables.views.view import (
    IS_LAND,
    Columns,
    View,
    by_number,
    count,
    first_that_holds,
    looked_up,
    ratio,
    real,
    zero_unless,
)
from epitope.sources.tables.views.windows import Window

col = pl.col
RECENT_CONNECTIONS, LARGEST_WINDOW, VLAN_BYTES, MILLIS = 100, 255, 4, 1e3
APPS = {name: name for name in ("http", "ftp", "smtp", "ssh", "dns", "dhcp")} | {"tls": "ssl"}
PORTS = by_number("20:ftp-data 110:pop3 161:snmp 162:snmp 1812:radius 1813:radius 6667:irc")
ICMP_STATES = by_number("0:ECR 5:RED 8:ECO 11:TXD 12:PAR 13:TST 17:MAS")
UNREACHABLE_STATES = by_number("0:URN 1:URH 3:URP")
KEYS = {
    "ct_srv_src": ("service", "srcip"),
    "ct_srv_dst": ("service", "dstip"),
    "ct_dst_ltm": ("dstip",),
    "ct_src_ltm": ("srcip",),
    "ct_src_dport_ltm": ("srcip", "dsport"),
    "ct_dst_sport_ltm": ("dstip", "sport"),
    "ct_dst_src_ltm": ("srcip", "dstip"),
}


def _state() -> pl.Expr:
    def either(letter: str) -> pl.Expr:
        return has_flag("toserver", letter) | has_flag("toclient", letter)

    state, kind = col("state"), col("icmp_type")
    alone = state.is_in(["unanswered", "unsolicited"])
    icmp = (
        pl.when(kind == 3).then(looked_up(col("icmp_code"), UNREACHABLE_STATES)).otherwise(looked_up(kind, ICMP_STATES))
    )
    others = [
        (IS_ICMP & (kind == 128), "ECO"),
        (IS_TCP & (either("F") | (state == "closed")), "FIN"),
        (IS_TCP & (either("R") | state.is_in(["rejected", "reset"])), "RST"),
        (state == "half_open", "ACC"),
        (alone & (IS_TCP | col("continued")), "REQ"),
        (alone, "INT"),
        (~alone, "CON"),
    ]
    return pl.coalesce(pl.when(proto="ICMP").then(icmp), first_that_holds(others))


def _one_way(way: str, side: str) -> Columns:
    pkts, spoke = col(f"pkts_{side}"), col(f"pkts_{side}") > 0
    size = col(f"bytes_{side}") - pkts * (ETHERNET_BYTES + VLAN_BYTES * col("vlan").is_not_null())
    mean = (ratio(size, pkts) + 0.5).floor().cast(pl.Int64)
    return {
        f"{way}pkts": pkts,
        f"{way}bytes": size,
        f"{way}mean": mean,
        f"{way}load": ratio(8 * (size - mean), col("duration")),  # one packet only starts the clock
        f"{way}ttl": zero_unless(spoke & (col("proto") != "ARP"), col(f"ttl_{side}")),
        f"{way}loss": zero_unless(IS_TCP, count(f"resent_{side}")),
        f"{way}win": zero_unless(IS_TCP & spoke, col(f"window_{side}").clip(None, LARGEST_WINDOW)),
        f"{way}tcpb": zero_unless(IS_TCP, count(f"initial_seq_{side}")),
        f"{way}inpkt": zero_unless(pkts > 1, real(f"gap_mean_{side}") * MILLIS),
        f"{way}jit": zero_unless(pkts > 1, real(f"gap_std_{side}") * MILLIS),
    }


def _of_each() -> Columns:
    synack, ackdat = (zero_unless(IS_TCP, real(name).round(6)) for name in ("syn_to_synack", "synack_to_ack"))
    by_port = pl.when(col("payload_toserver") + col("payload_toclient") > 0).then(looked_up(col("dest_port"), PORTS))

    def on_ftp(logins: str) -> pl.Expr:
        happened = (col("app_proto") == "ftp") & (col(logins) > 0)
        return pl.when(source="packets").then(happened.fill_null(False).cast(pl.Int32))

    return {
        "end": col("end"),
        "srcip": col("src_ip"),
        "sport": col("src_port").fill_null(0),
        "dstip": col("dest_ip"),
        "dsport": col("dest_port").fill_null(0),
        "proto": looked_up(col("proto").to_physical(), dict(enumerate(names.UNSW_PROTOCOLS))),
        "state": _state(),
        "dur": col("duration"),
        "service": pl.coalesce(looked_up(col("app_proto").cast(pl.String), APPS), by_port, pl.lit("-")),
        "rate": ratio(col("pkts_toserver") + col("pkts_toclient") - 1, col("duration")),
        **_one_way("s", SIDES[0]),
        **_one_way("d", SIDES[1]),
        "stime": col("start").dt.epoch("s"),
        "ltime": col("end").dt.epoch("s"),
        "tcprtt": (synack + ackdat).round(6),
        "synack": synack,
        "ackdat": ackdat,
        "is_sm_ips_ports": IS_LAND,
        "trans_depth": col("http_requests"),
        "ct_flw_http_mthd": col("http_requests").clip(None, 1),
        "is_ftp_login": on_ftp("login_successes"),
        "ct_ftp_cmd": on_ftp("login_attempts"),
    }


def _across(rows: pl.DataFrame) -> pl.DataFrame:
    window = Window.of_rows(rows, "end", RECENT_CONNECTIONS)
    return rows.with_columns(**{name: window.sharing(*keys).count() for name, keys in KEYS.items()})


VIEW = View((*names.UNSW[: names.UNSW.index("attack_cat")], "rate"), _of_each, _across, names.UNSW_BEYOND_PACKETS)
