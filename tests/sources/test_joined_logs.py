import json

import polars as pl
import pytest

import epitope
from epitope.errors import EpitopeError
from epitope.settings import FlowSettings
from epitope.sources.source import Source

HEAD = "#separator \\x09\n#fields\tts\tid.orig_h\tid.resp_h\tconn_state\tservice\n"


def test_joined_zeek_logs_make_one_batch_and_keep_their_line_numbers(tmp_path, caplog):
    row = "1e9\t10.0.0.1\t10.0.0.2\tSF\t{}\n"
    (tmp_path / "conn.log").write_text((HEAD + row.format("http,ssl")) * 3 + row.format("#fields") + "junk\n")
    [flows] = epitope.read_flows(tmp_path / "conn.log")
    assert flows["app_proto"].to_list() == ["http"] * 3 + [None]
    assert "line 11" in caplog.text


def test_a_note_above_json_costs_no_record(tmp_path):
    zeek = {"ts": 1e9, "id.orig_h": "10.0.0.1", "id.resp_h": "10.0.0.2", "conn_state": "S0"}
    nfdump = {"first": "2024-01-02T03:04:05", "src4_addr": "10.0.0.1", "dst4_addr": "10.0.0.2", "proto": 17}
    for text in (json.dumps(zeek), json.dumps([nfdump], indent=1)):
        (tmp_path / "log").write_text(f"// Monday\n{text}\n")
        assert pl.concat(epitope.read_flows(tmp_path / "log"))["src_ip"].to_list() == ["10.0.0.1"]


def test_small_logs_are_read_together_and_each_answers_for_its_own_rows(tmp_path):
    header = "StartTime,Dur,Proto,SrcAddr,Sport,DstAddr,Dport,State,TotPkts,TotBytes\n"
    row = "{},1,tcp,10.0.0.1,4000,{},80,S_,1,60\n"
    (tmp_path / "a").write_text(header + row.format("2026/01/05 09:00:00", "10.0.0.2"))
    (tmp_path / "b").write_text(header + row.format("2026/01/05 09:00:01", "10.0.0.2") + row.format(1.7e9, "nowhere"))
    source = Source(tmp_path)
    assert [len(batch.flows) for batch in source.batches(FlowSettings())] == [2]
    assert source.account.warnings == [
        f"{tmp_path / 'b'}: skipped 1 row with no readable time, addresses or protocol: line 3"
    ]
    (tmp_path / "c").write_text(header + row.format("05/01/2026 09:00:00", "10.0.0.2"))
    with pytest.raises(EpitopeError, match=r"/c: the date 05/01/2026"):
        epitope.scan(tmp_path)
