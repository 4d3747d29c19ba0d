"""Delimited text and JSON lines as frames of strings, a block at a time, each row with its line number."""

import csv
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from epitope.errors import EpitopeError
from epitope.sources.inputs import Stream

col = pl.col
LONGEST_LINE = 16 << 20
MOST_TITLE_LINES = 30
BARE_RETURNS = "its lines end in a bare carriage return; save it with LF or CRLF"
SEPARATORS = "\t,;|"
_PUNCTUATION = bytes(byte for byte in range(128) if not chr(byte).isalnum())


def head_lines(head: bytes) -> list[str]:
    return head.decode("utf-8-sig", errors="replace").split("\n")


def blocks(stream: Stream, size: int) -> Iterator[tuple[int, bytes]]:
    """Whole lines, with the number of the first."""
    line, rest = 1, b""
    while data := stream.read(size):
        data = data.removeprefix(b"\xef\xbb\xbf") if line == 1 else data
        end = data.rfind(b"\n") + 1
        block, rest = (rest + memoryview(data)[:end], data[end:]) if end else (b"", rest + data)
        if len(rest) > LONGEST_LINE:
            raise EpitopeError(f"line {line:,} is over {LONGEST_LINE >> 20} MB long")
        if block:
            yield line, block
            line += block.count(b"\n")
    if line == 1 and b"\r" in rest.strip():
        raise EpitopeError(BARE_RETURNS)
    if rest:
        yield line, rest + b"\n"


def blocks_after(stream: Stream, size: int, skip: int) -> Iterator[tuple[int, bytes]]:
    for line, block in blocks(stream, size):
        if line <= skip:
            *titles, block = block.split(b"\n", skip - line + 1)
            line += len(titles)
        yield line, block


def cells(line: int, block: bytes, separator: str, places: Sequence[int], quoted: bool = True) -> pl.DataFrame:
    """`line`, and the text at each of some places, in a column named by its number."""
    text = separator.join(map(str, range(places[-1] + 1))).encode() + b"\n" + block
    options: dict[str, Any] = {"separator": separator, "truncate_ragged_lines": True, "encoding": "utf8-lossy"}
    options |= {"infer_schema": False, "columns": list(places), "row_index_name": "line", "row_index_offset": line}
    try:
        rows = pl.read_csv(text, quote_char='"' if quoted else None, **options)
    except pl.exceptions.ComputeError:  # a stray quote, which must spoil only its own row
        rows = pl.read_csv(text.replace(b'"', b""), quote_char=None, **options)
    is_loose = b" " in block or (b'"' in block and b'""' in block)  # one byte is found far faster than two
    return rows.with_columns(pl.exclude("line").str.strip_chars().replace("", None)) if is_loose else rows


def lines_of(line: int, block: bytes) -> pl.DataFrame:
    """`line` and `text`, without blank lines."""
    rows = pl.read_lines(
        b"\n" + block.decode(errors="replace").encode(), name="text", row_index_name="line", row_index_offset=line - 1
    )
    return rows.with_columns(col("text").str.strip_chars()).filter(col("text") != "")


def json_rows(stream: Stream, size: int, schema: Mapping[str, Any]) -> Iterator[pl.DataFrame]:
    for line, block in blocks(stream, size):
        yield decoded(lines_of(line, block), schema)


def decoded(lines: pl.DataFrame, schema: Mapping[str, Any]) -> pl.DataFrame:
    """A line that is no JSON object gives a row of nulls."""

    def read(texts: pl.Series) -> pl.DataFrame:
        return pl.read_ndjson(texts.str.join("\n").item().encode(), schema=schema, ignore_errors=True)

    objects = col("text").str.starts_with("{") & col("text").str.ends_with("}")
    for valid in (objects, objects & col("text").str.json_path_match("$").is_not_null()):  # the second is slow
        try:
            texts = lines.select(pl.when(valid).then("text").otherwise(pl.lit("{}"))).to_series()
            rows = read(texts) if len(texts) else pl.DataFrame(schema=schema)
            return rows.with_columns(lines["line"])
        except (pl.exceptions.ComputeError, pl.exceptions.ShapeError):
            continue
    return lines.select("line").match_to_schema({"line": pl.UInt32, **schema}, missing_columns="insert")


def plain_name(name: str) -> str:
    return name.lower().encode("ascii", "ignore").translate(None, _PUNCTUATION).decode()


@dataclass(frozen=True)
class Header:
    line: int
    separator: str
    names: Sequence[str]  # plain

    def has(self, *names: str) -> bool:
        return set(map(plain_name, names)) <= set(self.names)

    def among(self, *names: str) -> list[str]:
        return [name for name in names if self.has(name)]

    def table(self, line: int, block: bytes, wanted: Collection[str], quoted: bool = True) -> pl.DataFrame:
        """The wanted columns, null where absent. Blank rows, comments and repeated headers are dropped."""
        places = {name: self.names.index(plain_name(name)) for name in wanted if self.has(name)}
        rows = cells(line, block, self.separator, sorted({0, *places.values()}), quoted)
        first = col("0").fill_null("").str.strip_chars_start("\ufeff")
        is_note = first.str.starts_with("#") | first.str.contains(
            f"(?i)^\\W*{'[^a-z0-9]*'.join(self.names[0] or '$.')}\\W*$"
        )
        rows = rows.filter(~is_note, pl.any_horizontal(pl.exclude("line").is_not_null()))
        return rows.select(
            "line",
            *((col(str(places[name])) if name in places else pl.lit(None, pl.String)).alias(name) for name in wanted),
        )

    def rows(self, stream: Stream, size: int, wanted: Collection[str]) -> Iterator[pl.DataFrame]:
        return (self.table(line, block, wanted) for line, block in blocks_after(stream, size, self.line))


def find_header(lines: Sequence[str], *required: str) -> Header | None:
    for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
        for separator in SEPARATORS if plain_name(required[-1]) in plain_name(line) else ():
            if separator in line and "\r" not in line.removesuffix("\r"):
                header = Header(
                    number, separator, [plain_name(name) for name in next(csv.reader([line], delimiter=separator))]
                )
                if header.has(*required):
                    return header
    return None
