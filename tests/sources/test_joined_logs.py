import json

import polars as pl

import epitope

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
