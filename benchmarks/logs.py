"""Time a scan of a large Zeek log against Polars merely loading it. The log is made of copies of a real one.

python benchmarks/logs.py CONN_LOG... [--rows N] [--sites N] [--keep FILE]

Each site's copy has its own addresses. Further copies follow in time, so more rows make a longer log. Their clients
have new addresses too, or each contact, repeated to the second, would be a beacon.
"""

import argparse
import gzip
import io
import sys
import tempfile
from pathlib import Path

import polars as pl
from side_by_side import EPITOPE, run_race

LOAD = (
    "import sys, polars; "
    "polars.read_csv(sys.argv[1], separator='\\t', comment_prefix='#', has_header=False, null_values='-', "
    "quote_char=None, infer_schema_length=10000)"
)
ROWS_AT_ONCE = 500_000


def read_log(paths: list[Path]) -> tuple[str, pl.DataFrame]:
    text = b"".join(gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths).decode()
    fields = next(line for line in text.splitlines() if line.startswith("#fields"))
    options = {"separator": "\t", "comment_prefix": "#", "has_header": False, "quote_char": None}
    return fields, pl.read_csv(io.StringIO(text), new_columns=fields.split()[1:], infer_schema=False, **options)


def moved(name: str, turn: int, busiest: str) -> pl.Expr:
    """An IPv4 address with its site's number added to the third byte and, but for the busiest, `turn` to the last."""
    parts = pl.col(name).str.extract_groups(r"^(\d+\.\d+)\.(\d+)\.(\d+)$").struct
    third, last = parts[1].cast(int) + pl.col("site"), parts[2].cast(int) + turn * (pl.col(name) != busiest)
    return pl.coalesce(pl.concat_str(parts[0], third % 256, last % 256, separator="."), name).alias(name)


def write_log(paths: list[Path], out: Path, count: int, sites: int) -> None:
    fields, rows = read_log(paths)
    rows = rows.with_columns(pl.col("ts").cast(float))
    busiest = rows["id.resp_h"].mode()[0]
    span, turn = rows["ts"].max() - rows["ts"].min(), 0
    with out.open("w") as file:
        file.write(f"#separator \\x09\n{fields}\n")
        while count > 0:
            for part in rows.iter_slices(ROWS_AT_ONCE // sites):
                copies = part.join(pl.DataFrame({"site": range(sites)}), how="cross", maintain_order="left").head(count)
                copies = copies.with_columns(
                    moved("id.orig_h", turn, busiest),
                    moved("id.resp_h", 0, busiest),
                    ts=pl.col("ts") + turn * span + 1.37 * pl.col("site"),
                    uid=pl.format("{}{}x{}", "uid", "site", pl.lit(turn)),
                )
                copies.drop("site").write_csv(
                    file, separator="\t", include_header=False, quote_style="never", float_precision=6
                )
                count -= len(copies)
            turn += 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", nargs="+", type=Path)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--sites", type=int, default=47)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="only write the log, here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        log, out = args.keep or Path(scratch) / "conn.log", Path(scratch) / "out"
        write_log(args.logs, log, args.rows, args.sites)
        if not args.keep:
            scan = [*EPITOPE, "scan", str(log), "--out", f"{out}/report", "--state", f"{out}/state"]
            run_race({"epitope scan": scan, "polars": [sys.executable, "-c", LOAD, str(log)]}, out, args.rounds)


if __name__ == "__main__":
    main()
