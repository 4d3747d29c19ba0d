"""Each kind of source, through a whole sensor."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
from contextlib import contextmanager
from threading import Event, Thread
from urllib.request import ProxyHandler, build_opener

import pytest

import epitope
from epitope.errors import EpitopeError
from epitope.live import collector
from epitope.live.collector import CollectorFeed
from epitope.live.files import FileFeed
from epitope.live.sensor import Sensor
from epitope.live.streams import StreamFeed
from epitope.outputs.metrics import serving_metrics
from epitope.synthetic.wire import START, Wire, packed
from tests.live.running import COMMAND, measured, scanning, started, until, watching
from tests.support import CLIENT, SERVER, only

HEADER = 24
ZEEK_FIELDS = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto conn_state history orig_pkts resp_pkts"
RULE = 'alert udp any any -> any any (msg:"Said {0}"; content:"{0}"; sid:{1};)\n'


@contextmanager
def pipe():
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as source, os.fdopen(writing, "wb", buffering=0) as sink:
        yield StreamFeed(source.fileno()), sink


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def zeek(ports, header=False):
    rows = [f"{START + port / 100} C{port} {CLIENT} 40000 {SERVER} {port} tcp REJ Sr 1 1\n" for port in ports]
    return "".join([f"#fields {ZEEK_FIELDS}\n"] * header + rows).replace(" ", "\t").encode()


def eve(ports):
    ends = {"src_ip": CLIENT, "src_port": 40000, "dest_ip": SERVER, "proto": "TCP", "event_type": "flow"}
    time = "2026-01-05T09:00:00.000000+0000"
    flow = {"start": time, "end": time, "pkts_toserver": 1, "pkts_toclient": 0, "bytes_toserver": 60}
    rows = ({"timestamp": time, "flow_id": port, "dest_port": port, "flow": flow, **ends} for port in ports)
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def test_a_stream_gives_the_incidents_of_a_scan(days, state):
    epitope.learn(days / "monday.pcap", state)
    twin = epitope.State(shutil.copytree(state.folder, state.folder.with_name("twin")))
    scanned = epitope.scan(days / "tuesday.pcap", state=twin).incidents

    def write(sink):
        with sink, (days / "tuesday.pcap").open("rb") as capture:
            shutil.copyfileobj(capture, sink, 9973)

    with pipe() as (feed, sink):
        Thread(target=write, args=[sink]).start()
        Sensor(state, [feed], heal=False).run()

    def essence(found):
        return [(each.kind, each.severity, each.explanation, each.first_seen, each.last_seen) for each in found]

    assert len(scanned) > 1 and essence(state.incidents()) == essence(scanned)
    assert [len(state.flows(each)) for each in state.incidents()] == [len(twin.flows(each)) for each in scanned]


def test_an_incident_on_a_quiet_link_is_reported_once_and_keeps_its_id(state):
    with pipe() as (feed, sink), watching(state, feed, heal=False) as sensor:
        sink.write(scanning().pcap())
        sensor.until(lambda: sensor.reported)
        sink.write(scanning(ports=200, time=20).pcap()[HEADER:])
        sensor.until(lambda: measured(sensor, "records_total") == 520)
        with serving_metrics("0", sensor.measure) as port:
            page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
    [(first, is_stored)], last = sensor.reported, only(state.incidents(), "port_scan")
    assert (is_stored, first.id, first.evidence["ports"], last.evidence["ports"]) == (True, last.id, 60, 200)
    assert len(state.flows(last)) >= 200
    assert "epitope_records_total 520.0" in page and 'epitope_incidents_total{severity="medium"} 1.0' in page


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "before a capture's header"), (b"hello" * 9, "not a pcap"), (Wire().pcap() + b"\xff" * 99, "damaged")],
)
def test_a_bad_stream_is_named(state, content, cause):
    with pipe() as (feed, sink), pytest.raises(EpitopeError, match=cause):
        sink.write(content)
        sink.close()
        Sensor(state, [feed]).run()


def test_rules_change_without_a_restart_and_bad_settings_change_nothing(state):
    def said(time, word):
        (wire := Wire()).exchange(time, f"10.0.0.{time + 20}", SERVER, 4000, word.encode(), None)
        return wire.pcap()[HEADER:]

    with pipe() as (feed, sink), watching(state, feed) as sensor:
        sink.write(Wire().pcap())
        (state.folder / "rules").mkdir()
        for time, word in enumerate(("apple", "pear")):
            before = sensor.updates.current.rules
            (state.folder / "new").write_text(RULE.format(word, time + 1))
            (state.folder / "new").rename(state.folder / "rules" / "own.rules")
            sensor.until(lambda before=before: sensor.controls.rules is not before)
            sink.write(said(time, "apple and pear"))
            sensor.until(lambda time=time: len(sensor.reported) > time)
        (state.folder / "epitope.toml").write_text("[watch]\nmemory_hours = 0")
        sensor.until(lambda: measured(sensor, "failing").get("settings"))
        assert sensor.updates.current.settings == epitope.Settings()
    assert [each.title for each, _ in sensor.reported] == ["Said apple", "Said pear"]


def test_a_full_disk_is_survived_and_reported(state, monkeypatch):
    def full(*_):
        raise EpitopeError("database or disk is full")

    with pipe() as (feed, sink), watching(state, feed) as sensor:
        monkeypatch.setattr(state, "record", full)
        sink.write(scanning().pcap())
        sensor.until(lambda: measured(sensor, "failing")["recording"])
        assert state.incidents() == []
        monkeypatch.undo()
        sensor.until(state.incidents)
    assert [(each.id, is_stored) for each, is_stored in sensor.reported] == [(state.incidents()[0].id, False)]


def test_slow_healing_delays_no_report(state, monkeypatch):
    state.folder.mkdir()
    (state.folder / "epitope.toml").write_text("[watch]\nheal_minutes = 0.1")
    began, may_end = Event(), Event()
    monkeypatch.setattr(state, "heal", lambda *_: [began.set(), may_end.wait(240)][:0])
    with pipe() as (feed, sink), watching(state, feed) as sensor:
        sink.write(Wire().pcap())
        for time in range(0, 6000, 100):
            sink.write(scanning(ports=1, time=time).pcap()[HEADER:])
            if began.wait(0.5):
                break
        sensor.until(began.is_set)
        sink.write(scanning("10.0.0.66", time=6000).pcap()[HEADER:])
        sensor.until(lambda: sensor.reported)
        may_end.set()
    assert [(each.id, is_stored) for each, is_stored in sensor.reported] == [(state.incidents()[0].id, False)]


def test_rotating_captures_continue_each_other_and_resume_after_a_kill(state, tmp_path):
    (folder := tmp_path / "captures").mkdir()
    whole, record = scanning(ports=200).pcap(), 16 + 54
    (folder / "notes.txt").write_text("not traffic\n")
    (folder / "1.pcap").write_bytes(whole[: HEADER + 100 * record])
    cut = HEADER + 200 * record + 7  # inside a packet
    (folder / "2.pcap").write_bytes(whole[:HEADER] + whole[HEADER + 100 * record : cut])
    with started(*COMMAND, folder, "--state", state.folder, stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        until(lambda: any(str(cut - 100 * record) in each.read_text() for each in state.folder.glob("watch/*.json")))
        until(lambda: any(state.incidents()[0].id in each.read_text() for each in state.folder.glob("watch/*.json")))
        process.send_signal(signal.SIGKILL)
    first = only(state.incidents(), "port_scan")
    assert first.id in line
    append(folder / "2.pcap", whole[cut:])
    with watching(state, FileFeed([folder])) as sensor:
        sensor.until(lambda: measured(sensor, "records_total"))
    assert (measured(sensor, "records_total"), sensor.reported) == (200, [])
    last = only(state.incidents(), "port_scan")
    assert (last.id, last.first_seen, last.last_seen > first.last_seen) == (first.id, first.first_seen, True)


@pytest.mark.parametrize("rows", [zeek, eve])
def test_a_log_is_read_once_across_every_kind_of_rotation(state, tmp_path, rows):
    (folder := tmp_path / "logs").mkdir()
    log, start = folder / "current", (lambda ports: zeek(ports, header=True)) if rows is zeek else eve
    log.write_bytes(start(range(1, 11)) + rows([11])[:20])
    with watching(state, FileFeed([folder])) as sensor:

        def read(count):
            sensor.until(lambda: measured(sensor, "records_total") >= count)

        read(10)
        moved = log.rename(tmp_path / "elsewhere")
        append(moved, rows([11])[20:])
        log.write_bytes(start(range(12, 31)))
        read(30)
        shutil.copy(log, folder / "copy")
        log.write_bytes(start(range(31, 41)))
        read(40)
        append(log, b"a\tbad line\n")
        read(41)
    append(log, rows(range(41, 46)))
    assert (measured(sensor, "records_total"), measured(sensor, "records_skipped_total")) == (41, {"bad_row": 1})
    assert only(state.incidents(), "port_scan").evidence["ports"] == 40
    with watching(state, FileFeed([folder])) as sensor:
        read(5)
    assert measured(sensor, "records_total") == 5


def test_a_collector_pairs_directions_from_different_datagrams(state):
    def export(src, dest, flags, ports):
        body = (packed(src) + packed(dest) + struct.pack(">8x4I2HxBB9x", 1, 40, 0, 0, *p, flags, 6) for p in ports)
        return struct.pack(">HHIII6xH", 5, len(ports), 0, START, 0, 0) + b"".join(body)

    feed, ports = CollectorFeed("0"), [(40000, port) for port in range(1, 31)]
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        for message in (
            export(CLIENT, SERVER, 2, ports),
            b"junk",
            export(SERVER, CLIENT, 20, [p[::-1] for p in ports]),
        ):
            exporter.sendto(message, ("127.0.0.1", feed.port))
    with watching(state, feed) as sensor:
        sensor.until(lambda: sensor.reported)
    assert only(state.incidents(), "port_scan").evidence["ports"] == 30
    assert sensor.watcher.engine.samples.outside([], 100)["state"].to_list() == ["rejected"] * 30


def test_sources_that_cannot_be_opened_are_refused(tmp_path):
    with pytest.raises(EpitopeError, match="absent: No such file"):
        FileFeed([tmp_path / "absent"])
    with pytest.raises(EpitopeError, match="not PORT or ADDRESS:PORT"):
        CollectorFeed("70000")
    with CollectorFeed("0") as taken, pytest.raises(EpitopeError, match="in use"):
        CollectorFeed(str(taken.port))


def test_a_collector_counts_what_its_socket_had_no_room_for(state, monkeypatch):
    monkeypatch.setattr(collector, "BUFFER_BYTES", 4096)
    feed = CollectorFeed("0")
    with socket.socket(type=socket.SOCK_DGRAM) as exporter:
        for _ in range(100):
            exporter.sendto(bytes(1000), ("127.0.0.1", feed.port))
        with watching(state, feed) as sensor:
            sensor.until(lambda: feed.caught_up)
            exporter.sendto(b"the count comes with this", ("127.0.0.1", feed.port))
            sensor.until(lambda: measured(sensor, "packets_dropped_total") > 80)


def test_flows_are_written_as_files_and_the_oldest_go(state, tmp_path):
    state.folder.mkdir()
    (state.folder / "epitope.toml").write_text("[watch]\nkeep_days = 30")
    (folder := tmp_path / "flows").mkdir()
    for name in ("flows-20200101T000000.000000Z.parquet", "flows-of-mine.txt"):
        (folder / name).touch()
    with pipe() as (feed, sink):
        sink.write(scanning().pcap())
        sink.close()
        Sensor(state, [feed], flows=folder).run()
    written, kept = sorted(folder.iterdir())
    assert (kept.name, only(epitope.scan(written).incidents, "port_scan").flows) == ("flows-of-mine.txt", 60)


def test_sighup_reads_the_files_again(state):
    with started(*COMMAND, "-", "--metrics", 0, "--state", state.folder, stdin=-1, stderr=-1, text=True) as sensor:
        port = sensor.stderr.readline().split()[-1]
        assert "watching" in sensor.stderr.readline()

        def reloads():
            page = build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()
            return float(page.split("\nepitope_reloads_total ")[1].split()[0])

        before = reloads()
        sensor.send_signal(signal.SIGHUP)
        until(lambda: reloads() > before)
        assert sensor.poll() is None
