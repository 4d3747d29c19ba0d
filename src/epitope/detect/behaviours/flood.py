"""A host receiving a great many packets that are part of no conversation: direct, spoofed or reflected."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import SECONDS, Context, Detector, is_unicast, span, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.flows.columns import IS_ICMP, IS_TCP
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.settings import Thresholds
from epitope.wording import duration, listed, volume

col = pl.col
MOST_SOURCES = 2048
MANY_FLOWS = 200
STREAM_MARGIN = 20  # one-way video or logs also go unanswered, so a few flows must be this much faster
REFLECTED = col("state") == "unsolicited"
SENT_FLAGS = pl.when(REFLECTED).then("flags_toclient").otherwise("flags_toserver")
# With both SYN and ACK from the client, or data from the server, the capture shows one side of a real connection.
_ONE_SIDED = (
    pl.when(REFLECTED).then(col("payload_toclient") > 0).otherwise(SENT_FLAGS.cast(pl.String).str.contains("S.*A"))
)
_IN_VAIN = col("state").is_in(["unanswered", "rejected", "half_open", "unsolicited"]) & ~(
    IS_TCP & _ONE_SIDED
).fill_null(False)
_WEB_VISIT = (col("index") == 0) & col("app_proto").is_in(["http", "tls"])


def _sent(name: str) -> pl.Expr:
    return pl.when(REFLECTED).then(f"{name}_toclient").otherwise(f"{name}_toserver")


JUNK = Tally(
    "slices",
    seconds=10,
    where=(_IN_VAIN | IS_ICMP | _WEB_VISIT) & ~col("proto").is_in(["ARP", "ESP"]),
    columns={
        "victim": pl.when(REFLECTED).then("src_ip").otherwise("dest_ip"),
        "source": pl.when(REFLECTED).then("dest_ip").otherwise("src_ip"),
        "type": pl.when(IS_TCP & ~_IN_VAIN)
        .then(pl.lit("connection"))
        .when(IS_TCP & (SENT_FLAGS == "SA"))
        .then(pl.lit("SYN-ACK"))
        .when(IS_TCP & SENT_FLAGS.is_in(["S", "SR"]))
        .then(pl.lit("SYN"))
        .when(col("proto") == "FRAGMENTS")
        .then(pl.lit("fragment"))
        .otherwise(col("proto").cast(pl.String)),
        "packets": pl.when(IS_TCP & ~_IN_VAIN).then(1).otherwise(_sent("pkts")),
        "bytes": _sent("bytes"),
        "new_flows": col("index") == 0,
        "replies": REFLECTED | (IS_ICMP & ~col("icmp_type").is_in([8, 128])) | (IS_TCP & SENT_FLAGS.is_in(["R", "RA"])),
        "low_port": col("dest_port"),
    },
    by=["victim"],
    each=["type", "proto", "source"],
    sums=["packets", "bytes", "new_flows", "replies"],
    highest=["dest_port"],
    lowest=["low_port"],
    most_details=MOST_SOURCES,
    weight="packets",
)


def _hot(counts: pl.DataFrame, rate: int) -> pl.DataFrame:
    junk, visits = counts.filter(col("type").ne_missing("connection")), counts.filter(col("type") == "connection")
    packets, per_second = col("packets").sum(), col("packets").sum() / SECONDS.clip(1)
    no_stream = col("packets").filter(~col("type").is_in(["UDP", "TCP", "GRE", "SCTP", "fragment"])).sum() > packets / 2
    scattered = (col("new_flows").sum() >= MANY_FLOWS) | (col("source").n_unique() >= 20)
    is_hot = per_second >= pl.when(no_stream | scattered).then(rate).otherwise(STREAM_MARGIN * rate)
    return pl.concat(
        [
            having(junk, ["victim", "bucket"], is_hot),
            having(visits, ["victim", "bucket", "source"], per_second >= rate / 2),
        ]
    )


def _least_packets(thresholds: Thresholds) -> float:
    return thresholds.flood_packets_per_second / 2


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    enough = col("packets").sum() >= context.thresholds.flood_packets
    heavy = having(counts, ["victim", "bucket"], col("packets").sum() >= _least_packets(context.thresholds))
    hot = _hot(heavy.filter(is_unicast("victim")), context.thresholds.flood_packets_per_second)
    for flood in having(with_episodes(hot, ["victim"], apart=30), ["episode"], enough).partition_by("episode"):
        victim, sources, packets = flood["victim"][0], busiest(flood, "source", "packets"), total(flood, "packets")
        kind, (first, last) = busiest(flood, "type", "packets")[0], span(flood)
        seconds, replies = (last - first).total_seconds(), total(flood, "replies") > total(flood) / 2
        origin = (
            listed(sources)
            if len(sources) <= 3
            else f"{'over ' if flood['source'].has_nulls() else ''}{len(sources):,} addresses"
        )
        reflected = replies and len(sources) >= 20
        remark = " They answer requests that it never sent, so the sources are reflectors." if reflected else ""
        if not replies and len(sources) >= 100 and (flood.drop_nulls("source")["packets"] <= 3).mean() > 0.9:  # type: ignore[operator]
            remark = " Most sources sent only a packet or two, so they are probably spoofed."
        ports = set(flood.select(col("dest_port").max(), col("low_port").min()).row(0))
        port = next(iter(ports)) if len(ports) == 1 and not replies else None
        yield Incident(
            Kind.FLOOD,
            Severity.HIGH if packets >= 100 * context.thresholds.flood_packets else Severity.MEDIUM,
            f"{'Reflected ' + kind if reflected else kind[0].upper() + kind[1:]} flood against {victim}",
            f"{victim} received {packets:,} {'connections' if kind == 'connection' else kind + ' packets'}"
            f"{f' on port {port}' if port else ''} ({volume(total(flood, 'bytes'))}) from {origin} in "
            f"{duration(seconds)}, "
            f"{packets / max(seconds, 0.001):,.0f} a second.{remark}",
            sources,
            [victim],
            traffic_of(
                flood,
                clients=tuple(sources[:64]),
                servers=(victim,),
                ports=(port,),
                protos=tuple(busiest(flood, "proto")),
            ),
            max(total(flood, "new_flows"), 1),
            ["T1499"]
            if kind == "connection"
            else ["T1498.002"]
            if reflected
            else ["T1498", "T1499"][: 1 + (kind == "SYN")],
            evidence={"type": kind, "packets": packets, "sources": len(sources)}
            | ({"replies": "yes"} if replies else {}),
            focus=None if kind == "connection" else _IN_VAIN | IS_ICMP,
        )


DETECTOR = Detector(JUNK, judge, "floods", least_weight=_least_packets)
