"""A delimited table of unknown columns: finding its separator and header, and reading its cells as text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from epitope.sources.inputs import Stream
from epitope.sources.logs.text import SEPARATORS, blocks_after, cells
from epitope.sources.tables.layouts import headerless_names
from epitope.sources.tables.names import tidy

col = pl.col
NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*(e[+-]?\d+)?", re.IGNORECASE)
LINES_TO_TELL = 200


@dataclass(frozen=True)
class Delimited:
    separator: str
    names: Sequence[str]
    header: Sequence[str]  # as written; empty if there is none
    skip: int  # lines before the first row
    decimal_comma: bool

    def rows(self, stream: Stream, size: int, wanted: Collection[str] | None = None) -> Iterator[pl.DataFrame]:
        """With `_line`, and without blank rows and repeated headers."""
        places = [place for place, name in enumerate(self.names) if wanted is None or name in wanted]
        titled = [(place, self.header[place]) for place in places if self.header and self.header[place]][:3]
        for line, block in blocks_after(stream, size, self.skip):
            rows = cells(line, block, self.separator, places).filter(
                pl.any_horizontal(pl.exclude("line").is_not_null())
            )
            if titled:
                again = (col(str(place)).str.strip_chars_start("\ufeff").eq_missing(name) for place, name in titled)
                rows = rows.filter(~pl.all_horizontal(again))
            yield rows.select(*(col(str(place)).alias(self.names[place]) for place in places), _line="line")


def _split(lines: Sequence[str], separator: str) -> list[list[str]]:
    return [[cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])] for line in lines]


def _usual_width(rows: list[list[str]]) -> tuple[float, int]:
    """The share of rows that have the commonest width, and that width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return round(count / max(sum(map(any, rows)), 1), 1), width


def find_table(lines: Sequence[str]) -> Delimited | None:
    lines = [line.rstrip() if not line.strip() else line.rstrip("\r") for line in lines[:-1] or lines][:LINES_TO_TELL]
    if any("\0" in line or "\r" in line or len(line) > csv.field_size_limit() for line in lines):
        return None
    # Where commas tie with another separator, they are decimal commas.
    separator = max(SEPARATORS, key=lambda each: (_usual_width(_split(lines, each))[0], each != ","))
    rows = _split(lines, separator)
    share, width = _usual_width(rows)
    start = next((at for at, row in enumerate(rows) if len(row) == width and 2 * sum(map(bool, row)) > width), None)
    if start is None or share < 0.3:
        return None
    first, body = rows[start], [cell for row in rows[start:] for cell in row if NUMBER.fullmatch(cell)]
    commas = sum(bool(re.search(r",(\d{1,2}|\d{4,})$|^-?0,|\..*,|,\d+[eE]", cell)) for cell in body)
    points = sum(bool(re.search(r"^[^.]*\.(\d{1,2}|\d{4,})$|^-?0\.[^.]*$|,.*\.", cell)) for cell in body)
    decimal_comma = commas > points or (separator == ";" and not points and any("," in cell for cell in body))
    is_data = any(NUMBER.fullmatch(cell) for cell in first)
    is_published = is_data and headerless_names(first)[0] != "column_1"
    if width > 2 and not is_published and not any(row[-1] for row in rows[start:] if len(row) == width):
        first, width = first[:-1], width - 1  # every line ends in a separator
    counts_columns = first[:3] == ["0", "1", "2"] and first[:-1] == list(map(str, range(width - 1)))
    if is_data and not counts_columns:
        return Delimited(separator, headerless_names(first), (), start, decimal_comma)
    return Delimited(separator, tidy(first), first, start + 1, decimal_comma)
