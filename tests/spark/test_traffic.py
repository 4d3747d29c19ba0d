import gzip
import json
import threading
from random import Random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import epitope
from epitope import spark
from epitope.spark import scanning
from epitope.spark.cluster import connected
from epitope.synthetic import story
from epitope.synthetic.payloads import http_request, http_response
from epitope.synthetic.wire import Wire

SMALL = spark.Sizes(piece_bytes=400_000, lane_bytes=1_000_000, driver_rows=0)
RULE = 'alert http any any -> any any (msg:"Probe"; http.uri; content:"/secret"; classtype:trojan-activity; sid:1;)\n'


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """A morning in three rotated files, of which one is large and one compressed."""
    wire, folder = story.office(1, 300), tmp_path_factory.mktemp("archive")
    story.port_scan(wire, 1800, "10.0.0.99", story.INTRANET)
    story.implant(wire, story.DESKS[3], "203.0.113.7", 7443)
    for host in range(1, 200):  # a sweep, which every lane sees a part of
        wire.connect(5000 + host / 10, "10.0.0.77", f"10.0.1.{host}", 445)
        wire.frames[-2:] = []
    wire.connect(4000, "10.0.0.21", "198.51.100.3", 80).ask(http_request("a.example", "/secret"), http_response(b""))
    lasting = wire.connect(10, "10.0.0.20", "10.0.0.6", 5000)
    for _ in range(500):
        lasting.ask(b"ping", b"pong").wait(20)
    frames = sorted(wire.frames, key=lambda frame: frame[0])
    for name, part in (("a.pcap", frames[:500]), ("b.pcap", frames[500:-500]), ("c.pcap.gz", frames[-500:])):
        content = Wire(wire.start, frames=part).pcap()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder


def test_inputs_and_outputs_can_be_on_another_of_sparks_file_systems(master, archive, tmp_path):
    with connected(master) as cluster:
        settings = cluster.session.sparkContext._jsc.hadoopConfiguration()
    for name, folder in (("archive", archive), ("results", tmp_path)):
        settings.set(f"fs.viewfs.mounttable.site.link./{name}", folder.as_uri())
    found = spark.scan(master, "viewfs://site/archive/*.pcap*", out="viewfs://site/results/report")
    assert [each.id for each in found.incidents] == [each.id for each in epitope.scan(archive).incidents]
    assert found.incidents[0].id in (tmp_path / "report/report.html").read_text()
    for inputs, out, cause in (
        ("viewfs://site/archive", "viewfs://site/results/report", "results/report: it exists"),
        ("viewfs://site/archive/absent", tmp_path / "flows", "archive/absent: no such file"),
        ("viewfs://site/results/report/report.html", tmp_path / "flows", "viewfs://site/results/report/report.html: "),
        ("nowhere://site/archive", tmp_path / "flows", "No FileSystem for scheme"),
    ):
        with pytest.raises(epitope.EpitopeError, match=cause):
            spark.write_flows(master, inputs, out)


def local_flows(inputs):
    return pl.concat(epitope.read_flows(inputs)).sort("start", "flow_id")


def flows_in(folder):
    return pl.read_parquet(folder / "*/*.parquet", hive_partitioning=False).sort("start", "flow_id")


def assert_same_scan(ours, theirs):
    assert [each.to_json() for each in ours.incidents] == [each.to_json() for each in theirs.incidents]
    summaries = [json.loads(json.dumps(each.summary)) for each in (ours, theirs)]
    for summary in summaries:
        for timed in (summary, *summary["stages"].values()):
            del timed["seconds"]
    assert summaries[0] == summaries[1]


def test_flows_are_those_of_one_process(master, archive, tmp_path):
    expected = local_flows(archive)
    assert spark.write_flows(master, archive, tmp_path / "flows", sizes=SMALL) == len(expected)
    assert_frame_equal(flows_in(tmp_path / "flows"), expected)
    assert {each.name for each in (tmp_path / "flows").iterdir()} == {f"day={expected['start'][0].date()}"}
    assert len(local_flows(tmp_path / "flows")) == len(expected)


def test_a_scan_with_rules_a_baseline_and_a_state_is_that_of_one_process(master, archive, days, tmp_path):
    (rules := tmp_path / "own.rules").write_text(RULE)
    epitope.learn(days / "monday.pcap", state := epitope.State(tmp_path / "state"))
    expected = epitope.scan(archive, state=state, rules=rules, out=tmp_path / "local")
    found = spark.scan(master, archive, state=state, rules=rules, out=tmp_path / "spark", sizes=SMALL)
    assert {"port_scan", "host_sweep", "rule", "anomaly"} <= {each.kind for each in expected.incidents}
    assert_same_scan(found, expected)
    for name, sample in expected.samples.items():
        assert_frame_equal(found.samples[name], sample)
    alerts = [sorted((tmp_path / name / "eve.json").read_text().splitlines()) for name in ("spark", "local")]
    assert alerts[0] == alerts[1]


def test_logs_are_shared_out_by_file(master, archive, tmp_path):
    flows = local_flows(archive).sample(fraction=1, shuffle=True, seed=1)
    for number, part in enumerate(flows.iter_slices(len(flows) // 3 + 1)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    expected = epitope.scan(tmp_path)
    assert "host_sweep" in {each.kind for each in expected.incidents}
    assert_same_scan(spark.scan(master, tmp_path, sizes=spark.Sizes(piece_bytes=1)), expected)


def test_a_fault_that_an_executor_finds_names_the_file_and_leaves_no_output(master, tmp_path):
    (odd := tmp_path / "odd.pcap").write_bytes(Wire(frames=[(0, Random(1).randbytes(60))]).pcap(link=150))
    with pytest.raises(epitope.EpitopeError, match=r"odd\.pcap: link type 150 is not supported$"):
        spark.write_flows(master, odd, tmp_path / "flows")
    assert list(tmp_path.iterdir()) == [odd]


def test_results_are_the_same_when_a_worker_is_killed(standalone, archive, tmp_path, monkeypatch):
    from tests.spark.conftest import wait_for

    held, count = tmp_path / "held", scanning._count

    def count_and_hang(*arguments):
        """The first attempt at one lane writes its files, says where it runs, and never reports back."""
        import os
        import time

        counted = count(*arguments)
        if arguments[-2] == 1 and not held.exists():
            (named := held.with_suffix(".new")).write_text(os.getcwd())  # noqa: PTH109
            named.rename(held)
            while not held.with_suffix(".killed").exists():
                time.sleep(0.1)
            os._exit(1)
        return counted

    def kill():
        wait_for(held.exists, "a task to hold")
        standalone.kill(next(each for at, each in enumerate(standalone.workers) if f"worker-{at}" in held.read_text()))
        held.with_suffix(".killed").touch()

    monkeypatch.setattr(scanning, "_count", count_and_hang)
    (killer := threading.Thread(target=kill, daemon=True)).start()
    found = spark.scan(standalone.url, archive, flows=tmp_path / "flows", sizes=SMALL)
    killer.join()
    assert [each.poll() for each in standalone.workers].count(None) == len(standalone.workers) - 1
    standalone.add_worker()
    assert_same_scan(found, epitope.scan(archive))
    assert_frame_equal(flows_in(tmp_path / "flows"), local_flows(archive))
    assert not list((tmp_path / "flows").rglob(".*"))
