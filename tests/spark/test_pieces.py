"""What needs no cluster: tasks are plain functions."""

import struct
import sys
from contextlib import nullcontext
from functools import partial, reduce
from itertools import pairwise

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import epitope
from epitope import spark
from epitope.settings import Settings
from epitope.sources.source import Source
from epitope.spark import flows, scanning
from epitope.spark.cluster import Cluster
from epitope.spark.pieces import cut
from epitope.spark.shares import Reading, consume_shares
from epitope.synthetic import story
from epitope.synthetic.wire import START, Wire
from tests.spark.test_traffic import SMALL, assert_same_scan


class InProcess(Cluster):
    def __init__(self, scratch, lanes):
        super().__init__(lanes, scratch)

    cores = property(lambda self: self.session)

    def map(self, task, items):
        return list(map(task, items))

    def reduce(self, task, items, merge):
        return reduce(merge, map(task, items))


@pytest.fixture
def in_process(tmp_path_factory, monkeypatch):
    for module in (scanning, flows):
        monkeypatch.setattr(module, "connected", lambda _: nullcontext(InProcess(tmp_path_factory.mktemp("work"), 4)))


def assert_same_flows(files, scratch, lanes=2, piece_bytes=100_000):
    source, whole, reading = Source(files), Source(files), Reading(Settings(), flows_only=True)
    sizes = spark.Sizes(piece_bytes=piece_bytes)
    shares = consume_shares(InProcess(scratch, lanes), source, reading, sizes, lambda _, batches: list(batches))
    expected = pl.concat(batch.flows for batch in whole.batches(Settings().flows))
    found = pl.concat(batch.flows for batches in shares for batch in batches)
    assert_frame_equal(found.sort("start", "flow_id"), expected.sort("start", "flow_id"))
    assert (source.account.read, source.account.bytes) == (whole.account.read, whole.account.bytes)
    return shares


def timed(day=0):
    frames = sorted(story.office(day, 150).frames, key=lambda each: each[0])
    return [(round((START + day * 86400 + time) * 1e6), frame) for time, frame in frames]


def pcap(frames):
    records = (struct.pack("<4I", *divmod(micros, 10**6), len(frame), len(frame)) + frame for micros, frame in frames)
    return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1) + b"".join(records)


def block(kind, body):
    body += bytes(-len(body) % 4)
    return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)


def packet_blocks(frames, interface):
    heads = (
        struct.pack("<5I", interface, *divmod(micros, 1 << 32), len(frame), len(frame)) for micros, frame in frames
    )
    return b"".join(block(6, head + frame) for head, (_, frame) in zip(heads, frames, strict=True))


@pytest.mark.parametrize("lanes", [1, 4, 32])
def test_any_number_of_lanes_gives_the_same_flows(lanes, tmp_path):
    (path := tmp_path / "a.pcap").write_bytes(pcap(timed()))
    excerpts = [piece.excerpt for piece in cut(path, 100_000)]
    assert len(excerpts) > 3
    assert all(first.end == second.start for first, second in pairwise(excerpts))
    assert len(assert_same_flows(path, tmp_path, lanes)) == lanes


def test_pcapng_is_not_cut_after_an_interface_that_its_header_lacks(tmp_path):
    frames, interface = timed(), block(1, struct.pack("<HHI", 1, 0, 0))
    start = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + interface + packet_blocks(frames[:1200], 0)
    (path := tmp_path / "a.pcapng").write_bytes(start + interface + packet_blocks(frames[1200:], 1))
    assert 0 < cut(path, 100_000)[1].excerpt.start <= cut(path, 100_000)[-1].excerpt.start < len(start)
    assert_same_flows(path, tmp_path)


def test_clocks_join_over_overlaps_gaps_and_wrong_timestamps(tmp_path):
    frames = timed()
    odd = [(micros + 10**14 * (at % 7 == 3), frame) for at, (micros, frame) in enumerate(frames[:1500])]
    late = [(micros - 1_500_000, frame) for micros, frame in frames[1500:]]
    captures = {"odd": odd, "overlapping": late, "again": frames[1800:], "empty": [], "later": timed(3)}
    for name, own in captures.items():
        (tmp_path / f"{name}.pcap").write_bytes(pcap(own))
    assert_same_flows(list(tmp_path.glob("*.pcap")), tmp_path)


def test_real_captures_give_the_same_flows(corpus, tmp_path):
    captures = sorted(each for each in corpus.rglob("*.pcap*") if 200_000 < each.stat().st_size < 2_000_000)[:8]
    assert captures
    for capture in captures:
        assert_same_flows(capture, tmp_path)


def test_rules_see_real_tunnels_and_fragments_as_in_one_process(in_process, corpus, tmp_path):
    options = ("ttl:>0", "fragbits:M", "dsize:>200", 'content:"|00 01|"', 'ipv4.hdr; content:"|45|"; depth:1')
    rules = (f'alert ip any any -> any any (msg:"m"; {each}; sid:{sid};)\n' for sid, each in enumerate(options, 1))
    (path := tmp_path / "own.rules").write_text("".join(rules))
    captures = [each for name in ("frag", "tunnels_gre") for each in corpus.rglob(f"*{name}*.pcap*")]
    assert captures
    for capture in sorted(captures)[:10]:
        alerts = []
        for scan in (partial(spark.scan, "local"), epitope.scan):
            scan(capture, rules=path, out=tmp_path / "out")
            alerts.append(sorted((tmp_path / "out/eve.json").read_text().splitlines()))
        assert alerts[0] == alerts[1] != [], capture


def test_signatures_indicators_and_healing_work_as_in_one_process(in_process, days, tmp_path):
    (listed := tmp_path / "bad.txt").write_text("192.0.2.200\n")
    states, results = [epitope.State(tmp_path / name) for name in ("spark", "local")], []
    for state, scan in zip(states, (partial(spark.scan, "local", sizes=SMALL), epitope.scan), strict=True):
        epitope.learn(days / "monday.pcap", state)
        anomaly = next(each for each in scan(days / "tuesday.pcap", state=state).incidents if each.kind == "anomaly")
        state.confirm(anomaly.id)
        results.append(scan(days / "wednesday.pcap", state=state, indicators=listed, heal=True))
    assert {"learned", "indicators"} <= {stage for each in results[1].incidents for stage in each.stages}
    assert_same_scan(*results)


def test_a_baseline_of_another_network_is_left_out(in_process, days, state, tmp_path):
    epitope.learn(days / "monday.pcap", state)
    story.port_scan(wire := Wire(), 0, "172.16.0.1", "172.16.0.2")
    (path := tmp_path / "elsewhere.pcap").write_bytes(wire.pcap())
    assert "another network" in spark.scan("local", path, state=state).summary["notices"][0]


def test_a_view_of_single_flows_is_written_and_one_across_flows_is_refused(in_process, days, tmp_path):
    spark.write_flows("local", days / "tuesday.pcap", tmp_path / "cic", features="cic")
    expected = pl.concat(epitope.read_flows(days / "tuesday.pcap", features="cic"))
    found = pl.read_parquet(tmp_path / "cic/*/*.parquet", hive_partitioning=False)
    assert_frame_equal(found, expected, check_row_order=False)
    with pytest.raises(epitope.EpitopeError, match="counts across flows"):
        spark.write_flows("local", days, tmp_path / "kdd", features="kdd")


def test_the_message_says_what_to_install(days, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    with pytest.raises(epitope.EpitopeError, match=r"PySpark .*pip install.* and Java 17"):
        spark.scan("local", days)


@pytest.mark.parametrize(
    ("inputs", "out", "cause"),
    [
        ("-", "flows", "standard input cannot reach"),
        (None, "flows.csv", "a folder of Parquet files"),
        (None, ".", "new or empty folder"),
    ],
)
def test_what_cannot_work_is_refused_before_spark_starts(inputs, out, cause, days, tmp_path):
    (tmp_path / "kept").touch()
    with pytest.raises(epitope.EpitopeError, match=cause):
        spark.write_flows("local", inputs or days, tmp_path / out)


def test_what_is_no_master_is_refused(days):
    with pytest.raises(epitope.EpitopeError, match="--spark 4: give a master"):
        spark.scan("4", days)


def test_a_design_with_no_work_for_spark_is_refused(tmp_path):
    with pytest.raises(epitope.EpitopeError, match="hybrid design has nothing for Spark"):
        spark.train("local", tmp_path / "rows.csv", tmp_path / "model")
