"""What each released format stored still opens, whole. The samples come from made-up traffic, and never change."""

import gzip
from pathlib import Path

import polars as pl
import pytest

import epitope
from tests.models.rows import table
from tests.support import only

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda p: p.name
)


def test_a_state_keeps_its_incidents_signatures_and_baseline(folder, state, days):
    state.folder.mkdir()
    (state.folder / "epitope.sqlite").write_bytes(gzip.decompress((folder / "state.sqlite.gz").read_bytes()))
    stored = {each.kind: each for each in state.incidents(everything=True)}
    assert {kind: each.status for kind, each in stored.items()} == {"anomaly": "confirmed", "port_scan": "open"}
    assert (len(state.flows(stored["anomaly"])), len(state.benign_rows())) == (40, 1400)
    assert (len(state.suppressions()), len(state.families()), state.audit()[0].who) == (1, 1, "analyst")
    only(epitope.scan(days / "wednesday.pcap", state=state, only=[epitope.Stage.BASELINE]).incidents, "anomaly")
    only(epitope.scan(days / "wednesday.pcap", state=state).incidents, "learned")


def test_a_signature_file_still_catches_its_attack(folder, state, days):
    epitope.learn(days / "monday.pcap", state)
    epitope.import_signatures(folder / "signatures.toml", state)
    only(epitope.scan(days / "wednesday.pcap", state=state).incidents, "learned")


def test_a_model_still_names_its_attacks(folder, tmp_path):
    (rows := table(400, seed=1)).write_csv(tmp_path / "rows.csv")
    epitope.score(tmp_path / "rows.csv", tmp_path / "scores.csv", model=folder / "model.safetensors")
    assert (pl.read_csv(tmp_path / "scores.csv")["family"] == rows["label"]).mean() > 0.85
