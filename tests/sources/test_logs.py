import gzip
import json
import shutil
import subprocess
from random import Random

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import epitope
from epitope.synthetic.story import port_scan
from epitope.synthetic.wire import START, Wire, tcp
from tests.detect.test_channels import encoded
from tests.detect.test_probing import strangers
from tests.support import CLIENT, SERVER, has, only

FIELDS = ["ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto"]
CONN = [
    *FIELDS,
    "duration",
    "orig_bytes",
    "resp_bytes",
    "conn_state",
    "history",
    "orig_pkts",
    "orig_ip_bytes",
    "resp_pkts",
    "resp_ip_bytes",
]
PORTS = range(1, 41)
ROWS = [
    [START + port + 0.5, f"C{port}", CLIENT, 40000, SERVER, port, "tcp", 0.25, 0, 0, "REJ", "Sr", 1, 40, 1, 40]
    for port in PORTS
]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def tsv(fields, rows):
    return "#separator \\x09\n" + lines([["#fields", *fields], *rows], "\t") + "#close\tnow\n"


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def clock(port):
    return f"2026-01-05 09:00:{port:02}.500"


def eve(port, **fields):
    time = clock(port).replace(" ", "T") + "000+0000"
    flow = {
        "start": time,
        "end": time,
        "pkts_toserver": 1,
        "pkts_toclient": 1,
        "bytes_toserver": 54,
        "bytes_toclient": 54,
    }
    ends = {"src_ip": CLIENT, "src_port": 40000, "dest_ip": SERVER, "dest_port": port, "proto": "TCP", "flow_id": port}
    return {
        "timestamp": time,
        "event_type": "flow",
        **ends,
        "flow": flow,
        "tcp": {"tcp_flags_ts": "02", "tcp_flags_tc": "14"},
    } | fields


# The reply comes first, as an exporter may send it.
HALVES = [
    (clock(p), *ends)
    for p in PORTS
    for ends in ((SERVER, p, CLIENT, 40000, "...A.R.."), (CLIENT, 40000, SERVER, p, "......S."))
]
NFDUMP_JSON = [
    dict(
        zip(("first", "src4_addr", "src_port", "dst4_addr", "dst_port", "tcp_flags"), half, strict=True),
        proto=6,
        in_packets=1,
        in_bytes=40,
    )
    for half in HALVES
]
CSV = lines([CONN, *ROWS])
SAME_SCAN = {
    "zeek tsv": tsv(CONN, ROWS),
    "zeek with changing fields": tsv(CONN, ROWS[:9]) + tsv(CONN[::-1], [row[::-1] for row in ROWS[9:]]),
    "zeek json": json_lines(dict(zip(CONN, row, strict=True)) for row in ROWS[::-1]),
    "zeek csv": CSV,
    "csv from a spreadsheet": "\ufeffExport\r\n\r\n"
    + (
        lines([[f" {name.upper()}" for name in CONN], *ROWS[:9], [""] * 16, CONN, *ROWS[9:]], ";")
        .replace(".5;C", ",5;C")
        .replace("\n", "\r\n")
    ),
    "eve": json_lines(map(eve, PORTS)),
    "argus": "StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,SrcPkts\n"
    + lines(
        [clock(p).replace("-", "/"), 0, "tcp", CLIENT, 40000, SERVER, hex(p), "S_RA", 2, 108, 54, 1] for p in PORTS
    ),
    "nfdump csv": "ts,sa,sp,da,dp,flg,pr,ipkt,ibyt\n"
    + lines([*half, "TCP", 1, 40] for half in HALVES)
    + "Summary\nflows,bytes\n80,3200\n",
    "nfdump long": "Date first seen  Duration Proto\n"
    + "".join("{}  00:00:00.000 TCP  {}:{} ->  {}:{}  {}  0  1  40  1\n".format(*half) for half in HALVES)
    + "Summary: total flows: 80\n",
    "nfdump json": json.dumps(NFDUMP_JSON, indent=1),
    "nfdump ndjson": json_lines(NFDUMP_JSON),
}


@pytest.fixture
def save(tmp_path):
    def write(text, name="input"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def flows_of(path, **options):
    return pl.concat(epitope.read_flows(path, **options)).sort("start", "flow_id")


@pytest.mark.parametrize("name", SAME_SCAN)
def test_every_format_gives_the_same_flows_and_scan(save, name):
    path = save(gzip.compress(SAME_SCAN[name].encode()))
    first = flows_of(path).row(0, named=True)
    has(first, src_ip=CLIENT, dest_port=1, state="rejected", flags_toserver="S", bytes_toclient=54, ttl_toserver=None)
    assert first["start"].timestamp() == START + 1.5
    result = epitope.scan(path)
    assert only(result.incidents, "port_scan").evidence["ports"] == result.summary["flows"] == 40
    assert result.summary["records"]["skipped"] == {}
    assert "ARP spoofing" in result.summary["notices"][0]


@pytest.mark.parametrize("name", SAME_SCAN)
def test_any_damage_is_survived_or_refused_in_one_line(save, name):
    chance, survived = Random(name), 0
    for _ in range(12):
        content = bytearray(SAME_SCAN[name].encode())
        for _ in range(chance.choice([1, 20])):
            at = chance.randrange(len(content))
            content[at : at + chance.randrange(4)] = chance.choice(
                [b"", b'"', b"\xff", b"\n", b"\r", b"\0", b"{", b"-", b"9" * 30, b",", b"\t"]
            )
        try:
            records = epitope.scan(save(bytes(content))).summary["records"]
        except epitope.EpitopeError as error:
            assert "\n" not in str(error)
        else:
            survived += records["analysed"] > 0
    assert survived >= 6


@pytest.mark.parametrize("name", ["zeek tsv", "zeek json", "zeek csv", "eve", "nfdump long"])
def test_a_bad_row_is_counted_with_its_line(save, name):
    text = SAME_SCAN[name].split("\n")
    summary = epitope.scan(save("\n".join([*text[:5], "", '{"oops', *text[5:]]))).summary
    assert (summary["records"]["skipped"], summary["flows"]) == ({"bad_row": 1}, 40)
    assert summary["warnings"][0].endswith("line 7")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SAME_SCAN["argus"].replace("2026/01/05", "05/01/2026"), "day or month first"),
        (SAME_SCAN["argus"].replace("2026/01/05 09:00:01.500", "46027.375"), "day number"),
        (CSV.replace("\n", "\r"), "carriage return"),
        (tsv(["ts", "name"], []), "a Zeek log, but not"),
        (b"\x0c\xa5\x01\x00" + bytes(99), "nfdump -r"),
        (b"PAR1" + bytes(99), "damaged"),
    ],
    ids=range(6),
)
def test_refusals_name_the_file_and_cause(save, text, cause):
    with pytest.raises(epitope.EpitopeError, match=f"input: .*{cause}"):
        epitope.scan(save(text))


NAMES = [f"{encoded(Random(number), 'hex', 40)}.example.net" for number in range(30)]


@pytest.mark.parametrize(
    "text",
    [
        tsv(
            [*FIELDS, "query", "qtype"],
            [[*row[:5], 53, "udp", name, 1] for row, name in zip(ROWS, NAMES, strict=False)],
        ),
        json_lines(eve(53, event_type="dns", dns={"type": "query", "rrname": name, "rrtype": "A"}) for name in NAMES),
        json_lines(
            eve(53, event_type="dns", dns={"type": "request", "queries": [{"rrname": name, "rrtype": "A"}]})
            for name in NAMES
        ),
    ],
    ids=["zeek", "suricata 7", "suricata 8"],
)
def test_a_dns_log_alone_shows_a_tunnel(save, text):
    assert only(epitope.scan(save(text)).incidents, "dns_tunnel").domain == "example.net"


def test_a_folder_of_zeek_logs_is_read_together(save, tmp_path):
    save(tsv([*FIELDS[:6], "auth_success", "auth_attempts"], [[*row[:5], 22, "F", 3] for row in ROWS[:5]]), "ssh.log")
    save(tsv([*FIELDS[:6], "server_name", "established"], [[*ROWS[0][:6], "Box.example", "T"]]), "ssl.log")
    assert only(epitope.scan(tmp_path).incidents, "password_guessing").names == {SERVER: "box.example"}


def test_suricatas_alerts_are_evidence(save):
    alerts = [
        eve(1, event_type="alert", alert={"signature": rule, "severity": priority})
        for rule, priority in (("Bad", 1), ("Odd", 2), ("Meh", 3))
    ]
    found = epitope.scan(save(SAME_SCAN["eve"] + json_lines(alerts))).incidents
    assert [(each.kind, each.severity, each.evidence["other_ids_alerts"]) for each in found] == [
        ("port_scan", "high", 3)
    ]
    alone = epitope.scan(save(json_lines(alerts))).incidents
    assert [(each.kind, each.severity) for each in alone] == [("rule", "medium"), ("rule", "low")]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_our_own_flow_files_read_back(days, tmp_path, suffix):
    path = tmp_path / f"flows.{suffix}"
    epitope.write_flows(days / "tuesday.pcap", path)
    assert_frame_equal(flows_of(path), flows_of(days / "tuesday.pcap"))
    assert epitope.scan(path).incidents[0].explanation == epitope.scan(days / "tuesday.pcap").incidents[0].explanation
    with pytest.raises(epitope.EpitopeError, match="one of the inputs"):
        epitope.write_flows(path, path)


def test_logs_teach_and_heal(save, state, days, tmp_path):
    for name in ("monday", "wednesday", "tuesday"):
        columns = (
            "start",
            "end",
            "source",
            "src_ip",
            "src_port",
            "dest_ip",
            "dest_port",
            "proto",
            "^(pkts|bytes|payload|flags)_to.*$",
        )
        flows_of(days / f"{name}.pcap").with_columns(source=pl.lit("zeek")).select(columns).write_csv(tmp_path / name)
    epitope.learn(tmp_path / "monday", state)
    [anomaly] = [each for each in epitope.scan(tmp_path / "tuesday", state=state).incidents if each.kind == "anomaly"]
    state.confirm(anomaly.id)
    assert only(epitope.scan(tmp_path / "wednesday", state=state).incidents, "learned").actors == ["10.0.0.28"]


def test_a_pool_of_logs_cannot_vouch_for_columns_that_logs_lack(save, state, days):
    epitope.learn(
        save(
            tsv(
                CONN,
                [
                    [
                        START + n * n % 9973,
                        f"C{n}",
                        CLIENT,
                        2000 + n,
                        SERVER,
                        80,
                        "tcp",
                        1,
                        99,
                        99,
                        "SF",
                        "ShADadFf",
                        5,
                        400,
                        5,
                        400,
                    ]
                    for n in range(3000)
                ],
            )
        ),
        state,
    )
    wire = Wire()
    port_scan(wire, 0, "10.0.0.77", SERVER, 300)
    signatures = state.confirm(epitope.scan(save(wire.pcap()), state=state).incidents[0].id)
    [signature] = signatures  # by the spread of its probes, and not by their window, which Zeek does not log
    assert {each.feature for each in signature.conditions} == {"proto", "flags_toserver", "source_ports"}


@pytest.mark.skipif(not shutil.which("suricata"), reason="needs suricata")
def test_suricatas_log_of_a_capture_gives_the_same_incidents(save, tmp_path):
    wire = Wire()
    port_scan(wire, 0, CLIENT, SERVER, 200)
    for number, host in enumerate(strangers(3000)):
        wire.send(10 + number / 1000, host, "10.0.0.80", 6, tcp((2000 + number, 80), 2))
    for number in range(1, 100):
        wire.ping(20 + number / 10, "10.0.0.66", f"10.0.7.{number}", b"", None)
    capture = save(wire.pcap())
    subprocess.run(
        ["suricata", "-r", capture, "-S", "/dev/null", "-l", tmp_path, "-k", "none"], check=True, capture_output=True
    )
    found = [[(i.title, i.flows) for i in epitope.scan(path).incidents] for path in (capture, tmp_path / "eve.json")]
    assert found[0] == found[1]
    assert len(found[0]) == 3
