from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from epitope.detect.windows import Tally, Window, count_all
from epitope.engine import Engine, Knowledge
from epitope.flows.schema import TIME, Batch
from epitope.settings import Settings
from epitope.synthetic.story import office, port_scan
from tests.detect.test_channels import calls
from tests.support import SERVER, incidents, read

TALLY = Tally("rows", 60, ["host"], ["port"], sums=["size"], most_details=20)


def counted(rows, batch_rows, rows_in_memory):
    with ExitStack() as cleanup:
        window = Window(TALLY, cleanup, rows_in_memory)
        for part in rows.iter_slices(batch_rows):
            count_all([window], Batch({"rows": part}), rows_in_memory)
        parts = list(window.read())
        assert sum(part["host"].n_unique() for part in parts) == rows["host"].n_unique()
        return pl.concat(parts), window.was_capped


@settings(max_examples=10)
@given(st.integers(0, 99), st.integers(50, 900), st.sampled_from([100, 500, 10**6]))
def test_order_batches_and_spilling_change_no_count(seed, batch_rows, rows_in_memory):
    chance, start = Random(seed), datetime(2026, 1, 1, tzinfo=UTC)
    rows = pl.DataFrame(
        [
            {
                "host": int(chance.expovariate(0.2)),
                "port": chance.randrange(60),
                "size": 3,
                "time": start + timedelta(seconds=chance.randrange(180)),
            }
            for _ in range(1500)
        ]
    )
    found, was_capped = counted(rows.sample(fraction=1, shuffle=True, seed=seed), batch_rows, rows_in_memory)
    assert_frame_equal(found, counted(rows, 10**6, 10**6)[0], check_row_order=False)
    assert (was_capped, found["count"].sum(), found["size"].sum()) == (True, 1500, 4500)


@pytest.fixture(scope="module")
def busy():
    wire = calls("new", 60, 0.2, wire=office(1, 100))
    for host in range(3):
        port_scan(wire, 900 * host, f"10.1.0.{host}", SERVER, 200, gap=5)
    return SimpleNamespace(wire=wire, found=incidents(wire))


@settings(max_examples=6)
@given(seed=st.integers(0, 99), batch_rows=st.integers(40, 700), workers=st.integers(1, 4))
def test_order_batches_and_workers_change_no_incident(busy, seed, batch_rows, workers):
    wire, expected = busy.wire, busy.found
    frames, _ = read(wire, workers=workers, block_bytes=batch_rows * 10)
    with Engine(Settings(), Knowledge()) as engine:
        for name, frame in frames.items():
            for part in frame.sample(fraction=1, shuffle=True, seed=seed).iter_slices(batch_rows):
                engine.add(Batch({name: part}))
        assert engine.conclude().incidents == expected
    assert len(expected) == 4


def spilled(tally, rows, cleanup):
    window = Window(tally, cleanup, rows_at_once=20)
    for part in rows.iter_slices(500):
        count_all([window], Batch({"rows": part}), rows_in_memory=100)
    return window


def test_piles_that_are_too_large_are_divided_and_keep_their_groups_whole():
    rows = pl.DataFrame({"host": [n % 2000 for n in range(6000)], "port": range(6000), "time": 0})
    with ExitStack() as cleanup:
        window = spilled(Tally("rows", 10, ["host"], ["port"]), rows.cast({"time": TIME}), cleanup)
        frames = list(window.read())
    assert max(map(len, frames)) < 60
    assert [size for frame in frames for size in frame["host"].unique_counts()] == [3] * 2000


def test_only_light_buckets_are_passed_over():
    rows = pl.DataFrame({"host": [*range(3000), *[7] * 9], "packets": 1, "time": 0}).cast({"time": TIME})
    with ExitStack() as cleanup:
        window = spilled(Tally("rows", 10, ["host"], sums=["packets"], weight="packets"), rows, cleanup)
        assert pl.concat(window.read(10)).select("host", "packets").rows() == [(7, 10)]
        assert list(window.read(11)) == []
        assert sum(map(len, window.read())) == 3000
