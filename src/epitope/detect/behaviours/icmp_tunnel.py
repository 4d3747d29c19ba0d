"""Data carried in pings: payloads that keep changing, hold IP packets, or differ between request and reply."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import volume

col = pl.col
PAIR = ["src_ip", "dest_ip", "proto"]

ODD_ECHOES = Tally(
    "echo",
    seconds=1800,
    by=PAIR,
    each=["payload_tag"],
    sums=["size", "unlike_request", "holds_ip"],
    highest=["flow_id"],
    most_details=4096,
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    varied = col("payload_tag").n_unique() >= context.thresholds.tunnel_echoes
    for tunnel in having(with_episodes(counts, PAIR), ["episode"], varied).partition_by("episode"):
        actor, target, echoes = tunnel["src_ip"][0], tunnel["dest_ip"][0], total(tunnel)
        holds_ip, two_way = total(tunnel, "holds_ip") > echoes / 4, total(tunnel, "unlike_request") > 2
        remark = " They hold IP packets." if holds_ip else " Replies differ from their requests." if two_way else ""
        yield Incident(
            Kind.ICMP_TUNNEL,
            Severity.HIGH if holds_ip or two_way else Severity.MEDIUM,
            f"ICMP tunnel between {actor} and {target}",
            f"{actor} and {target} exchanged {echoes:,} pings with ever-changing payloads, "
            f"{volume(total(tunnel, 'size'))} in {lasting(tunnel)}.{remark}",
            [actor],
            [target],
            traffic_of(tunnel),
            tunnel["flow_id"].n_unique(),
            ["T1095"],
            evidence={"echoes": echoes, "bytes": total(tunnel, "size")},
        )


DETECTOR = Detector(ODD_ECHOES, judge, "ICMP tunnels")
