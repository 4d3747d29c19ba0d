"""Running made-up traffic through the product."""

import tempfile
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import polars as pl

import epitope
from epitope.settings import FlowSettings
from epitope.sources.source import Source
from epitope.synthetic.wire import Wire

CLIENT, SERVER = "10.0.0.5", "10.0.0.9"
FAMILIES = [(CLIENT, SERVER), ("fd00::5", "fd00::9")]


@contextmanager
def saved(*captures):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{number}.pcap" for number in range(len(captures))]
        for path, capture in zip(paths, captures, strict=True):
            path.write_bytes(capture.pcap() if isinstance(capture, Wire) else capture)
        yield paths


def read(*captures, workers=1, block_bytes=1 << 20, **settings):
    """Every frame by name, and the account of records."""
    parts = defaultdict(list)
    with saved(*captures) as paths:
        source = Source(paths, block_bytes=block_bytes)
        for batch in source.batches(FlowSettings(**settings), workers):
            parts["flows"].append(batch.flows)
            for name in batch.frames.keys() - {"flows"}:
                parts[name].append(batch.frames[name])
    return {name: pl.concat(frames) for name, frames in parts.items()}, source.account


def flows(*captures, **options):
    return read(*captures, **options)[0]["flows"].sort("start", "flow_id").to_dicts()


def incidents(wire, **options):
    with saved(wire) as paths:
        return epitope.scan(paths, **options).incidents


def only(found, kind):
    assert [incident.kind for incident in found] == [kind], [incident.explanation for incident in found]
    return found[0]


def has(row, **expected):
    assert {name: row[name] for name in expected} == expected


def of_frames(*frames, link=1):
    return Wire(frames=[(index / 1000, frame) for index, frame in enumerate(frames)]).pcap(link)
