"""What the report and the console share: their templates' environment, bar charts and tables of flows."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import jinja2
import polars as pl

from epitope import wording
from epitope.incidents.model import Incident

col = pl.col
BARS = 120
DETAILS = ("dns_name", "sni", "http_host", "http_uri", "http_user_agent", "ssh_client")


def _visible(value: object) -> object:
    """Foreign text must not reorder or hide its neighbours with control characters."""
    return wording.printable(value) if type(value) is str else value


def _figure(value: object) -> object:
    return f"{value:,}" if type(value) in (int, float) else value


def templates(*packages: str) -> jinja2.Environment:
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(each) for each in (*packages, "epitope.outputs")])
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "volume": wording.volume,
        "counted": wording.counted,
        "moment": wording.moment,
        "duration": wording.duration,
        "number": _figure,
        "words": lambda name: name.replace("_", " "),
    }
    return environment


def flow_rows(flows: pl.DataFrame, most: int) -> list[dict[str, Any]]:
    said = pl.concat_str(DETAILS, separator=" ", ignore_nulls=True).replace("", None)
    return flows.head(most).with_columns(detail=pl.coalesce(said, col("flags_toserver").cast(pl.String))).to_dicts()


def timeline(counts: pl.DataFrame, marked: Sequence[Incident] = ()) -> dict[str, Any] | None:
    """From a `count` for each second (`bucket`). Positions are percentages of the width and height."""
    if counts.is_empty():
        return None
    first, last = counts.select(col("bucket").min(), last=col("bucket").max() + 1).row(0)
    step = -(-(last - first) // BARS)
    bars = counts.group_by(bar=(col("bucket") - first) // step).agg(col("count").sum()).sort("bar")
    places, peak = bars["bar"][-1] + 1, max(1, *bars["count"])

    def across(time: datetime) -> float:
        return min(max((time.timestamp() - first) / (places * step), 0), 1) * 100

    return {
        "bars": [
            {"x": 100 * bar / places, "height": max(100 * count / peak, 1), "count": count}
            for bar, count in bars.rows()
        ],
        "width": 100 / places,
        "peak": peak,
        "step": wording.duration(step),
        "start": datetime.fromtimestamp(first, UTC),
        "end": datetime.fromtimestamp(first + places * step, UTC),
        "marks": [(each, across(each.first_seen), across(each.last_seen)) for each in marked],
    }
