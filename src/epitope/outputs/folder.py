"""The four files that `scan --out` writes."""

import json
from collections.abc import Iterable
from pathlib import Path

from epitope.files import write_file
from epitope.outputs.eve import eve_alert
from epitope.outputs.report import report
from epitope.outputs.result import ScanResult


def _json_lines(records: Iterable[object]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def write_folder(result: ScanResult, folder: Path) -> None:
    write_file(folder / "incidents.jsonl", _json_lines(incident.to_json() for incident in result.incidents))
    write_file(folder / "eve.json", _json_lines(map(eve_alert, result.incidents)))
    write_file(folder / "report.html", report(result))
    write_file(folder / "summary.json", json.dumps(result.summary, indent=2) + "\n")
