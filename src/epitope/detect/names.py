"""Host names, from the user's asset list, DHCP, the names that clients asked servers for, and DNS answers."""

from collections.abc import Collection, Mapping

import polars as pl

from epitope.detect.windows import Tally, Window

col = pl.col


def _naming(frame: str, address: pl.Expr, name: pl.Expr, where: pl.Expr, explode: str | None = None) -> Tally:
    columns = {"host": address, "name": name}
    return Tally(frame, 86400, ["host"], ["name"], where, columns, most_details=64, explode=explode)


_IS_NAME = col("http_host").str.contains(r"^[^\[]*[a-z]")
SIGHTINGS = (  # the later wins
    _naming("http", col("dest_ip"), col("http_host").str.replace(r":\d+$", ""), col("first") & _IS_NAME),
    _naming("tls", col("dest_ip"), col("sni"), col("sni").is_not_null()),
    _naming("dns_answer", col("addresses").str.split(" "), col("dns_name"), col("addresses").is_not_null(), "host"),
)
LEASES = Tally("dhcp", 86400, ["mac"], ["address", "host_name"], most_details=64)
TALLIES = (*SIGHTINGS, LEASES)


def names_of(hosts: Collection[str], windows: Mapping[Tally, Window], assets: dict[str, str]) -> dict[str, str]:
    if not hosts:
        return {}
    names: dict[str, str] = {}
    wanted = list(hosts)
    for counts in (counts for tally in SIGHTINGS for counts in windows[tally].read()):
        names |= (
            counts.filter(col("host").is_in(wanted))
            .drop_nulls("name")
            .sort("count", "name")
            .select("host", "name")
            .rows()
        )
    for counts in windows[LEASES].read():
        # The request has the name, and the reply the address.
        leases = counts.sort("last", "host_name").with_columns(col("host_name").drop_nulls().last().over("mac"))
        for key in ("address", "mac"):
            names |= leases.filter(col(key).is_in(wanted)).drop_nulls("host_name").select(key, "host_name").rows()
    return names | {host: assets[host] for host in hosts if host in assets}
