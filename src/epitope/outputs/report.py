"""The self-contained HTML report."""

from datetime import UTC, datetime
from typing import Any

import jinja2
import polars as pl

from epitope import wording
from epitope.outputs.result import ScanResult

col = pl.col
BARS = 120
MOST_MARKED = 12
MOST_SHOWN = 200
FLOWS_SHOWN = 8
DETAILS = ("dns_name", "sni", "http_uri", "ssh_client", "flags_toserver")


def _timeline(result: ScanResult) -> dict[str, Any] | None:
    """Positions are percentages of the width and height."""
    if result.timeline.is_empty():
        return None
    first, last = result.timeline.select(col("bucket").min(), last=col("bucket").max() + 1).row(0)
    step = -(-(last - first) // BARS)
    bars = result.timeline.group_by(bar=(col("bucket") - first) // step).agg(col("packets").sum()).sort("bar")
    count, peak = bars["bar"][-1] + 1, max(1, *bars["packets"])

    def across(time: datetime) -> float:
        return min(max((time.timestamp() - first) / (count * step), 0), 1) * 100

    return {
        "bars": [
            {"x": 100 * bar / count, "height": max(100 * packets / peak, 1), "packets": packets}
            for bar, packets in bars.rows()
        ],
        "width": 100 / count,
        "peak": peak,
        "step": wording.duration(step),
        "start": datetime.fromtimestamp(first, UTC),
        "end": datetime.fromtimestamp(first + count * step, UTC),
        "marks": [(each, across(each.first_seen), across(each.last_seen)) for each in result.incidents[:MOST_MARKED]],
    }


def report(result: ScanResult) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("epitope.outputs"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "volume": wording.volume,
        "counted": wording.counted,
        "moment": wording.moment,
        "number": "{:,}".format,
    }
    detail = pl.coalesce(col(name).cast(pl.String) for name in DETAILS)
    shown = result.incidents[:MOST_SHOWN]
    flows = {
        each.id: result.samples[each.id].head(FLOWS_SHOWN).with_columns(detail=detail).to_dicts()
        for each in shown
        if each.id in result.samples
    }
    return templates.get_template("report.html").render(
        result=result, shown=shown, flows=flows, timeline=_timeline(result)
    )
