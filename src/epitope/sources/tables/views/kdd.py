"""KDD'99's and NSL-KDD's columns. Where their description and their rows disagree, the rows decide."""

import polars as pl

from epitope.flows.columns import HAS_PORTS, IS_ICMP, IS_TCP
from epitope.flows.schema import SIDES
from epitope.sources.logs.records import has_flag
from epitope.sources.tables import names
from epitope.sources.tables.views.view import (
    IS_LAND,
    Columns,
    View,
    by_number,
    count,
    first_that_holds,
    looked_up,
    zero_unless,
)
from epitope.sources.tables.views.windows import Peers, Window

col = pl.col
RECENT_SECONDS, MOST_COUNTED, RECENT_CONNECTIONS = 2, 511, 100
ICMP_HEADER, FIRST_UNPRIVILEGED_PORT = 8, 1024
SYN_ERRORS, RESET_ERRORS = ["S0", "S1", "S2", "S3", "SH"], ["REJ", "RSTO", "RSTOS0", "RSTR"]
TCP_SERVICES = by_number("""
    5:rje 7:echo 9:discard 11:systat 13:daytime 15:netstat 20:ftp_data 21:ftp 22:ssh 23:telnet 25:smtp 37:time 42:name
    43:whois 53:domain 57:mtp 70:gopher 71:remote_job 79:finger 80:http 84:ctf 87:link 95:supdup 101:hostnames
    102:iso_tsap 105:csnet_ns 109:pop_2 110:pop_3 111:sunrpc 113:auth 117:uucp_path 119:nntp 137:netbios_ns
    138:netbios_dgm 139:netbios_ssn 143:imap4 150:sql_net 175:vmnet 179:bgp 194:IRC 210:Z39_50 389:ldap 433:nnsp
    443:http_443 512:exec 513:login 514:shell 515:printer 520:efs 530:courier 540:uucp 543:klogin 544:kshell
    2784:http_2784 5190:aol 6000:X11 6667:IRC 8001:http_8001
""")
UDP_SERVICES = by_number("53:domain_u 69:tftp_u 123:ntp_u")
ICMP_SERVICES = by_number("0:ecr_i 3:urp_i 5:red_i 8:eco_i 11:tim_i")
ICMP6_SERVICES = by_number("1:urp_i 3:tim_i 128:eco_i 129:ecr_i 137:red_i")
# To us, the host that never asked is the client. To KDD it is the destination, as in its smurf attack.
IS_LONE_REPLY = IS_ICMP & col("icmp_type").is_in([8, 128]) & (col("state") == "unsolicited")


def _service() -> pl.Expr:
    port, proto = col("dest_port"), col("proto")
    return pl.coalesce(
        pl.when(IS_TCP).then(looked_up(port, TCP_SERVICES)),
        pl.when(proto == "UDP").then(looked_up(port, UDP_SERVICES)),
        pl.when(IS_LONE_REPLY).then(pl.lit("ecr_i")),
        pl.when(proto == "ICMP", icmp_type=3, icmp_code=1).then(pl.lit("urh_i")),
        pl.when(proto == "ICMP").then(looked_up(col("icmp_type"), ICMP_SERVICES)),
        pl.when(proto == "IPv6-ICMP").then(looked_up(col("icmp_type"), ICMP6_SERVICES)),
        pl.when(HAS_PORTS, port < FIRST_UNPRIVILEGED_PORT).then(pl.lit("private")),
        pl.lit("other"),
    )


def _flag() -> pl.Expr:
    """Zeek's connection states, as they were then. Those by `state` also serve logs that give no flags."""
    (syn, answered), (fin, fin_back), (reset, reset_back) = ([has_flag(side, each) for side in SIDES] for each in "SFR")
    state = col("state")
    return first_that_holds(
        [
            (~IS_TCP, "SF"),
            (state == "rejected", "REJ"),
            (~syn, "OTH"),
            (~answered & reset, "RSTOS0"),
            (~answered & fin, "SH"),
            (~answered | (state == "unanswered"), "S0"),
            (state == "closed", "SF"),
            (reset, "RSTO"),
            (reset_back, "RSTR"),
            (fin, "S2"),
            (fin_back, "S3"),
            (answered, "S1"),
        ]
    )


def _bytes(*sides: str) -> pl.Expr:
    own, other = (col(f"payload_{side}") + zero_unless(IS_ICMP, ICMP_HEADER * col(f"pkts_{side}")) for side in sides)
    return pl.when(IS_LONE_REPLY).then(other).otherwise(own)


def _of_each() -> Columns:
    return {
        "start": col("start"),
        "src_port": col("src_port"),
        "dest_ip": pl.when(IS_LONE_REPLY).then("src_ip").otherwise("dest_ip"),
        "duration": col("duration").floor().cast(pl.Int64),
        "protocol_type": pl.when(IS_ICMP)
        .then(pl.lit("icmp"))
        .otherwise(col("proto").cast(pl.String).str.to_lowercase()),
        "service": _service(),
        "flag": _flag(),
        "src_bytes": _bytes(*SIDES),
        "dst_bytes": _bytes(*SIDES[::-1]),
        "land": IS_LAND,
        "urgent": zero_unless(IS_TCP, count("urg_toserver") + count("urg_toclient")),
        "num_failed_logins": pl.when(source="packets").then(col("login_failures").fill_null(0)),
    }


def _variety(peers: Peers, name: str) -> pl.Series:
    """The published rows count different values, and give 0 when there is only one."""
    distinct = peers.distinct(name)
    return distinct * (distinct > 1)


def _traffic(window: Window) -> dict[str, pl.Series]:
    host, service = window.sharing("dest_ip"), window.sharing("service")
    to_host, to_service = host.count(), service.count()
    shares = {
        "serror_rate": host.having("serror") / to_host,
        "rerror_rate": host.having("rerror") / to_host,
        "same_srv_rate": window.sharing("dest_ip", "service").count() / to_host,
        "diff_srv_rate": _variety(host, "service") / to_host,
        "same_src_port_rate": window.sharing("dest_ip", "src_port").count() / to_host,
        "srv_serror_rate": service.having("serror") / to_service,
        "srv_rerror_rate": service.having("rerror") / to_service,
        "srv_diff_host_rate": _variety(service, "dest_ip") / to_service,
    }
    counts = {"count": to_host.clip(None, MOST_COUNTED), "srv_count": to_service.clip(None, MOST_COUNTED)}
    return counts | {name: share.round(2) for name, share in shares.items()}


def _across(rows: pl.DataFrame) -> pl.DataFrame:
    rows = rows.with_columns(serror=col("flag").is_in(SYN_ERRORS), rerror=col("flag").is_in(RESET_ERRORS))
    by_time = _traffic(Window.of_seconds(rows, "start", RECENT_SECONDS))
    by_count = _traffic(Window.of_rows(rows, "start", RECENT_CONNECTIONS))
    return rows.with_columns(**by_time, **{f"dst_host_{name}": values for name, values in by_count.items()})


VIEW = View(names.KDD[: names.KDD.index("label")], _of_each, _across, names.KDD_BEYOND_PACKETS)
