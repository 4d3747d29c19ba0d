"""Time each feature view on one capture, beside NFStream's flow statistics.

python benchmarks/views.py CAPTURE [--rounds N] [--nfstream PYTHON]    # a Python that has NFStream
"""

import argparse
import tempfile
from pathlib import Path

from side_by_side import EPITOPE, run_race

NFSTREAM = (
    "import sys; from nfstream import NFStreamer; "
    "NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0).to_csv(sys.argv[2])"
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--nfstream")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        commands = {
            f"epitope {view}": [*EPITOPE, "flows", args.capture, "--features", view, "--out", f"{out}/flows.parquet"]
            for view in ("cic", "kdd", "unsw", "native")
        }
        if args.nfstream:
            commands["nfstream"] = [args.nfstream, "-c", NFSTREAM, args.capture, f"{out}/flows.csv"]
        run_race(commands, out, args.rounds)


if __name__ == "__main__":
    main()
