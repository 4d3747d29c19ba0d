"""Results go to standard output; progress, warnings and errors to standard error."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from epitope.wording import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def complain(message: str) -> None:
    print(f"epitope: {printable(message)}", file=sys.stderr)


def say(line: str = "") -> None:
    print(printable(line))


def show(*parts: "RenderableType") -> None:
    from rich.console import Console

    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, 120)
    for part in parts:
        console.print(part)


class _Complaints(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


def show_log() -> None:
    log = logging.getLogger("epitope")
    log.setLevel(logging.INFO)
    log.addHandler(_Complaints())


@contextmanager
def step_display() -> Iterator[Callable[[str], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading")
        yield lambda step: bar.update(task, description=f"Training: {printable(step)}")


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = "Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
