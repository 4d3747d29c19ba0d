import json
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from random import Random

import pytest

import epitope
from epitope.synthetic.wire import Wire
from tests.detect.test_channels import encoded, lookups
from tests.detect.test_logins import attempts
from tests.protocols.dialogues import ftp


def run(*args, status=0, stdin=b""):
    done = subprocess.run(
        [sys.executable, "-m", "epitope", *map(str, args)], input=stdin, capture_output=True, timeout=600
    )
    assert done.returncode == status, done.stderr.decode()
    return done.stdout.decode() + done.stderr.decode()


def test_the_demo_tells_the_whole_story_and_leaves_no_state(tmp_path):
    said = " ".join(run("demo").split())
    places = [
        said.index(words)
        for words in ("synthetic", "departed from the baseline", "active", "repeated a confirmed attack")
    ]
    assert places == sorted(places)
    assert list(tmp_path.iterdir()) == []


def test_a_newcomers_path(days, tmp_path):
    run("learn", days / "monday.pcap")
    assert "scanned the ports of 10.0.0.5" in run(
        "scan", days / "tuesday.pcap", "--out", tmp_path, "--fail-on", "medium", status=1
    )
    scan, _ = map(json.loads, (tmp_path / "incidents.jsonl").read_text().splitlines())
    records = json.loads((tmp_path / "summary.json").read_text())["records"]
    assert records["read"] == records["analysed"] > 0
    alert = json.loads((tmp_path / "eve.json").read_text().splitlines()[0])
    assert datetime.strptime(alert["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z") == datetime.fromisoformat(scan["first_seen"])
    assert (alert["src_ip"], alert["alert"]["metadata"]["epitope_incident"]) == ("10.0.0.99", [scan["id"]])
    assert all(heading in (tmp_path / "report.html").read_text() for heading in ("Timeline", "Top hosts", scan["id"]))
    assert scan["wireshark_filter"] in run("incidents", scan["id"][:6])
    assert "Wrote 2,000 packets" in run("incidents", scan["id"], "--pcap", tmp_path / "scan.pcapng")
    assert "active" in run("confirm", scan["id"])
    [signature] = json.loads(run("signatures", "list", "--json"))
    assert "TCP flags is S" in run("signatures", "show", signature["id"])
    assert "would silence 1" in run("suppress", "add", "--kind", "anomaly", "--reason", "x", "--preview")
    assert f"Retired {signature['id']}" in run("dismiss", scan["id"])


def test_standard_input_with_no_state_leaves_no_trace(days, tmp_path):
    assert "Found 1 medium" in run("scan", "-", "--no-state", stdin=(days / "tuesday.pcap").read_bytes())
    assert "no packets" in run("scan", "-", "--no-state", stdin=Wire().pcap())
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("args", "named"),
    [
        (["scan", "missing.pcap"], "missing.pcap: No such file"),
        (["scan", __file__], "test_commands.py: not a"),
        (["confirm", "%"], "%: no incident"),
        (["scan", "-", "--only", "x"], "--only x"),
    ],
)
def test_bad_input_gives_one_line_and_exit_2(args, named):
    said = run(*args, status=2)
    assert named in said
    assert said.count("\n") == 1


def test_text_from_traffic_stays_text(tmp_path):
    user = "<script>[red]\x1b[2J"
    (tmp_path / "a.pcap").write_bytes(attempts([ftp(user, f"guess{n}", False) for n in range(12)]).pcap())
    assert "<script>[red]\\x1b[2J" in run("scan", tmp_path / "a.pcap", "--out", tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_wireshark_filters_show_the_incidents_packets(days, tmp_path):
    chance = Random(1)
    (tmp_path / "dns.pcap").write_bytes(
        lookups([f"{encoded(chance, 'hex', 40)}.example.net" for _ in range(30)] + ["other.example"]).pcap()
    )
    for capture, packets in ((days / "tuesday.pcap", 2000), (tmp_path / "dns.pcap", 60)):
        shown = subprocess.run(
            ["tshark", "-n", "-r", capture, "-Y", epitope.scan(capture).incidents[0].traffic.wireshark()],
            capture_output=True,
            check=True,
        )
        assert shown.stdout.count(b"\n") == packets


@pytest.mark.parametrize("command", ["signatures list --json", "blocklist --format nftables"])
def test_output_that_cannot_be_written_is_an_error(command, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "epitope", *command.split()], stdout=full, stderr=-1, text=True)
    assert (done.returncode, done.stderr) == (2, "epitope: writing the output: No space left on device\n")
