"""Calls as signatures see them: short, overlapping windows of a process, each as text."""

import polars as pl

col = pl.col
LONGEST_RUN, SHORTEST_RUN = 8, 3
WINDOW = 32
STRIDE = WINDOW - (LONGEST_RUN - 1)  # so that no run is cut in every window
CANDIDATES_OF_A_LENGTH = 60
WINDOW_SCHEMA = pl.Schema({"program": pl.String(), "calls": pl.String()})


def as_text(names: pl.Expr) -> pl.Expr:
    return " " + names.list.join(" ") + " "


def _slices(rows: pl.DataFrame, firsts: pl.Expr, length: int) -> pl.DataFrame:
    """For each of a row's `firsts`: its `row`, that `first` place, and the `calls` from there."""
    sizes, names = col("calls").list.len().cast(pl.Int64), rows["calls"].explode(empty_as_null=False)
    spans = rows.select(row=pl.int_range(pl.len()), first=firsts, base=sizes.cum_sum() - sizes, size=sizes)
    spans = spans.explode("first", empty_as_null=False).with_row_index("slice")
    # Gathering by place copies only the slices, and never a whole stretch for each of them.
    places = pl.int_ranges("first", pl.min_horizontal(col("first") + length, "size")) + col("base")
    cells = spans.select("slice", "row", "first", calls=places).explode("calls", empty_as_null=False)
    cells = cells.with_columns(calls=names.gather(cells["calls"]))
    return cells.group_by("slice", maintain_order=True).agg(col("row", "first").first(), "calls").drop("slice")


def windows_of(stretches: pl.DataFrame) -> pl.DataFrame:
    """`program` and `calls`, a list; with the stretch's `row`, and the place in it of the window's `first` call."""
    size = col("calls").list.len().cast(pl.Int64)
    windows = _slices(stretches, pl.int_ranges(0, (size - LONGEST_RUN + 1).clip(1), STRIDE), WINDOW)
    return windows.with_columns(program=stretches["program"].gather(windows["row"]))


def with_text(windows: pl.DataFrame) -> pl.DataFrame:
    return windows.with_columns(calls=as_text(col("calls")))


def call_candidates(attack: pl.DataFrame) -> list[str]:
    """Runs of calls worth trying in a signature: first those that most windows hold, then the shorter."""
    windows = attack.select(col("calls").str.extract_all(r"\S+")).filter(col("calls").list.len() > 0)
    size, found = col("calls").list.len().cast(pl.Int64), []
    for length in range(SHORTEST_RUN, LONGEST_RUN + 1):
        # A process too brief for the shortest run is a run itself.
        runs = _slices(windows, pl.int_ranges(0, (size - length + 1).clip(int(length == SHORTEST_RUN))), length)
        counts = with_text(runs).group_by("calls").agg(windows=col("row").n_unique()).with_columns(length=length)
        found.append(counts.sort("windows", "calls", descending=[True, False]).head(CANDIDATES_OF_A_LENGTH))
    return pl.concat(found).sort("windows", "length", "calls", descending=[True, False, False])["calls"].to_list()
