"""Logs' text as values in our schema. Whatever cannot be read becomes null."""

import ipaddress
from collections.abc import Callable
from functools import partial

import polars as pl

from epitope.capture.framing import LATEST_SECOND
from epitope.errors import EpitopeError
from epitope.flows.schema import APP, FLAG_LETTERS, FLAGS, PROTO, TIME

col = pl.col
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
IPV4 = rf"^({_OCTET}\.){{3}}{_OCTET}$"
PROTOCOLS = {name.lower(): name for name in PROTO.categories} | {
    str(number): name for number, name in enumerate(PROTO.categories)
}
PROTOCOLS |= {
    "icmp6": "IPv6-ICMP",
    "icmpv6": "IPv6-ICMP",
    "rtp": "UDP",
    "rtcp": "UDP",
    "udt": "UDP",
    "unknown_transport": "255",
}
APPS = {name: name for name in APP.categories[1:]} | {"ssl": "tls", "bittorrent-dht": "bittorrent"}


def by_value(name: str, convert: Callable[[pl.Expr], pl.Expr], dtype: pl.DataType) -> pl.Expr:
    """For text with few different values: each is converted once."""

    def converted(texts: pl.Series) -> pl.Series:
        distinct = texts.drop_nulls().unique()
        results = distinct.to_frame("text").select(convert(col("text"))).to_series()
        return results.gather(texts.cast(pl.Enum(distinct)).to_physical())

    return col(name).map_batches(converted, dtype, is_elementwise=True)


def _read_all(numbers: pl.Series, texts: pl.Series) -> bool:
    unread = numbers.null_count() - texts.null_count()
    return not unread or unread == (texts == "-").sum()


def _within(numbers: pl.Series, most: float) -> pl.Series:
    outside = ~numbers.is_between(0, most)
    return numbers.set(outside.fill_null(True), None) if outside.any() else numbers


def decimal(name: str) -> pl.Expr:
    """With a point or a comma."""

    def convert(texts: pl.Series) -> pl.Series:
        numbers = texts.cast(pl.Float64, strict=False)
        if not _read_all(numbers, texts):
            numbers = texts.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        return _within(numbers, 1e18)

    return col(name).map_batches(convert, pl.Float64, is_elementwise=True)


def whole(text: str | pl.Expr, most: int = 1 << 50) -> pl.Expr:
    """Also with thousands separators, or a spreadsheet's `.0`."""

    def convert(texts: pl.Series) -> pl.Series:
        numbers = texts.cast(pl.Int64, strict=False)
        if not _read_all(numbers, texts):
            cleaned = texts.str.replace(r"[.,]0{1,2}$", "")
            grouped = cleaned.str.contains(r"^\d{1,3}([.,' \u00a0\u202f]\d{3})+$")
            numbers = cleaned.str.replace_all(r"\D", "").zip_with(grouped, cleaned).cast(pl.Int64, strict=False)
        return _within(numbers, most)

    return (col(text) if isinstance(text, str) else text).map_batches(convert, pl.Int64, is_elementwise=True)


def port(text: str | pl.Expr) -> pl.Expr:
    return whole(text, 0xFFFF).cast(pl.Int32)


def _canonical(text: str) -> str | None:
    try:
        return str(ipaddress.IPv6Address(text))
    except ValueError:
        return None


def address(text: str | pl.Expr) -> pl.Expr:
    def convert(texts: pl.Series) -> pl.Series:
        distinct = texts.drop_nulls().unique()
        others = distinct.filter(~distinct.str.contains(IPV4))
        return (
            texts.replace(others, pl.Series([_canonical(each) for each in others], dtype=pl.String))
            if len(others)
            else texts
        )

    return (col(text) if isinstance(text, str) else text).map_batches(convert, pl.String, is_elementwise=True)


def _times(texts: pl.Series, may_be_uptime: bool) -> pl.Series:
    seconds = texts.to_frame("text").select(decimal("text")).to_series()
    if not may_be_uptime and (serial := seconds.is_between(20_000, 80_000)).any():
        raise EpitopeError(
            f"the time {texts.filter(serial)[0]} looks like a spreadsheet's day number; save it as a date"
        )
    seconds = seconds.zip_with(seconds < 1e11, seconds / 1000)  # JSON logs may count milliseconds
    times = (seconds.set(seconds > LATEST_SECOND, None) * 1e6).round().cast(pl.Int64).cast(TIME)
    if times.null_count() == texts.null_count():
        return times
    if (unclear := texts.str.contains(r"^\d\d?[/.-]\d\d?[/.-]\d{2,4}\b")).any():
        raise EpitopeError(
            f"the date {texts.filter(unclear)[0]} could be day or month first; save dates with the year first"
        )
    spelled = texts.str.replace(r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3").str.replace("T", " ", literal=True)
    spelled = spelled.str.replace(",", ".", literal=True).str.replace(r"(Z| UTC)$", "")
    for layout in ("%Y-%m-%d %H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f", "%d %b %Y %H:%M:%S%.f"):
        if times.null_count() > texts.null_count():
            times = times.fill_null(spelled.str.to_datetime(layout, time_unit="us", time_zone="UTC", strict=False))
    return times


def time(text: str | pl.Expr, may_be_uptime: bool = False) -> pl.Expr:
    """Seconds since 1970, or a date with the year first. One with no zone is taken as UTC."""
    return (col(text) if isinstance(text, str) else text).map_batches(
        partial(_times, may_be_uptime=may_be_uptime), TIME, is_elementwise=True
    )


def after(start: pl.Expr, seconds: pl.Expr) -> pl.Expr:
    return start + pl.duration(microseconds=(seconds.clip(0, 1e9) * 1e6).round().cast(pl.Int64))


def proto(name: str) -> pl.Expr:
    return by_value(
        name, lambda text: text.str.to_lowercase().replace_strict(PROTOCOLS, default=None, return_dtype=PROTO), PROTO
    )


def app(text: pl.Expr) -> pl.Expr:
    return text.replace_strict(APPS, default=None, return_dtype=APP)


def flags_from_bits(bits: pl.Expr) -> pl.Expr:
    return (bits & 63).replace_strict(dict(enumerate(FLAGS.categories)), default=None, return_dtype=FLAGS)


def flag_bits(text: pl.Expr, patterns: tuple[str, ...] = tuple(FLAG_LETTERS)) -> pl.Expr:
    """From text in which each flag, in the order of their bits, shows as a pattern."""
    bits = pl.sum_horizontal(text.str.contains(pattern) * (1 << bit) for bit, pattern in enumerate(patterns))
    return pl.when(text.is_not_null()).then(bits)
