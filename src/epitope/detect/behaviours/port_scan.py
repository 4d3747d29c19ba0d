"""One host trying many ports of another, with any flags or UDP, fast or slow."""

from collections.abc import Iterator
from itertools import compress

import polars as pl

from epitope.detect.behaviours.probes import CONTACTS, IS_PROBE
from epitope.detect.detector import SECONDS, Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import counted, listed

col = pl.col
PAIR = ["src_ip", "dest_ip"]
PORT = col("dest_port")
MOST_PACKETS_PER_PORT = 12  # more is a flood, or a client that retries
LARGEST_PROBE = 400
TRACEROUTE = (col("proto") == "UDP") & PORT.is_between(33434, 33689)
# Scans look for services. Stray replies, passive FTP and NAT traversal go to high ports.
WEIGHT = pl.when(TRACEROUTE).then(0).when(PORT < 1024).then(1).when(PORT < 32768).then(0.6).otherwise(0.1)

# Ports drawn at random, with repeats, at a great rate and from random source ports: nobody is waiting for the answers.
SPRAYED = (
    (col("count").sum() > 2000 * SECONDS.clip(1))
    & ((PORT < 1024).mean() < 0.03)
    & (PORT.n_unique() < 0.9 * (PORT.max() - PORT.min()))
    & (col("count").mean() > 1.01)
    & (col("src_port").max() - col("low_src_port").min() > 1000)
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    least = context.thresholds.scan_ports
    contacts = having(counts.drop_nulls("dest_port"), PAIR, pl.len() >= least)
    contacts = with_episodes(contacts, PAIR, apart=2).with_columns(
        light=(col("probes") == col("count"))
        & (col("pkts_toserver") <= MOST_PACKETS_PER_PORT)
        & (col("payload_toserver") <= LARGEST_PROBE * col("pkts_toserver"))
        & ~col("peer_to_peer")
    )
    closed = col("light") & (col("answered") == 0)
    weight = WEIGHT.filter(closed).filter(PORT.filter(closed).is_first_distinct()).sum()
    mostly_probes = PORT.filter("light").n_unique() >= 0.6 * PORT.n_unique()
    scans = having(
        contacts, ["episode"], (weight >= 0.75 * least) & (PORT.n_unique() >= least) & mostly_probes & ~SPRAYED
    )
    for scan in with_episodes(scans.filter(col("probes") > 0), ["src_ip"], apart=2).partition_by("episode"):
        actor, targets, styles = scan["src_ip"][0], busiest(scan, "dest_ip"), busiest(scan, "style")
        protos, tried, answered = (scan[name].to_list() for name in ("proto", "dest_port", "answered"))
        ports, answering = len(set(zip(protos, tried, strict=True))), sorted(set(compress(tried, answered)))
        answers = (
            f"{len(answering):,} answered: {listed(answering, most=6)}" if answering else "none was seen to be open"
        )
        yield Incident(
            Kind.PORT_SCAN,
            Severity.MEDIUM,
            f"{actor} scanned the ports of {listed(targets, most=2)}",
            f"{actor} tried {counted(ports, 'port')} on {listed(targets)} in {lasting(scan)}, "
            f"with {listed(styles)} probes; {answers}.",
            [actor],
            targets,
            traffic_of(scan),
            total(scan),
            ["T1046" if context.site.is_home(actor) else "T1595"],
            evidence={"ports": ports, "open_ports": len(answering), "packets": total(scan, "pkts_toserver")},
            focus=IS_PROBE.fill_null(True),  # some logs do not give the payload
        )


DETECTOR = Detector(CONTACTS, judge, "port scans")
