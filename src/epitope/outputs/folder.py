"""The four files that `scan --out` writes."""

import json
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from epitope.files import replacing, write_file
from epitope.outputs.eve import eve_alert, eve_matches
from epitope.outputs.report import report
from epitope.outputs.result import ScanResult


def _json_lines(records: Iterable[object]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def write_folder(result: ScanResult, folder: Path, matches: Iterable[pl.DataFrame] = ()) -> None:
    write_file(folder / "incidents.jsonl", _json_lines(incident.to_json() for incident in result.incidents))
    with replacing(folder / "eve.json") as file:
        for frame in matches:
            file.write(_json_lines(eve_matches(frame)).encode())
        others = (incident for incident in result.incidents if "sids" not in incident.evidence)
        file.write(_json_lines(map(eve_alert, others)).encode())
    write_file(folder / "report.html", report(result))
    write_file(folder / "summary.json", json.dumps(result.summary, indent=2) + "\n")
