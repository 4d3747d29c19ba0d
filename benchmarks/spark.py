"""Spark's cost per packet beside one process's, at one and ten times an input.

python benchmarks/spark.py CAPTURE [--master 'local[2]'] [--times 1,10]

A larger input is the capture again and again, under other names. The session is started and warmed first, and its
start-up is reported apart. With a master on other machines, set EPITOPE_SCRATCH to a folder that all of them mount.
"""

import argparse
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import epitope
from epitope import spark
from epitope.spark.cluster import connected


def timed(command: Callable[..., object], *arguments: object, out: Path | None = None) -> float:
    """The median of three runs, each with an output of its own."""
    times = []
    for number in range(3):
        started = time.perf_counter()
        command(*arguments, *([out.with_stem(f"{out.stem}{number}")] if out else []))
        times.append(time.perf_counter() - started)
    return median(times)


def copies(capture: Path, folder: Path, count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        shutil.copyfile(capture, folder / f"{number}-{capture.name}")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("capture", type=Path)
    parser.add_argument("--master", default="local[2]")
    parser.add_argument("--times", default="1,10")
    args = parser.parse_args()
    packets, started = epitope.scan(args.capture).summary["records"]["read"], time.perf_counter()
    with connected(args.master) as cluster:
        print(f"{packets:,} packets; {cluster.cores} cores; Spark started in {time.perf_counter() - started:.1f} s")
        spark.scan(args.master, args.capture)
        for count in map(int, args.times.split(",")):
            work = cluster.scratch / f"times-{count}"
            work.mkdir()
            inputs = copies(args.capture, work / "inputs", count)
            races = {
                "flows": (
                    timed(epitope.write_flows, inputs, out=work / "flows.parquet"),
                    timed(spark.write_flows, args.master, inputs, out=work / "flows"),
                ),
                "scan": (timed(epitope.scan, inputs), timed(spark.scan, args.master, inputs)),
            }
            shutil.rmtree(work)
            for name, (alone, shared) in races.items():
                costs = [f"{each:7.2f} s {each / (count * packets) * 1e6:7.2f} µs a packet" for each in (alone, shared)]
                print(f"{name:5} x{count:<3} one process {costs[0]}   Spark {costs[1]}   {shared / alone:5.2f}x")


if __name__ == "__main__":
    main()
