"""All of a command's inputs as rows for learning: tables as they are, and traffic as its flows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import polars as pl

from epitope.errors import EpitopeError
from epitope.settings import FlowSettings
from epitope.sources import captures
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener, Paths, Progress, expand, protect
from epitope.sources.logs import flow_files
from epitope.sources.logs.format import Format
from epitope.sources.logs.formats import log_format
from epitope.sources.logs.reading import good_rows
from epitope.sources.logs.records import as_flows
from epitope.sources.logs.text import head_lines
from epitope.sources.source import Source
from epitope.sources.tables import layouts
from epitope.sources.tables.delimited import Delimited, find_table
from epitope.sources.tables.flow_rows import native_rows
from epitope.sources.tables.labels import label_column, labels_in, log_labels
from epitope.sources.tables.layouts import NATIVE, Layout, first_of, layout_of
from epitope.sources.tables.names import bare, tidy
from epitope.sources.tables.numbers import holds_numbers, numbers
from epitope.wording import counted, listed

col = pl.col
BLOCK_BYTES = 16 << 20
MOST_COLUMNS = 5000
TRANSPORT_NAMES = {"6": "tcp", "17": "udp", "1": "icmp", "tcp_ip": "tcp", "udp_ip": "udp", "icmp_ip": "icmp"}


@dataclass(frozen=True)
class Reading:
    """What the reader of some rows wants of them."""

    labelled: bool = False  # gives `_label`
    label: str | None = None  # the label's column, if a person named it
    with_context: bool = False  # gives `_host`, `_time`, `_transport` and `_service`, where the table has them
    numeric: Mapping[str, bool] = field(default_factory=dict)  # by name; other columns are judged by their cells


class Rows:
    def __init__(self, paths: Paths, progress: Progress | None = None) -> None:
        self.account = Account()
        self._opener = Opener(self.account.warn, progress)
        self._tables: dict[Input, Delimited | None] = {}  # None for Parquet
        self._traffic: dict[Input, Format | None] = {}  # None for a capture
        refusals = []
        for source in expand(paths):
            try:
                self._recognise(source, self._opener.head(source))
            except EpitopeError as error:
                if not source.in_folder:
                    raise
                refusals.append(error)
        self.inputs = [*self._tables, *self._traffic]
        if not self.inputs:
            raise refusals[0]
        for refusal in refusals:
            self.account.warn(f"{refusal}; left out")
        if self._tables and self._traffic:
            raise EpitopeError(f"{self.inputs[0]} is a table and {self.inputs[-1]} is traffic; give one kind at a time")
        self._opener.expect(self.inputs)
        self.layout: Layout | None = NATIVE if self._traffic else None  # a table's is known once it is read
        self.label_columns: set[str] = set()

    def __str__(self) -> str:
        return listed(self.inputs)

    @property
    def is_traffic(self) -> bool:
        return bool(self._traffic)

    def protect(self, out: object) -> None:
        protect(out, self.inputs)

    def _recognise(self, source: Input, head: bytes) -> None:
        if captures.is_capture(head):
            self._traffic[source] = None
        elif head.startswith(flow_files.PARQUET_MAGIC) and not set(flow_files.MARKS) <= set(
            flow_files.parquet_names(source)
        ):
            self._tables[source] = None
        elif format := log_format(source, head):
            self._traffic[source] = format
        elif (table := find_table(head_lines(head))) is None:
            raise EpitopeError(f"{source}: not a capture, a flow log, or a table in Parquet or in UTF-8 text")
        elif len(table.names) > MOST_COLUMNS:
            raise EpitopeError(f"{source}: it has over {MOST_COLUMNS:,} columns")
        else:
            self._tables[source] = table

    def as_traffic(self, netflow: bool = False) -> Source:
        return Source([source.path for source in self._traffic], netflow=netflow, opener=self._opener)

    def frames(self, reading: Reading) -> Iterator[pl.DataFrame]:
        if self._traffic and not reading.labelled:
            batches = self.as_traffic().batches(FlowSettings(), flows_only=True)
            yield from (native_rows(batch.flows) for batch in batches if len(batch.flows))
            return
        numeric = {bare(name): is_numeric for name, is_numeric in reading.numeric.items()}
        for source in self.inputs:
            if source in self._traffic:
                yield from self._labelled_flows(source)
                continue
            try:
                yield from self._table_frames(source, reading, numeric)
            except EpitopeError as error:
                raise EpitopeError(f"{source}: {str(error).splitlines()[0]}") from None

    def whole(self, reading: Reading) -> pl.DataFrame:
        rows = pl.concat([pl.DataFrame(), *self.frames(reading)], how="diagonal_relaxed")
        if rows.is_empty():
            raise EpitopeError(f"{self}: there are no rows")
        return rows

    def _labelled_flows(self, source: Input) -> Iterator[pl.DataFrame]:
        format = self._traffic[source]
        for _, rows in good_rows({source: format}, self._opener, self.account, BLOCK_BYTES) if format else ():
            if format and (labels := log_labels(rows)) is not None and "flows" in (frames := format.frames(rows)):
                yield native_rows(as_flows(frames["flows"])).with_columns(_label=labels).drop_nulls("_label")
            else:
                format = None
                break
        if not format:
            raise EpitopeError(f"{source}: it has no labels; write its flows with `epitope flows`, and add a `label`")

    def _table_frames(self, source: Input, reading: Reading, numeric: dict[str, bool]) -> Iterator[pl.DataFrame]:
        table, faulty = self._tables[source], pl.Series(dtype=pl.UInt32)
        with self._opener.reading(source) as stream:
            for rows in table.rows(stream, BLOCK_BYTES) if table else flow_files.parquet_rows(stream, BLOCK_BYTES):
                lines, rows = rows[:, -1], rows[:, :-1]
                layout = self._settle(layout_of(names := tidy(rows.columns)))
                rows.columns = layout.spell(names)
                extra = _context(rows, layout) if reading.with_context else {}
                label = label_column(rows.columns, layout, reading.label) if reading.labelled else None
                if label:
                    extra["_label"] = pl.lit(labels_in(rows, label, layout))
                named = [name for name in rows.columns if name == label or bare(name) in layouts.LABELS]
                self.label_columns.update(named)
                for name in layout.numeric:
                    numeric.setdefault(bare(name), True)
                cells, wrong = _typed(rows.drop(named), numeric, bool(table and table.decimal_comma))
                typed = layout.recased(cells).hstack(rows.with_columns(**extra).select(*extra))
                wrong |= typed["_label"].is_null() if label else False
                faulty = faulty.append(lines.filter(wrong).cast(pl.UInt32))
                self.account.read += len(typed)
                yield typed.filter(~wrong) if label else typed
        if len(faulty):
            where = f"{'line' if len(faulty) == 1 else 'lines'} {listed(faulty[:3].to_list(), len(faulty))}"
            rows_that = counted(len(faulty), "row")
            if reading.labelled:
                self.account.skipped["bad_row"] += len(faulty)
                self.account.warn(f"{source}: skipped {rows_that} with no label, or with text for a number: {where}")
            else:
                self.account.warn(f"{source}: text in place of a number was read as missing in {rows_that}: {where}")

    def _settle(self, layout: Layout) -> Layout:
        if self.layout not in (None, layout):
            raise EpitopeError(f"its columns are not those of {self.inputs[0]}")
        self.layout = layout
        return layout


def _typed(rows: pl.DataFrame, numeric: dict[str, bool], decimal_comma: bool) -> tuple[pl.DataFrame, pl.Series]:
    """Columns as numbers or text, and which rows have text in place of a number. `numeric` remembers the choices."""
    columns, wrong = [], pl.repeat(False, len(rows), eager=True)
    for cells in rows.select(pl.exclude(pl.List, pl.Struct, pl.Array, pl.Binary)):
        if (name := bare(cells.name)) not in numeric:
            if (verdict := holds_numbers(cells, decimal_comma)) is None:
                columns.append(pl.repeat(None, len(rows), eager=True).alias(cells.name))
                continue
            numeric[name] = verdict
        values, unread = (
            numbers(cells, decimal_comma) if numeric[name] else (cells.cast(pl.String).str.normalize("NFKC"), None)
        )
        columns.append(values)
        if unread is not None and name not in layouts.IDENTIFIERS:
            wrong |= unread
    if not columns:
        raise EpitopeError("it has no column but the label")
    return pl.DataFrame(columns), wrong


def _context(rows: pl.DataFrame, layout: Layout) -> dict[str, pl.Expr]:
    roles = {"_host": layouts.HOSTS, "_transport": layouts.TRANSPORTS, "_service": layouts.SERVICES}
    found = {role: name for role, choices in roles.items() if (name := first_of(choices, rows.columns))}
    context = {role: col(name).cast(pl.String).str.to_lowercase() for role, name in found.items()}
    context = {role: text.str.replace(r"^(\d+)[.,]0+$", "$1") for role, text in context.items()}
    if "_transport" in context:
        context["_transport"] = context["_transport"].replace(TRANSPORT_NAMES)
    if time := first_of(layouts.TIMES, rows.columns):
        context["_time"] = layout.time(time)
    return context
