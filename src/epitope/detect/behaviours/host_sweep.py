"""One host looking for others, by ICMP, ARP or one TCP or UDP port."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.behaviours.probes import CONTACTS, IS_PROBE
from epitope.detect.detector import SECONDS, Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import counted, listed

col = pl.col
SERVICE = ["src_ip", "proto", "dest_port"]
HOSTS = col("dest_ip").n_unique()
SILENT_SHARE = 1 - col("dest_ip").filter(col("answered") > 0).n_unique() / HOSTS
SUBNET = col("dest_ip").str.replace(r"[.:][0-9a-f]*$", "")
# Clients use these with many servers, and when the line is down none answers.
EVERYDAY_PORTS = (53, 80, 123, 443, 853, 3478, 5223, 6881)


def _in_one_subnet(least: int) -> pl.Expr:
    proto, port = col("proto").first(), col("dest_port").first()
    # A switch hides most ARP replies, and a router asks for every host in time.
    by_arp = (HOSTS >= 2 * least) & ((HOSTS >= SECONDS / 2) | (HOSTS >= 200))
    enough = pl.when(proto == "ARP").then(by_arp).when((proto == "UDP") & (port >= 1024)).then(HOSTS >= 4 * least)
    opens_only = (proto == "TCP") & (col("probes").sum() == col("count").sum()) & (HOSTS >= 4 * least)
    # A monitor asks hosts that exist. So does a sweep of its own link, in part, since ARP has weeded out the rest.
    return enough.otherwise(HOSTS >= least) & ((SILENT_SHARE >= 0.25) | opens_only)


def _scattered(least: int) -> pl.Expr:
    proto, port = col("proto").first(), col("dest_port").first()
    everyday = port.is_in(EVERYDAY_PORTS) | (port >= 10000) | ((proto == "UDP") & (port >= 1024))
    return (HOSTS >= pl.when(everyday).then(60 * least).otherwise(6 * least)) & (SILENT_SHARE >= 0.8) & (proto != "ARP")


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    least = context.thresholds.sweep_hosts
    # A stray FIN or reset ends an old connection, and looks for nothing.
    contacts = counts.filter(
        col("dest_ip").is_not_null(), ~col("peer_to_peer"), ~col("style").is_in(["FIN-ACK", "RST", "RA", "FRA"])
    )
    contacts = with_episodes(having(contacts, SERVICE, pl.len() >= least), SERVICE).with_columns(subnet=SUBNET)
    probing = col("probes").sum() >= 0.5 * col("count").sum()
    near = having(contacts, ["episode", "subnet"], _in_one_subnet(least) & probing)
    sweeps = pl.concat([near, having(contacts, ["episode"], _scattered(least) & probing)]).unique()
    for sweep in with_episodes(sweeps, ["src_ip"], apart=2).partition_by("episode"):
        actor, targets = sweep["src_ip"][0], busiest(sweep, "dest_ip", "answered")
        ways = sweep.with_columns(way=pl.concat_str("proto", "dest_port", separator=" port ", ignore_nulls=True))
        answered = sweep.filter(col("answered") > 0)["dest_ip"].n_unique()
        inside = context.site.is_home(actor)
        yield Incident(
            Kind.HOST_SWEEP,
            Severity.MEDIUM,
            f"{actor} swept {counted(len(targets), 'address', 'addresses')}",
            f"{actor} probed {len(targets):,} addresses by {listed(busiest(ways, 'way'))} in {lasting(sweep)}; "
            f"{answered:,} answered.",
            [actor],
            targets,
            traffic_of(sweep),
            total(sweep),
            ["T1018", "T1046"] if inside else ["T1595"],
            evidence={"hosts": len(targets), "answered": answered, "packets": total(sweep, "pkts_toserver")},
            focus=IS_PROBE.fill_null(True),  # some logs do not give the payload
        )


DETECTOR = Detector(CONTACTS, judge, "sweeps")
