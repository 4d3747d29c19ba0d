"""The self-contained HTML report."""

from epitope.outputs.html import flow_rows, templates, timeline
from epitope.outputs.result import ScanResult

MOST_MARKED = 12
MOST_SHOWN = 200
FLOWS_SHOWN = 8


def report(result: ScanResult) -> str:
    shown = result.incidents[:MOST_SHOWN]
    flows = {each.id: flow_rows(result.samples[each.id], FLOWS_SHOWN) for each in shown if each.id in result.samples}
    packets = result.timeline if result.timeline.is_empty() else result.timeline.select("bucket", count="packets")
    chart = timeline(packets, shown[:MOST_MARKED])
    return templates().get_template("report.html").render(result=result, shown=shown, flows=flows, timeline=chart)
