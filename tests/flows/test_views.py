import struct
from random import Random
from statistics import stdev, variance

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import epitope
from epitope.capture.packets import ACK, FIN, PSH, RST, SYN
from epitope.flows.schema import FLOW_SCHEMA
from epitope.settings import FlowSettings
from epitope.sources.tables import names
from epitope.sources.tables.flow_rows import VIEWS, looks_across_flows, rows_for
from epitope.sources.tables.layouts import LAYOUTS
from epitope.sources.tables.views.windows import Window
from epitope.synthetic.payloads import http_request
from epitope.synthetic.story import port_scan
from epitope.synthetic.wire import START, Wire, tcp
from tests.support import CLIENT, SERVER, has, read, saved

ECE, CWR = 64, 128
# Time, side, flags, payload, sequence number, bytes of options.
TALK = [
    (0, 0, SYN | ECE | CWR, 0, 2**32 - 150, 20),
    (0.25, 1, SYN | ACK | ECE, 0, 500, 8),
    (0.75, 0, ACK, 0, 2**32 - 149, 12),
    (1, 0, ACK, 100, 2**32 - 149, 12),
    (1.25, 0, ACK, 100, 2**32 - 49, 12),
    (1.5, 0, ACK, 100, 51, 12),
    (1.75, 0, ACK, 100, 51, 12),
    (2, 0, PSH | ACK, 50, 151, 12),
    (8, 1, PSH | ACK, 300, 501, 0),
    (12, 0, FIN | ACK, 0, 201, 12),
    (22, 1, FIN | ACK, 0, 801, 0),
]


def conversation(steps, ports=(40000, 80)):
    wire = Wire()
    for time, side, flags, size, seq, options in steps:
        segment = bytearray(tcp(ports[:: 1 - 2 * side], flags, b"\x01" * options + bytes(size), seq=seq))
        segment[12] += options // 4 << 4
        wire.send(time, *(CLIENT, SERVER)[:: 1 - 2 * side], 6, bytes(segment))
    return wire


def viewed(wire, features, **options):
    with saved(wire) as paths:
        return pl.concat(epitope.read_flows(paths, features=features, **options)).to_dicts()


def about(row, **expected):
    assert {name: row[name] for name in expected} == approx(expected)


def test_cic_worked_out_by_hand():
    [row] = viewed(conversation(TALK), "cic")
    assert tuple(row) == names.CIC
    has(row, flow_id=f"{CLIENT}-{SERVER}-40000-80-6", dst_port=80, protocol=6, icmp_type=-1, flow_duration=22e6)
    has(row, tot_fwd_pkts=8, tot_bwd_pkts=3, totlen_fwd_pkts=450, totlen_bwd_pkts=300, down_up_ratio=3 / 8)
    sent, back = [0, 0, 100, 100, 100, 100, 50, 0], [0, 300, 0]
    about(row, fwd_pkt_len_mean=56.25, fwd_pkt_len_std=stdev(sent), bwd_pkt_len_std=stdev(back), pkt_len_max=300)
    about(row, pkt_len_mean=750 / 11, pkt_len_var=variance(sent + back), flow_byts_s=750 / 22, flow_pkts_s=0.5)
    gaps = [0.25, 0.5, 0.25, 0.25, 0.25, 0.25, 0.25, 6, 4, 10]
    about(row, flow_iat_mean=2.2e6, flow_iat_std=stdev(gaps) * 1e6, flow_iat_min=250_000, flow_iat_max=10e6)
    about(row, fwd_iat_tot=12e6, bwd_iat_tot=21.75e6, bwd_iat_min=7.75e6, bwd_iat_std=stdev([7.75, 14]) * 1e6)
    has(row, fwd_header_len=40 + 7 * 32, bwd_header_len=68, fwd_seg_size_min=32, fwd_act_data_pkts=5)
    has(row, syn_flag_cnt=2, fin_flag_cnt=2, ack_flag_cnt=10, ece_flag_cnt=2, cwr_flag_cnt=1, fwd_psh_flags=1)
    has(row, fwd_byts_b_avg=450, fwd_pkts_b_avg=5, fwd_blk_rate_avg=450, bwd_byts_b_avg=0, bwd_blk_rate_avg=0)
    has(row, subflow_fwd_pkts=2, subflow_fwd_byts=112, subflow_bwd_byts=75, init_bwd_win_byts=64240)
    about(row, active_mean=3e6, active_min=2e6, active_max=4e6, active_std=stdev([2, 4]) * 1e6)
    about(row, idle_mean=8e6, idle_min=6e6, idle_max=10e6, idle_std=stdev([6, 10]) * 1e6)


def test_cic_of_one_datagram_lacks_only_its_rates():
    wire = Wire()
    wire.exchange(0, CLIENT, SERVER, 9999, bytes(30), None)
    [row] = viewed(wire, "cic")
    assert [name for name, value in row.items() if value is None] == ["flow_byts_s", "flow_pkts_s"]
    has(row, fwd_header_len=8, fwd_seg_size_min=8, init_fwd_win_byts=-1, flow_iat_min=0, pkt_len_std=0, pkt_len_min=30)


def test_a_bulk_is_ended_by_an_answer_or_a_pause():
    times_and_sides = [(0, 0), (0.1, 0), (0.2, 0), (0.3, 1), (0.4, 0), (0.5, 0), (0.6, 0), (2, 0)]
    steps = [(time, side, ACK, 10, 10 * number, 0) for number, (time, side) in enumerate(times_and_sides)]
    has(viewed(conversation(steps), "cic")[0], fwd_pkts_b_avg=0, fwd_act_data_pkts=7)


def test_a_continued_flow_is_measured_afresh():
    settings = epitope.Settings(flows=FlowSettings(active_seconds=10))
    first, second, _ = viewed(conversation([*TALK[:-1], (13, 1, ACK, 0, 801, 0), TALK[-1]]), "cic", settings=settings)
    has(first, tot_fwd_pkts=7, idle_max=6e6, fwd_pkts_b_avg=5)
    has(second, flow_iat_min=1e6, flow_iat_max=1e6, idle_max=0, fwd_pkts_b_avg=0, fwd_header_len=32, ece_flag_cnt=0)


def test_unsw_worked_out_by_hand():
    [row] = viewed(conversation(TALK), "unsw")
    has(row, proto="tcp", state="FIN", service="-", dur=22, spkts=8, sbytes=874, dbytes=428, smean=109, dmean=143)
    about(row, sload=(874 - 109) * 8 / 22, rate=10 / 22, dinpkt=10875, djit=3125, synack=0.25, ackdat=0.5, tcprtt=0.75)
    has(row, sloss=1, dloss=0, swin=255, sttl=64, stcpb=2**32 - 150, dtcpb=500, stime=START, ltime=START + 22)
    has(row, ct_srv_src=1, trans_depth=0, is_ftp_login=0, response_body_len=None, ct_state_ttl=None)


def test_unsw_spells_as_published_and_counts_the_last_hundred():
    wire = Wire()
    for number in range(120):
        wire.exchange(number / 10, CLIENT, f"10.0.1.{number % 2}", 9999, b"x", None)
    wire.connect(20, CLIENT, SERVER, 80).say(0, http_request("h"))
    wire.ping(21, "10.0.0.6", SERVER, b"", b"")
    *_, datagram, web, ping = sorted(viewed(wire, "unsw"), key=lambda row: (row["ltime"], row["sport"]))
    has(datagram, state="INT", ct_src_ltm=100, ct_dst_ltm=50, ct_src_dport_ltm=100, ct_dst_sport_ltm=1, ct_srv_dst=50)
    has(web, state="CON", service="http", trans_depth=1, ct_flw_http_mthd=1, ct_src_ltm=100, ct_srv_src=1)
    has(ping, proto="icmp", state="ECO", ct_dst_ltm=2, ct_dst_src_ltm=1)
    assert [names.UNSW_PROTOCOLS.index(name) for name in ("gre", "ospf", "pim", "sctp")] == [47, 89, 103, 132]


@pytest.mark.parametrize(
    ("flag", "steps"),
    {
        "S0": [(0, SYN)],
        "REJ": [(0, SYN), (1, RST | ACK)],
        "RSTOS0": [(0, SYN), (0, RST)],
        "SH": [(0, SYN), (0, FIN)],
        "OTH": [(0, ACK), (1, ACK)],
        "S1": [(0, SYN), (1, SYN | ACK), (0, ACK)],
        "S2": [(0, SYN), (1, SYN | ACK), (0, FIN | ACK)],
        "S3": [(0, SYN), (1, SYN | ACK), (0, ACK), (1, FIN | ACK)],
        "RSTO": [(0, SYN), (1, SYN | ACK), (0, RST)],
        "RSTR": [(0, SYN), (1, SYN | ACK), (0, ACK), (1, RST)],
        "SF": [(0, SYN), (1, SYN | ACK), (0, FIN | ACK), (1, FIN | ACK)],
    }.items(),
)
def test_kdd_flags(flag, steps):
    [row] = viewed(conversation([(at / 10, side, flags, 0, at, 0) for at, (side, flags) in enumerate(steps)]), "kdd")
    assert row["flag"] == flag


def test_kdd_worked_out_by_hand():
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 80).ask(bytes(10), bytes(20)).close()
    wire.send(3, CLIENT, SERVER, 6, tcp((5000, 23), SYN))
    wire.send(3.5, CLIENT, SERVER, 6, tcp((5000, 1000), SYN))
    wire.send(3.6, SERVER, CLIENT, 6, tcp((1000, 5000), RST | ACK))
    wire.send(4, CLIENT, "10.0.0.8", 6, tcp((5001, 80), SYN))
    wire.connect(4.5, CLIENT, SERVER, 80).ask(bytes(11), bytes(22)).wait(1.9).close()
    wire.send(9, CLIENT, SERVER, 1, struct.pack(">B7x", 0) + bytes(1024))
    rows = viewed(wire, "kdd")
    assert sorted(row["service"] for row in rows) == ["ecr_i", "http", "http", "http", "private", "telnet"]
    assert [row["src_bytes"] for row in rows if row["service"] == "ecr_i"] == [1032]
    [row] = [row for row in rows if row["src_bytes"] == 11]
    has(row, duration=1, protocol_type="tcp", flag="SF", dst_bytes=22, land=0, num_failed_logins=0, hot=None)
    has(row, count=3, serror_rate=0.33, rerror_rate=0.33, same_srv_rate=0.33, diff_srv_rate=1)
    has(row, srv_count=2, srv_serror_rate=0.5, srv_rerror_rate=0, srv_diff_host_rate=1)
    has(row, dst_host_count=4, dst_host_same_srv_rate=0.5, dst_host_diff_srv_rate=0.75, dst_host_serror_rate=0.25)
    has(row, dst_host_srv_count=3, dst_host_srv_diff_host_rate=0.67, dst_host_same_src_port_rate=0.25)


def test_windows_agree_with_counting_one_by_one():
    random = Random(1)
    records = [(random.randrange(40), random.choice([*"abc", None]), random.randrange(5)) for _ in range(300)]
    rows = pl.DataFrame(records, ["second", "key", "value"], orient="row")
    rows = rows.with_columns(time=pl.from_epoch("second"), odd=pl.col("value") % 2 == 1)
    order = sorted(range(len(records)), key=lambda at: records[at][0])
    for window, is_recent in (
        (Window.of_rows(rows, "time", 20), lambda back, seconds: back < 20),
        (Window.of_seconds(rows, "time", 2), lambda back, seconds: seconds <= 2),
    ):
        peers = window.sharing("key")
        found = list(zip(peers.count(), peers.having("odd"), peers.distinct("value"), strict=True))
        for place, at in enumerate(order):
            second, key, _ = records[at]
            earlier = enumerate(records[each] for each in order[place::-1])
            values = [value for back, (then, own, value) in earlier if own == key and is_recent(back, second - then)]
            assert found[at] == (len(values), sum(value % 2 for value in values), len(set(values)))


@pytest.fixture(scope="module")
def tuesday(days):
    return read((days / "tuesday.pcap").read_bytes())[0]["flows"]


@pytest.mark.parametrize("layout", VIEWS)
def test_rows_for_a_model(layout, tuesday):
    rows, none = rows_for(tuesday, layout), rows_for(FLOW_SCHEMA.to_frame(), layout)
    assert (rows.schema, len(none)) == (none.schema, 0)
    assert rows["_time"].equals(tuesday["start"])
    assert set(VIEWS[layout].names) - set(rows.columns) == set(LAYOUTS[layout].beyond_packets)
    assert {name for name in rows.columns if rows[name].null_count()} <= {"flow_byts_s", "flow_pkts_s"}
    assert rows[50:].equals(rows_for(tuesday[50:], layout)) != looks_across_flows(layout)
    in_parts = pl.concat(VIEWS[layout].rows(tuesday.iter_slices(97)))
    assert_frame_equal(in_parts.drop(LAYOUTS[layout].beyond_packets), rows.drop("^_.*$"))


def test_what_a_log_does_not_tell_is_null(tmp_path):
    (tmp_path / "log").write_text(
        "StartTime,Dur,Proto,SrcAddr,DstAddr,SrcPkts,DstPkts\n1e9,2,tcp,10.0.0.1,10.0.0.2,3,2\n"
    )
    [row] = pl.concat(epitope.read_flows(tmp_path / "log", features="cic")).to_dicts()
    has(row, flow_iat_mean=500_000, flow_iat_std=None, idle_max=None, fwd_header_len=None, syn_flag_cnt=None)


def test_an_unknown_view_is_refused(days):
    with pytest.raises(epitope.EpitopeError, match="native, cic, kdd and unsw"):
        epitope.read_flows(days / "monday.pcap", features="nsl")


@pytest.mark.parametrize("layout", VIEWS)
def test_a_model_of_a_table_finds_the_same_attack_in_traffic(layout, days, tmp_path):
    def scanning(scanner):
        wire = Wire()
        port_scan(wire, 10, scanner, SERVER)
        return wire

    with saved(scanning("10.0.0.66"), scanning("10.0.0.77")) as (known, new):
        parts = []
        for label, capture in (("normal", days / "monday.pcap"), ("probe", known)):
            epitope.write_flows(capture, tmp_path / "view.csv", features=layout)
            parts.append(pl.read_csv(tmp_path / "view.csv", infer_schema=False).with_columns(label=pl.lit(label)))
        table = pl.concat(parts).with_columns(pl.col(LAYOUTS[layout].beyond_packets).fill_null("1"))
        table.write_csv(tmp_path / "table.csv")
        epitope.train(tmp_path / "table.csv", tmp_path / "model", from_packets=True, false_alarms=0.01)
        [incident] = epitope.scan(new, model=tmp_path / "model", only=[epitope.Stage.MODEL]).incidents
        assert incident.actors == ["10.0.0.77"]
        epitope.score(new, tmp_path / "scores.csv", model=tmp_path / "model")
        assert pl.read_csv(tmp_path / "scores.csv")["attack"].mean() > 0.9
        if LAYOUTS[layout].beyond_packets:
            epitope.train(tmp_path / "table.csv", tmp_path / "model", false_alarms=0.01)
            with pytest.raises(epitope.EpitopeError, match=LAYOUTS[layout].beyond_packets[0]):
                epitope.scan(new, model=tmp_path / "model")
