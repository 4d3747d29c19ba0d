"""An evaluation for the terminal, and as a page with ROC curves and confusion matrices."""

import json
import math
from collections.abc import Callable
from pathlib import Path

from rich.console import RenderableType

from epitope.designs.evaluation import Evaluation, Result
from epitope.files import write_file
from epitope.outputs.html import templates
from epitope.outputs.terminal import plain, table
from epitope.wording import printable

COLOURS = ("#3b6fe0", "#e0762b", "#2a9d6f", "#c8439b", "#8a63d2", "#b59a1c", "#2aa7c4", "#d6453d")
DECADES = 4


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2f}"


def _figure(value: float | None, places: int = 3) -> str:
    return "-" if value is None else f"{value:.{places}f}"


COLUMNS: dict[str, Callable[[Result], str]] = {
    "Accuracy %": lambda result: _percent(result.figures.accuracy),
    "Precision %": lambda result: _percent(result.figures.precision),
    "Recall %": lambda result: _percent(result.figures.recall),
    "False alarms %": lambda result: _percent(result.figures.false_alarm_rate),
    "F1": lambda result: _figure(result.figures.f1),
    "MCC": lambda result: _figure(result.figures.mcc),
    "ROC AUC": lambda result: _figure(result.figures.roc_auc),
    "PR AUC": lambda result: _figure(result.figures.pr_auc),
    "Caught at 0.1%": lambda result: _percent(result.figures.detection_at["0.1%"]),
    "Caught at 1%": lambda result: _percent(result.figures.detection_at["1%"]),
    "Train s": lambda result: _figure(result.train_seconds, 1),
    "Score s": lambda result: _figure(result.score_seconds, 2),
}


def _heading(evaluation: Evaluation) -> str:
    rows = evaluation.results[0].figures.rows
    return f"{rows:,} test rows, by {evaluation.method}, with {100 * evaluation.false_alarms:g}% false alarms asked for"


def _tables(evaluation: Evaluation, columns: list[str]) -> list[list[str]]:
    return [["", *columns], *([each.name, *(COLUMNS[name](each) for name in columns)] for each in evaluation.results)]


def _recalls(designs: list[Result]) -> list[list[str]]:
    families = designs[0].figures.family_recall
    rows = ([family, *(_percent(each.figures.family_recall[family]) for each in designs)] for family in families)
    return [["Recall %", *(each.name for each in designs)], *rows]


def for_terminal(evaluation: Evaluation) -> list[RenderableType]:
    designs, names = [each for each in evaluation.results if each.is_design], list(COLUMNS)
    grids = [*(_tables(evaluation, names[at : at + 4]) for at in range(0, len(names), 4)), _recalls(designs)]
    tables: list[RenderableType] = []
    for headings, *rows in grids:
        grid = table(list(map(printable, headings)), rows)
        for column in grid.columns[1:]:
            column.justify, column.min_width = "right", len("100.00")
        grid.columns[0].no_wrap = False
        tables += [grid, ""]
    return [plain(_heading(evaluation), "bold"), "", *tables, *map(plain, evaluation.notes)]


def write_folder(evaluation: Evaluation, folder: Path) -> None:
    designs = [each for each in evaluation.results if each.is_design]
    curves = [
        (
            each.name,
            COLOURS[number % len(COLOURS)],
            " ".join(f"{600 + 600 * math.log10(x) / DECADES:.1f},{300 - 300 * y:.1f}" for x, y in each.figures.roc),
        )
        for number, each in enumerate(designs)
    ]
    grids = {"Figures": _tables(evaluation, list(COLUMNS)), "Families": _recalls(designs)}
    page = templates().get_template("evaluation.html")
    parts = {"heading": _heading(evaluation), "notes": evaluation.notes, "designs": designs}
    write_file(folder / "evaluation.html", page.render(grids=grids, curves=curves, **parts))
    write_file(folder / "evaluation.json", json.dumps(evaluation.to_json(), indent=2))
