"""Flows as rows for learning."""

import polars as pl

from epitope.flows.features import FEATURES, SERVICE, feature
from epitope.flows.schema import FILE_SCHEMA
from epitope.sources.tables.views import cic, kdd, unsw

col = pl.col
VIEWS = {"cic": cic.VIEW, "kdd": kdd.VIEW, "unsw": unsw.VIEW}
ENDS = ("start", "src_ip", "src_port", "dest_ip")
NOT_TRAITS = ("flow_id", "source", "vlan", "ending", "continued", *ENDS)
TRAITS = list(
    dict.fromkeys(
        [name for name, dtype in FILE_SCHEMA.items() if dtype.is_numeric() or dtype == pl.Enum]
        + [name for name, each in FEATURES.items() if each.is_quantity]
    )
)


def context() -> dict[str, pl.Expr]:
    transport, service = col("proto").cast(pl.String), pl.coalesce(col("app_proto").cast(pl.String), SERVICE)
    return {
        "_host": col("src_ip"),
        "_time": col("start"),
        "_transport": transport.str.to_lowercase(),
        "_service": service.str.to_lowercase(),
    }


def native_rows(flows: pl.DataFrame) -> pl.DataFrame:
    traits = flows.select(*ENDS, *(feature(name) for name in TRAITS if name not in NOT_TRAITS), **context())
    return traits.with_columns(col(pl.Enum).cast(pl.String))


def rows_for(flows: pl.DataFrame, layout: str) -> pl.DataFrame:
    """A row for each flow, in order, for a model that was trained on a layout."""
    if layout not in VIEWS:
        return native_rows(flows)
    [rows] = VIEWS[layout].rows([flows])
    return rows.drop(VIEWS[layout].beyond_packets).hstack(flows.select(**context()))


def looks_across_flows(layout: str) -> bool:
    """Whether a flow's row depends on other flows."""
    return layout in VIEWS and VIEWS[layout].across is not None
