"""Addresses and other text that kernels write, as Polars columns."""

import numpy as np
import polars as pl

from epitope.kernels.jit import Bytes, Records, entry_kernel
from epitope.kernels.octets import LF
from epitope.kernels.text import put, put_address, put_hex, put_mac

LONGEST_ADDRESS = 40
FEW_BYTES = 50_000  # which Python splits before Polars' reader has started


@entry_kernel
def _write_addresses(addresses: Records, out: Bytes) -> int:
    at = 0
    for row in range(len(addresses)):
        at = put(out, put_address(out, at, addresses[row, 0], addresses[row, 1]), LF)
    return at


@entry_kernel
def _write_macs(macs: Records, out: Bytes) -> int:
    at = 0
    for mac in macs:
        at = put(out, put_mac(out, at, mac) if mac else at, LF)
    return at


@entry_kernel
def _write_hex(rows: Records, lengths: Records, out: Bytes) -> int:
    at = 0
    for row in range(len(rows)):
        for index in range(lengths[row]):
            at = put_hex(out, at, rows[row, index] & 0xFF, 2)
        at = put(out, at, LF)
    return at


def lines(text: Bytes) -> pl.Series:
    if len(text) < FEW_BYTES:
        return pl.Series(text.tobytes().decode().split("\n")[:-1], dtype=pl.String)
    # The blank first line keeps Polars from taking text out of traffic for a compressed file's magic number.
    return pl.read_lines(b"".join((b"\n", text.data))).to_series()[1:]


def null_if_empty(column: pl.Expr) -> pl.Expr:
    return pl.when(column != "").then(column)


def address_column(addresses: Records) -> pl.Series:
    out = np.empty(len(addresses) * LONGEST_ADDRESS, np.uint8)
    return lines(out[: _write_addresses(np.ascontiguousarray(addresses), out)])


def hex_column(rows: Records, lengths: Records) -> pl.Series:
    out = np.empty(2 * rows.size + len(rows), np.uint8)
    return lines(out[: _write_hex(np.ascontiguousarray(rows), np.ascontiguousarray(lengths), out)])


def mac_column(macs: Records) -> pl.Series:
    """Empty where the link has no addresses."""
    out = np.empty(len(macs) * LONGEST_ADDRESS, np.uint8)
    return lines(out[: _write_macs(np.ascontiguousarray(macs), out)])
