import re
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

import epitope
from tests.support import has

ISCX_MAPPING = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/tables.md").read_text(), re.DOTALL)[1]
ISCX = (
    "appName,totalSourceBytes,totalDestinationBytes,totalDestinationPackets,totalSourcePackets,"
    "sourceTCPFlagsDescription,destinationTCPFlagsDescription,source,protocolName,sourcePort,destination,"
    "destinationPort,startDateTime,stopDateTime,Label\n"
    'HTTPWeb,700,9000,8,6,"F,S,P,A",F;S;P;A,10.0.0.1,tcp_ip,4000,10.0.0.2,80,6/12/2010 23:57,6/12/2010 23:59,Normal\n'
    "Unknown_TCP,64,0,0,1,S,N/A,10.0.0.1,tcp_ip,4001,10.0.0.2,81,6/13/2010 1:02,6/13/2010 1:02,Attack\n"
)
CIC_HEADER = (
    " Source IP, Source Port, Destination IP, Destination Port, Protocol, Timestamp, Flow Duration, Total Fwd Packets,"
    " Total Backward Packets,Total Length of Fwd Packets, Total Length of Bwd Packets, Init_Win_bytes_backward, Label\n"
)


def flows_of(path):
    return pl.concat(epitope.read_flows(path)).to_dicts()


@pytest.fixture
def save(tmp_path):
    def saved(text, mapping=None):
        (tmp_path / "t.csv").write_text(text)
        if mapping:
            (tmp_path / "columns.toml").write_text(mapping)
        return tmp_path / "t.csv"

    return saved


def test_iscx_through_the_documented_mapping(save, tmp_path):
    web, probe = flows_of(save(ISCX, ISCX_MAPPING))
    has(web, start=datetime(2010, 6, 13, 2, 57, tzinfo=UTC), duration=120, proto="TCP", state="closed", source="table")
    has(web, src_ip="10.0.0.1", dest_port=80, pkts_toserver=6, bytes_toclient=9000, flags_toclient="FSPA")
    has(probe, state="unanswered", flags_toserver="S", flags_toclient=None, payload_toserver=None)
    assert epitope.scan(tmp_path).summary["warnings"] == []


def test_parquet_through_a_mapping(tmp_path):
    row = {"At": datetime(2024, 1, 2, 12), "a": "10.0.0.1", "b": "10.0.0.2", "p": 17, "ms": 1500, "n": 2, "size": 100}
    pl.DataFrame([row]).write_parquet(tmp_path / "t")
    columns = 'start="at", src_ip="a", dest_ip="b", proto="p", duration="ms", pkts_toserver="n", bytes_toserver="size"'
    (tmp_path / "columns.toml").write_text(f'duration_unit="ms"\nbytes="ip"\ntime_zone="CET"\ncolumns={{{columns}}}')
    [flow] = flows_of(tmp_path / "t")
    has(flow, start=datetime(2024, 1, 2, 11, tzinfo=UTC), proto="UDP", duration=1.5, bytes_toserver=128)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"source"', '"origin"', r"t\.csv: it has no column origin"),
        ("src_ip", "sender", r"columns\.toml: sender is not one of"),
        ('proto = "protocolName"', "", "lacks proto"),
        ("America/Halifax", "Atlantis", "Atlantis is not a time zone"),
        ("[columns]", "[columns", r"columns\.toml: .*line"),
        ("time_format", "# time_format", "day or month first"),
    ],
)
def test_a_wrong_mapping_is_explained(old, new, message, save):
    with pytest.raises(epitope.EpitopeError, match=message):
        flows_of(save(ISCX, ISCX_MAPPING.replace(old, new)))


def test_a_scan_in_a_cic_file_is_found(save):
    rows = "".join(f"10.0.0.1,4000,10.0.0.2,{port},6,7/7/2017 2:51,50,1,1,0,6,0,PortScan\n" for port in range(1, 400))
    path = save(CIC_HEADER + rows + "nobody,1,10.0.0.2,1,6,7/7/2017 2:51,1,1,1,0,0,0,BENIGN\n")
    has(
        flows_of(path)[0],
        start=datetime(2017, 7, 7, 14, 51, tzinfo=UTC),
        duration=pytest.approx(50e-6),
        bytes_toserver=None,
    )
    result = epitope.scan(path)
    assert [(each.kind, each.actors) for each in result.incidents] == [("port_scan", ["10.0.0.1"])]
    assert result.summary["records"]["skipped"] == {"bad_row": 1}


def test_unsws_raw_file_has_no_header(save):
    start = "10.0.0.1,0x0fa0,10.0.0.2,53,udp,CON,0.5,132,164,31,29,0,0,dns,0,0,2,2" + ",0" * 10 + ",1421927414"
    [flow] = flows_of(save(start + ",0" * 18 + ",,0\n"))
    has(flow, src_port=4000, app_proto="dns", state="established", duration=0.5, bytes_toserver=160, pkts_toclient=2)


@pytest.mark.parametrize("text", ["0,tcp,http,SF" + ",0" * 37 + ",normal\n", "size,label\n1,normal\n"])
def test_a_table_without_addresses_points_to_score(text, save):
    with pytest.raises(epitope.EpitopeError, match=r"t\.csv: .*`epitope score "):
        epitope.scan(save(text))


@pytest.mark.parametrize(
    "log",
    [
        "ts,id.orig_h,id.resp_h,conn_state,duration\n1e9,10.0.0.1,10.0.0.2,SF,{}\n",
        "StartTime,Proto,SrcAddr,DstAddr,Dur\n1e9,tcp,10.0.0.1,10.0.0.2,{}\n",
        "ts,pr,sa,da,td\n1e9,tcp,10.0.0.1,10.0.0.2,{}\n",
        CIC_HEADER + "10.0.0.1,4000,10.0.0.2,80,6,7/7/2017 2:51,{},1,1,0,0,0,BENIGN\n",
    ],
)
def test_an_unreadable_duration_is_null(log, save, tmp_path):
    assert flows_of(save(log.format("0")))[0]["duration"] == 0
    epitope.write_flows(save(log.format("long")), tmp_path / "flows.csv")
    for [flow] in map(flows_of, (tmp_path / "t.csv", tmp_path / "flows.csv")):
        has(flow, duration=None, end=flow["start"])


def test_the_published_port_scan_is_found(corpus):
    found = epitope.scan(corpus / "datasets/cic-ids2017-improved/Portscan_5000.csv.xz").incidents
    assert {(each.kind, *each.actors) for each in found} == {("port_scan", "172.16.0.1")}
