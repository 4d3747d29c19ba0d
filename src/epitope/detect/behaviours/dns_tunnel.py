"""Data carried in DNS names: many different, meaningless names under one domain, or long ones with no common parent."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import SECONDS, Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.flows.domains import longest_label, registrable_domain
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import listed, volume

col = pl.col
NAME = col("dns_name")
EVERYDAY_TYPES = (1, 2, 6, 12, 28, 43, 48, 64, 65)  # addresses, delegation, reverse, DNSSEC and service bindings
ODD_TYPE = ~col("dns_type").is_in(EVERYDAY_TYPES)
# Reverse and local lookups, service records, and block lists that are asked about an address.
ROUTINE = NAME.str.contains(r"\.(arpa|local)$|(^|\.)_[a-z]+\.|^(\d{1,3}\.){4}|^([0-9a-f]\.){32}")
LONG_LABEL, LONG_DATA = 40, 80

QUERIES = Tally(
    "dns",
    seconds=1800,
    where=(ODD_TYPE | NAME.str.contains(r"[^.]{12}.*\..*\.|[^.]{40}|^.{60}")) & ~ROUTINE,
    columns={"odd_type": ODD_TYPE},
    by=["src_ip"],
    each=["dest_ip", "dest_port", "dns_name"],
    highest=["odd_type", "flow_id"],
)


def _tunnels(counts: pl.DataFrame, least: int) -> pl.DataFrame:
    queries = having(counts.drop_nulls("dns_name"), ["src_ip"], pl.len() >= least)
    if queries.is_empty():
        return queries.with_columns(episode=0)
    queries = queries.with_columns(domain=registrable_domain(NAME), label=longest_label(NAME))
    queries = queries.with_columns(data=NAME.str.strip_suffix(col("domain")))
    data, size = col("data"), col("data").str.len_bytes()
    # Machine-made host names are long too, but they are words joined by hyphens.
    dense = data.str.count_matches("-", literal=True) * 12 <= size
    queries = queries.with_columns(
        carries=(col("odd_type") & (size >= 6)) | (dense & ((col("label") >= LONG_LABEL) | (size >= LONG_DATA))),
        encoded=dense & (size >= 13) & (data.str.count_matches(r"[aeiou]") * 3.5 <= size),
    )
    names = NAME.filter("encoded").n_unique()
    fresh = col("count").filter("encoded").sum() <= 3 * names
    steady = (names >= 5 * least) & (names >= SECONDS / 10) & fresh
    under_one = having(
        with_episodes(queries, ["src_ip", "domain"]), ["episode"], (NAME.filter("carries").n_unique() >= least) | steady
    )
    orphans = queries.join(under_one, ["src_ip", "domain"], "anti").filter(
        col("label") >= LONG_LABEL, ~NAME.str.contains("-.*-.*-"), NAME.n_unique().over("src_ip", "domain") <= 3
    )
    orphans = having(
        with_episodes(orphans, ["src_ip"]), ["episode"], (NAME.n_unique() >= least) & (NAME.n_unique() >= SECONDS / 60)
    )
    orphans = orphans.with_columns(domain=pl.lit(None, pl.String), data=NAME)
    return with_episodes(pl.concat([under_one, orphans]), ["src_ip", "domain"])


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    for tunnel in _tunnels(counts, context.thresholds.tunnel_names).partition_by("episode"):
        actor, domain, servers = tunnel["src_ip"][0], tunnel["domain"][0], busiest(tunnel, "dest_ip")
        data = tunnel["data"].unique().str.replace_all(r"\\x..", "?").str.len_bytes()  # an escape is one byte
        where = f"under {domain}" if domain else "with no common parent"
        yield Incident(
            Kind.DNS_TUNNEL,
            Severity.HIGH if tunnel["carries"].mean() > 0.5 else Severity.MEDIUM,  # type: ignore[operator]
            f"DNS tunnel from {actor}" + (f" through {domain}" if domain else ""),
            f"{actor} asked {listed(servers)} for {len(data):,} different names {where} in {lasting(tunnel)}; "
            f"they hold {volume(int(data.sum()))} that look like encoded data.",
            [actor],
            servers,
            traffic_of(tunnel, domain=domain),
            tunnel["flow_id"].n_unique(),
            ["T1071.004", "T1572"],
            evidence={
                "queries": total(tunnel),
                "names": len(data),
                "most_bytes_in_a_name": max(data),
            },
            domain=domain,
            focus=col("app_proto") == "dns",
        )


DETECTOR = Detector(QUERIES, judge, "DNS tunnels")
