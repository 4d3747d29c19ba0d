"""The healing loop's measurements, for the terminal and as a page."""

import json
from dataclasses import asdict
from pathlib import Path

import polars as pl
from rich.console import RenderableType

from epitope.files import write_file
from epitope.healing.simulation import ROUNDS, Round
from epitope.outputs.evaluation import COLOURS
from epitope.outputs.html import templates
from epitope.outputs.terminal import plain, table

MEASURES = {
    "caught_first": "The new attack caught in stage 1",
    "load": "Rows that reach later stages",
    "false_alarms": "False alarms of stage 1",
}


def to_json(rounds: list[Round]) -> str:
    return json.dumps(list(map(asdict, rounds)), indent=2)


def _means(rounds: list[Round]) -> dict[str, pl.DataFrame]:
    """Over the families, for each scenario."""
    means = pl.DataFrame(rounds).group_by("scenario", "number", maintain_order=True).agg(pl.col(*MEASURES).mean())
    return {name: own for (name,), own in means.partition_by("scenario", as_dict=True).items()}


def for_terminal(rounds: list[Round]) -> list[RenderableType]:
    parts: list[RenderableType] = []
    for measure, words in MEASURES.items():
        places = 3 if measure == "false_alarms" else 1
        rows = [(name, *(f"{100 * each:.{places}f}" for each in own[measure])) for name, own in _means(rounds).items()]
        parts += [plain(f"{words}, in %", "bold"), table(["Round", *map(str, range(1, ROUNDS + 1))], rows), ""]
    return [*parts, plain(f"Each figure is the mean over: {', '.join(dict.fromkeys(each.family for each in rounds))}.")]


def write_folder(rounds: list[Round], folder: Path) -> None:
    means, charts = _means(rounds), []
    for measure, words in MEASURES.items():
        top = (
            0.002 * (max(max(own[measure]) for own in means.values()) // 0.002 + 1) if measure == "false_alarms" else 1
        )
        curves = [
            (
                name,
                colour,
                " ".join(
                    f"{600 * at / (ROUNDS - 1):.0f},{300 - 300 * y / top:.1f}" for at, y in enumerate(own[measure])
                ),
            )
            for (name, own), colour in zip(means.items(), COLOURS, strict=False)
        ]
        charts.append((words, [f"{25 * top * step:.3g}%" for step in range(4, -1, -1)], curves))
    families = list(dict.fromkeys(each.family for each in rounds))
    page = (
        templates().get_template("healing.html").render(charts=charts, rounds=range(1, ROUNDS + 1), families=families)
    )
    write_file(folder / "evaluation.html", page)
    write_file(folder / "evaluation.json", to_json(rounds))
