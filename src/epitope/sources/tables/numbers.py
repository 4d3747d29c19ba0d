"""A table's cells as numbers."""

import polars as pl

MISSING = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "(empty)")
TRUTH = {"true": "1", "false": "0"}
NEGATIVE = r"^(?:\u2212(.*)|\(([\d., ]+)\)|([\d., ]+)-)$"  # with a true minus sign, or as accountants write it
GROUPED = r"^[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+({1}\d*)?$"


def numbers(cells: pl.Series, decimal_comma: bool = False) -> tuple[pl.Series, pl.Series]:
    """The values, null where missing or infinite; and which cells hold something that is no number."""
    wrong = pl.repeat(False, len(cells), eager=True)
    values = cells.cast(pl.Float64, strict=False) if cells.dtype == pl.String or _is_number(cells) else None
    if values is None:
        return numbers(cells.cast(pl.String))
    if cells.dtype == pl.String and (decimal_comma or values.null_count() > cells.null_count()):
        text = cells.str.normalize("NFKC").str.strip_chars().str.to_lowercase().replace(TRUTH)
        text = text.str.replace(NEGATIVE, "-${1}${2}${3}")
        group, point = (r"[. ']", ",") if decimal_comma else (r"[, ']", r"\.")
        plain = text.str.replace_all(group, "").zip_with(text.str.contains(GROUPED.format(group, point)), text)
        values = (plain.str.replace(",", ".", literal=True) if decimal_comma else plain).cast(pl.Float64, strict=False)
        values = values.fill_null(text.str.extract(r"^0x(\w+)$").str.to_integer(base=16, strict=False))
        wrong = (values.is_null() & ~text.is_in(MISSING)).fill_null(False)
    return values.set(~values.is_finite().fill_null(True), None).alias(cells.name), wrong


def _is_number(cells: pl.Series) -> bool:
    return cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)


def holds_numbers(cells: pl.Series, decimal_comma: bool) -> bool | None:
    """None if the cells hold nothing to tell by."""
    values, wrong = numbers(cells.drop_nulls().gather_every(len(cells) // 5000 + 1), decimal_comma)
    return values.count() > wrong.sum() if values.count() or wrong.any() else None
