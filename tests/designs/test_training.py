import json

import polars as pl
import pytest

import epitope
from epitope.designs.design import COMPARED
from epitope.outputs import evaluation, healing
from tests.models.rows import table


@pytest.fixture
def saved(tmp_path):
    def save(rows, name="rows.csv"):
        rows.write_csv(tmp_path / name)
        return tmp_path / name

    return save


@pytest.fixture
def scored(saved, tmp_path):
    def score(rows, **options):
        epitope.score(saved(rows, "test.csv"), tmp_path / "scores.csv", model=tmp_path / "model", **options)
        return pl.read_csv(tmp_path / "scores.csv").hstack(rows.select("label"))

    return score


@pytest.mark.parametrize("design", COMPARED)
def test_each_design_finds_and_names_attacks_in_any_row_order(design, saved, scored, tmp_path):
    epitope.train(saved(table(2000)), tmp_path / "model", design=design, false_alarms=0.02)
    rows = table(1000, seed=1).with_row_index("id")
    scores, backwards = scored(rows), scored(rows.reverse()).reverse()
    assert (scores["family"] == scores["label"]).mean() > 0.85
    assert scores["attack"].equals(backwards["attack"])
    assert (scores["because"].is_not_null() == (scores["attack"] == 1)).all()


def test_the_false_alarm_rate_is_kept_and_a_new_family_is_unknown(saved, scored, tmp_path):
    model = epitope.train(saved(table(12000)), tmp_path / "model", false_alarms=0.01)
    assert model.columns.names == ["proto", "service", "size", "packets", "seconds", "noise"]
    assert "time and src_ip" in model.provenance["notes"][0]
    scores = scored(table(12000, seed=1, families=["leak"]))
    normal, leaks = (scores.filter(label=name) for name in ("normal", "leak"))
    assert 0.004 < normal["attack"].mean() < 0.016
    assert (leaks["family"] == "unknown").mean() > 0.8
    assert leaks["because"].str.starts_with("seconds").mean() > 0.8


def test_row_order_is_never_taken_for_time(saved, tmp_path):
    model = epitope.train(saved(table().drop("time").sort("label")), tmp_path / "model", design="elm-hmm")
    assert model.detector.names == ["select"]
    assert any("hmm part is off" in note for note in model.provenance["notes"])


def test_a_model_says_what_is_wrong(saved, scored, tmp_path):
    epitope.train(saved(table()), tmp_path / "model", design="elm-hmm")
    for column, cause in (("size", "lacks the model's columns size"), ("time", "source address and time")):
        with pytest.raises(epitope.EpitopeError, match=rf"test\.csv: .*{cause}"):
            scored(table().drop(column))
    content = (tmp_path / "model").read_bytes()
    flipped = content[:-5] + bytes([content[-5] ^ 1]) + content[-4:]
    for damaged, cause in ((flipped, "damaged"), (content.replace(b'version\\": 1', b'version\\": 9'), "newer")):
        (tmp_path / "model").write_bytes(damaged)
        with pytest.raises(epitope.EpitopeError, match=f"model: .*{cause}"):
            scored(table())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[detect]\npart = "oak"', "detect: `part` must be one of"),
        ('[detect]\npart = "tree"\nheight = 3', "detect.height: tree has no such setting"),
        ('[detect]\npart = "vote"\nmembers = [{part = "tree", depth = 0}]', "members.0: depth must be above zero"),
        ("[detect", "not valid TOML"),
    ],
)
def test_a_faulty_design_is_named(text, cause, saved, tmp_path):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(epitope.EpitopeError, match=rf"own\.toml: .*{cause}"):
        epitope.train(saved(table()), tmp_path / "model", design=tmp_path / "own.toml")


def test_the_analyser_promotes_a_service_only_when_it_is_suspected_often(saved, scored, tmp_path):
    epitope.train(saved(table(2000)), tmp_path / "model", design="hadm", false_alarms=0.02)
    floods = table(400, seed=2).filter(label="flood").with_columns(service=pl.lit("ntp"))
    assert scored(floods.head(3)).select("attack", "family").unique().rows() == [(0, "unknown")]
    assert scored(floods.head(20))["attack"].sum() == 20


def test_evaluation_gives_baselines_and_warns_of_shared_rows(saved, tmp_path):
    rows = table().with_columns(pl.col("label").replace("probe", "<b>probe"))
    result = epitope.evaluate(saved(rows), test=saved(rows.head(500), "test.csv"), designs=["vote"], false_alarms=0.05)
    figures = {each.name: each.figures for each in result.results}
    assert figures["always the commoner answer"].accuracy == (rows.head(500)["label"] == "normal").mean()
    assert figures["vote"].recall == figures["the best single column"].detection_at["1%"] == 1
    assert "500 of 500 test rows are also training rows" in result.notes[-1]
    evaluation.write_folder(result, tmp_path)
    assert "<b>probe" not in (tmp_path / "evaluation.html").read_text()
    assert json.loads((tmp_path / "evaluation.json").read_text())["results"][0]["figures"]["rows"] == 500


@pytest.mark.parametrize(("split", "tested"), [("folds", 1200), ("time", 360)])
def test_a_sweep_runs_on_each_split(split, tested, saved):
    result = epitope.evaluate(saved(table()), split=split, folds=2, designs=["elm-hmm"], sweep=("neurons", [1, 50]))
    few, many = (each for each in result.results if "member 1" in each.name)
    assert (many.figures.rows, few.figures.roc_auc < many.figures.roc_auc) == (tested, True)


def test_a_family_left_out_is_found_by_novelty_alone(saved, tmp_path):
    (tmp_path / "tree.toml").write_text('[detect]\npart = "tree"')
    rows, designs = saved(table(3000, families=["flood", "leak"])), ["hybrid", tmp_path / "tree.toml"]
    hybrid, tree, *_ = epitope.evaluate(rows, split="family", designs=designs, false_alarms=0.02).results
    assert tree.figures.family_recall["leak"] < 0.1 < 0.7 < hybrid.figures.family_recall["leak"]


def test_healing_moves_a_new_family_into_the_first_stage(saved, tmp_path):
    rounds = epitope.evaluate_healing(saved(table(5000, families=["leak"])), design="baseline", false_alarms=0.02)
    taught = [each for each in rounds if each.scenario == "a person, 20% wrong"]
    assert (taught[0].caught_first, taught[0].load) == (0, 1)
    assert taught[-1].caught_first > 0.95 and taught[-1].load < 0.7 and taught[-1].false_alarms == 0
    healing.write_folder(rounds, tmp_path)
    assert (tmp_path / "evaluation.html").read_text().count("<polyline") == 12
