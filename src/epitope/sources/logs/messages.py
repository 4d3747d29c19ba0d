"""Protocol records from logs, as the message frames that detectors count. URIs and credentials are never read."""

import polars as pl

from epitope.flows.schema import names_of
from epitope.protocols.datagrams import LOCAL_NAME_PORTS
from epitope.protocols.logins import Result, Service

col = pl.col
DNS_TYPES = {
    "A": 1,
    "NS": 2,
    "CNAME": 5,
    "SOA": 6,
    "NULL": 10,
    "PTR": 12,
    "MX": 15,
    "TXT": 16,
    "KEY": 25,
    "AAAA": 28,
    "SRV": 33,
    "NAPTR": 35,
    "DS": 43,
    "DNSKEY": 48,
    "SVCB": 64,
    "HTTPS": 65,
    "ANY": 255,
}


def messages(rows: pl.DataFrame, **fields: pl.Expr) -> pl.DataFrame:
    return rows.select("flow_id", "time", "src_ip", "src_port", "dest_ip", "dest_port", "proto", first=True, **fields)


def queries(rows: pl.DataFrame, name: pl.Expr, kind: pl.Expr) -> pl.DataFrame:
    return messages(
        rows.filter(~col("dest_port").is_in(LOCAL_NAME_PORTS)), dns_name=name.str.to_lowercase(), dns_type=kind
    )


def answers(rows: pl.DataFrame, name: pl.Expr, data: pl.Expr) -> pl.DataFrame:
    """`data` is a list of each answer's text."""
    addresses = data.list.filter(pl.element().str.contains(r"^[\d.]+$|^[\da-f]*:[\da-f:]+$")).list.join(" ")
    return messages(rows, dns_name=name.str.to_lowercase(), addresses=addresses).filter(col("addresses") != "")


def ssh_logins(rows: pl.DataFrame, succeeded: pl.Expr, attempts: pl.Expr) -> pl.DataFrame:
    result = pl.when(succeeded).then(pl.lit("success")).otherwise(pl.lit("failure"))
    return messages(
        rows.filter(attempts > 0),
        service=pl.lit("ssh", names_of(Service)),
        result=result.cast(names_of(Result)),
        attempts=pl.when(succeeded).then(1).otherwise(attempts),
        secret_tag=pl.lit(0, pl.Int64),
        user=pl.lit(None, pl.String),
    )
