"""A host calling one service at regular intervals: in new connections, answered or not, or inside one connection.

Timing alone cannot tell malware from a polite poller, so a beacon is low unless its destination is odd too.
"""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import SECONDS, Context, Detector, is_unicast
from epitope.detect.windows import Tally, having, key_of
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.incidents.traffic import Traffic
from epitope.wording import duration

col = pl.col
CHANNEL = ["src_ip", "dest_ip", "proto", "dest_port"]
# Names, time, addresses, discovery, monitoring and logging are periodic by design.
PERIODIC_PORTS = (53, 67, 68, 123, 137, 138, 161, 162, 500, 514, 546, 547, 1900, 3702, 4500, 5351, 5353, 5355)
PERIODIC_APPS = ["dns", "mdns", "ntp", "dhcp", "stun", "bittorrent"]
# Update and connectivity services, under domains where strangers cannot host anything.
UPDATERS = (
    ".windowsupdate.com",
    ".update.microsoft.com",
    ".mp.microsoft.com",
    ".msftconnecttest.com",
    ".msftncsi.com",
    ".apple.com",
    ".ubuntu.com",
    ".debian.org",
    ".fedoraproject.org",
    ".mozilla.com",
    ".mozilla.org",
    ".firefox.com",
    ".gstatic.com",
    ".gvt1.com",
)
COMMON_PORTS = (80, 443, 465, 587, 853, 993, 995, 1883, 5222, 5223, 5228, 8883)
POLLED_PORTS = (88, 102, 135, 139, 389, 445, 502, 631, 1433, 1883, 2049, 3306, 5432, 5683, 6379, 9100, 10050, 10051)
STRETCH = 600  # seconds
SMALLEST_MESSAGE = 100  # inside a connection, anything less is a keep-alive

CALLS = Tally(
    "slices",
    seconds=1,
    where=pl.when(col("index") == 0)
    .then(col("pkts_toserver") > 0)
    .otherwise((col("quiet_before") >= 3) & (col("payload_toserver") >= SMALLEST_MESSAGE))
    & ~col("dest_port").is_in(PERIODIC_PORTS)
    & ~col("app_proto").is_in(PERIODIC_APPS).fill_null(False),
    columns={"opened": col("index") == 0, "answered": ~col("state").is_in(["unanswered", "rejected"])},
    by=["src_ip", "dest_ip"],
    each=["proto", "dest_port"],
    sums=["opened", "payload_toserver"],
    highest=["answered"],
)


def _steady(value: pl.Expr, slack: float) -> pl.Expr:
    return ((value - value.median()).abs() <= 0.55 * value.median() + slack).mean()


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    least, gap = context.thresholds.beacon_contacts, col("gap")
    calls = counts.drop_nulls("proto").with_columns(channel=key_of(CHANNEL))
    calls = having(calls, ["channel"], (pl.len() >= least) & (SECONDS >= 60)).sort("channel", "first")
    since = col("first").diff().dt.total_microseconds() / 1e6
    calls = calls.with_columns(gap=pl.when(col("channel") == col("channel").shift()).then(since))
    # One call may be several connections close together.
    calls = calls.filter(gap.is_null() | (gap >= (gap.quantile(0.9).over("channel") / 10).clip(0.9, 5)))
    channels = calls.group_by("channel").agg(
        col(CHANNEL).first(),
        col("opened").sum(),
        col("answered").mean(),
        col("first").min(),
        col("last").max(),
        calls=pl.len(),
        busy_seconds=(col("bucket") // STRETCH).n_unique() * STRETCH,
        seconds=SECONDS,
        period=gap.median(),
        regular=_steady(gap, 0),
        alike=_steady(col("payload_toserver"), 64),
        jitter=(gap - gap.median()).abs().quantile(0.8) / gap.median(),
    )
    beacons = channels.with_columns(
        rhythmic=(col("period") >= 2) & (col("regular") >= 0.8) & (col("alike") >= 0.7),
        # A bot that keeps losing its controller backs off and retries with no one period, for hours.
        relentless=(col("opened") >= 20 * least)
        & (col("busy_seconds") >= 3600)
        & (col("answered") < 0.5)
        & ~col("dest_port").is_in(COMMON_PORTS),
    ).filter(col("calls") >= least, col("rhythmic") | col("relentless"), is_unicast("dest_ip"))
    names = context.site.names_of(set(beacons["dest_ip"]))
    for row in beacons.iter_rows(named=True):
        actor, target, port, name = row["src_ip"], row["dest_ip"], row["dest_port"], names.get(row["dest_ip"])
        inside, unanswered = row["opened"] < row["calls"] / 2, row["answered"] < 0.2
        outbound = context.site.is_outbound(actor, target)
        odd = (
            outbound
            and not name
            and (port not in COMMON_PORTS or (not inside and context.site.sees_names()))
            and row["calls"] >= 2 * least
            and row["seconds"] >= 1800
        )
        local_chatter = context.site.is_home(target) and not outbound and port in POLLED_PORTS
        if f".{name}".endswith(UPDATERS) or local_chatter or not (row["rhythmic"] or odd):
            continue
        how = "inside one connection" if inside else "though it never answers" if unanswered else "in new connections"
        yield Incident(
            Kind.BEACON,
            Severity.MEDIUM if odd else Severity.LOW,
            f"{actor} calls {name or target} {'at regular intervals' if row['rhythmic'] else 'again and again'}",
            f"{actor} contacted {row['proto']} port {port} of {name or target} {row['calls']:,} times in "
            f"{duration(row['seconds'])}, "
            f"about every {duration(row['period'])} (give or take {row['jitter']:.0%}), {how}."
            + (" No name was seen for that address." if odd else ""),
            [actor],
            [target],
            Traffic(row["first"], row["last"], (actor,), (target,), (row["proto"],), (port,)),
            max(row["opened"], 1),
            ["T1071"],
            evidence={"contacts": row["calls"], "period_seconds": round(row["period"], 1)},
            domain=name,
        )


DETECTOR = Detector(CALLS, judge, "beacons")
