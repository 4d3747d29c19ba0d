"""NetFlow's one-way records, paired into flows."""

import polars as pl

from epitope.flows.schema import SIDES
from epitope.sources.logs.records import ETHERNET_BYTES, is_service, turned
from epitope.sources.logs.values import flags_from_bits

col = pl.col
KEY = ["src_ip", "src_port", "dest_ip", "dest_port", "proto"]
QUIET = pl.duration(seconds=15)  # records of one key that are further apart are different flows
PATIENCE = 100_000  # records, for the other direction to be exported
RST, ACK = 4, 16
ECHO_REPLIES = {0: 8, 129: 128}


class Pairer:
    """Records have `time`, `end`, the ends, `icmp_type`, and each side's `pkts`, `bytes` and flag `bits`."""

    def __init__(self) -> None:
        self._waiting: list[pl.DataFrame] = []
        self._seen = 0

    def add(self, halves: pl.DataFrame) -> pl.DataFrame:
        self._waiting.append(_in_key_order(halves.with_row_index("arrival", self._seen)))
        self._seen += len(halves)
        return self._paired(self._seen - PATIENCE)

    def finish(self) -> pl.DataFrame | None:
        return self._paired(self._seen) if self._waiting else None

    def _paired(self, before: int) -> pl.DataFrame:
        rows = pl.concat(self._waiting).sort(*KEY, "icmp_type", "time", "arrival")
        key = pl.struct(*KEY, "icmp_type").rle_id()
        begins = (col("time") > pl.coalesce("end", "time").cum_max().shift().over("key") + QUIET).fill_null(True)
        rows = rows.with_columns(key=key).with_columns(flow=begins.cum_sum())
        ready = col("arrival").max().over("flow") < before
        self._waiting = [rows.filter(~ready).drop("key", "flow")]
        flows = (
            rows.filter(ready)
            .group_by("flow", maintain_order=True)
            .agg(
                col(*KEY, "icmp_type", "was_turned").first(),
                col("time").min(),
                col("end").max(),
                *(col(f"pkts_{side}", f"bytes_{side}").sum() for side in SIDES),
                *(col(f"bits_{side}").bitwise_or() for side in SIDES),
            )
        )
        has_flags = col("bits_toserver") + col("bits_toclient") > 0  # some exporters give none
        return turned(flows, _is_backwards()).with_columns(
            *(flags_from_bits(pl.when(has_flags).then(f"bits_{side}")).alias(f"flags_{side}") for side in SIDES),
            *(col(f"bytes_{side}") + ETHERNET_BYTES * col(f"pkts_{side}") for side in SIDES),
            source=pl.lit("netflow"),
        )


def _in_key_order(halves: pl.DataFrame) -> pl.DataFrame:
    """Both directions get the same key, with the lower end first."""
    is_icmp = col("proto").is_in(["ICMP", "IPv6-ICMP"])
    halves = halves.select(
        "arrival",
        "time",
        "end",
        "src_ip",
        "dest_ip",
        "proto",
        *(pl.when(is_icmp).then(0).otherwise(name).cast(pl.Int32).alias(name) for name in ("src_port", "dest_port")),
        *(col(f"{name}_{side}").cast(pl.Int64).fill_null(0) for name in ("pkts", "bytes", "bits") for side in SIDES),
        icmp_type=pl.when(is_icmp).then("icmp_type").cast(pl.Int32),
    )
    halves = turned(halves, col("icmp_type").is_in(list(ECHO_REPLIES))).with_columns(
        col("icmp_type").replace(ECHO_REPLIES)
    )
    higher = (col("src_ip") > col("dest_ip")) | (
        (col("src_ip") == col("dest_ip")) & (col("src_port") > col("dest_port"))
    )
    return turned(halves.with_columns(was_turned=higher & ~is_icmp), col("was_turned"))


def _is_backwards() -> pl.Expr:
    """Flags first, then ports, then who was first: exporters' clocks are often too coarse to tell."""
    opens = {
        side: (col(f"pkts_{side}") > 0) & (col(f"bits_{side}") & ACK == 0) & (col(f"bits_{side}") != RST)
        for side in SIDES
    }
    by_flags = (col("proto") == "TCP") & (opens["toserver"] != opens["toclient"])
    two_way = (col("pkts_toserver") > 0) & (col("pkts_toclient") > 0)
    by_ports = two_way & (is_service("src_port") != is_service("dest_port"))
    return pl.when(by_flags).then(opens["toclient"]).when(by_ports).then(is_service("src_port")).otherwise("was_turned")
