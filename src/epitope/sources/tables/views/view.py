"""What a feature view is made of, and the arithmetic that views share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from epitope.flows.schema import FLOW_SCHEMA

col = pl.col
Columns = dict[str, pl.Expr]
IS_LAND = ((col("src_ip") == col("dest_ip")) & col("src_port").eq_missing(col("dest_port"))).cast(pl.Int32)


@dataclass(frozen=True)
class View:
    names: Sequence[str]
    of_each: Callable[[], Columns]  # from a flow alone; may add columns for `across`
    across: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # adds the columns that count other flows
    beyond_packets: Sequence[str] = ()

    @property
    def schema(self) -> pl.Schema:
        return next(self.rows([FLOW_SCHEMA.to_frame()])).schema

    def rows(self, batches: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """A row for each flow, in order. A view that looks across flows holds its rows until the last has come."""
        own = self.of_each()
        frames: Iterable[pl.DataFrame] = (flows.lazy().select(**own).collect() for flows in batches)
        unknown = dict.fromkeys(self.beyond_packets, pl.lit(None, pl.Float64))
        if self.across:
            frames = [self.across(pl.concat(held))] if (held := list(frames)) else []
        return (rows.with_columns(**unknown).select(self.names) for rows in frames)


def count(name: str) -> pl.Expr:
    """Wide and signed, so that sums and differences are safe."""
    return col(name).cast(pl.Int64)


def real(name: str) -> pl.Expr:
    return col(name).cast(pl.Float64)


def zero_unless(condition: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Published sets write 0 for what does not apply. What a log does not tell stays null."""
    return pl.when(~condition).then(0).otherwise(value)


def ratio(amount: pl.Expr, over: pl.Expr) -> pl.Expr:
    return pl.when(over == 0).then(0.0).otherwise(amount / over)


def first_that_holds(cases: Iterable[tuple[pl.Expr, str]]) -> pl.Expr:
    return pl.coalesce(pl.when(condition).then(pl.lit(name)) for condition, name in cases)


def looked_up(key: pl.Expr, names: Mapping[int, str] | Mapping[str, str]) -> pl.Expr:
    return key.replace_strict(dict(names.items()), default=None, return_dtype=pl.String)


def by_number(pairs: str) -> dict[int, str]:
    """From text such as `21:ftp 22:ssh`."""
    return {int(number): name for number, name in (pair.split(":") for pair in pairs.split())}
