import json

import polars as pl
import pytest

import epitope
from epitope.flows.domains import registrable_domain
from epitope.flows.schema import FILE_SCHEMA
from epitope.synthetic.payloads import http_request
from epitope.synthetic.wire import Wire
from tests.support import CLIENT, SERVER, saved


def test_each_format_holds_the_same_flows(days, tmp_path):
    counts = {
        suffix: epitope.write_flows(days / "tuesday.pcap", tmp_path / f"f.{suffix}")
        for suffix in ("parquet", "csv", "jsonl")
    }
    parquet = pl.read_parquet(tmp_path / "f.parquet")
    assert parquet.schema == FILE_SCHEMA
    assert set(counts.values()) == {len(parquet)}
    assert pl.read_csv(tmp_path / "f.csv", infer_schema=False)["community_id"].equals(parquet["community_id"])
    assert [json.loads(line)["sni"] for line in (tmp_path / "f.jsonl").read_text().splitlines()] == parquet[
        "sni"
    ].to_list()


def test_a_formula_from_traffic_stays_text_in_csv(tmp_path):
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 80).say(0, http_request("h", headers="User-Agent: =1+1\r\n"))
    with saved(wire) as paths:
        epitope.write_flows(paths, tmp_path / "f.csv")
    assert pl.read_csv(tmp_path / "f.csv")["http_user_agent"].to_list() == ["'=1+1"]


def test_a_failed_run_leaves_the_old_file(tmp_path):
    out = tmp_path / "f.parquet"
    out.write_text("old")
    with saved(Wire(frames=[(0, b"x")]).pcap(link=147)) as paths, pytest.raises(epitope.EpitopeError):
        epitope.write_flows(paths, out)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("f.parquet", "old")]


def test_registrable_domains():
    domains = {
        "a.b.example.com": "example.com",
        "www.example.co.uk": "example.co.uk",
        "x.me.duckdns.org": "me.duckdns.org",
        "host": "host",
    }
    assert pl.DataFrame({"n": list(domains)}).select(registrable_domain(pl.col("n"))).to_series().to_list() == list(
        domains.values()
    )


def test_a_url_is_not_taken_for_a_local_folder(days, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(epitope.EpitopeError, match="only --spark writes to a URL"):
        epitope.write_flows(days / "tuesday.pcap", "s3a://bucket/flows.parquet")
    assert list(tmp_path.iterdir()) == []
