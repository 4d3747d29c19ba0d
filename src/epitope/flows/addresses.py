"""Addresses and networks in text as 128-bit numbers, with IPv4 mapped into IPv6."""

import ipaddress

import polars as pl

from epitope.kernels.text import IPV4_PREFIX

col = pl.col
SPAN = {"first": pl.UInt128, "last": pl.UInt128}


def _ipv6_span(text: str) -> tuple[int, int] | tuple[None, None]:
    try:
        network = ipaddress.IPv6Network(text, strict=False)
    except ValueError:
        return None, None
    return int(network.network_address), int(network.network_address) + network.num_addresses - 1


def network_spans(texts: pl.Series) -> pl.DataFrame:
    """The `first` and `last` address of each, or nulls for what is neither an address nor a network."""
    parts = texts.str.splitn("/", 2).struct.rename_fields(["address", "bits"]).struct.unnest().lazy()
    octets = col("address").str.splitn(".", 4).struct.unnest()
    number = sum(col(f"field_{at}").cast(pl.UInt8, strict=False).cast(pl.Int64) * (1 << 24 - 8 * at) for at in range(4))
    bits = col("bits").fill_null("32").cast(pl.Int64, strict=False)
    size = pl.when(bits.is_between(0, 32)).then(pl.lit(2, pl.Int64) ** (32 - bits.clip(0, 32)))
    spans = (
        parts.with_columns(octets, size=size)
        .with_columns(first=number // col("size") * col("size") + IPV4_PREFIX)
        .select("first", last=col("first") + col("size") - 1)
        .cast(pl.UInt128)
        .collect()
    )
    rows = texts.str.contains(r"^[0-9a-fA-F]*:[0-9a-fA-F:./]+$").arg_true()
    if not len(rows):
        return spans
    others = pl.DataFrame(list(map(_ipv6_span, texts.gather(rows))), SPAN, orient="row")
    return pl.DataFrame([spans[name].scatter(rows, others[name]) for name in SPAN])
