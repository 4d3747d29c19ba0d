import subprocess
import sys
import threading
from contextlib import contextmanager
from queue import Queue

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import epitope
from epitope import spark
from epitope.models.base import Run
from epitope.models.data import LARGEST
from epitope.models.parts import build
from epitope.spark.cluster import connected
from epitope.spark.mllib import _table, fit_in_mllib
from tests.models.rows import data, table
from tests.spark.conftest import PATIENCE

SEARCH = """
[detect]
part = "search"
folds = 2
candidates = [{ part = "tree", depth = 4 }, { part = "naive-bayes", smoothing = 1e6 }]
"""
WITHOUT_SPARK = """
import sys
sys.modules["pyspark"] = None
import epitope
epitope.score(sys.argv[1], sys.argv[2], model=sys.argv[3])
"""


@pytest.mark.parametrize(
    "part",
    [
        {"part": "logistic", "cost": 0.01},
        {"part": "svm", "kernel": "linear", "cost": 0.01},
        {"part": "tree", "depth": 5},
        {"part": "forest", "trees": 5, "depth": 5},
    ],
    ids=lambda part: part["part"],
)
def test_a_converted_model_answers_as_mllib_does(master, part):
    rows, unseen = data(), data(seed=1)
    rows.labels[::17] ^= 1  # so that trees must use the column that has gaps
    with connected(master) as cluster:
        ours, theirs = fit_in_mllib(cluster, build(part, "detect"), rows, Run())
        is_linear = hasattr(ours, "scaling")
        inputs = ours.scaling.apply(unseen.values) if is_linear else np.nan_to_num(unseen.values, nan=-LARGEST)
        with _table(cluster, np.ascontiguousarray(inputs), unseen.labels) as (features, _):
            answers = theirs.transform(features).select("rawPrediction" if is_linear else "probability").collect()
    expected = np.array([row[0][1] for row in answers])
    np.testing.assert_allclose(ours.score(unseen) if is_linear else ours.chances(unseen)[:, 1], expected, atol=0.01)
    assert ((ours.score(unseen) > 0) == unseen.labels).mean() > 0.9


def test_a_search_gives_a_model_that_needs_no_spark(master, tmp_path):
    rows, design, model, out = (tmp_path / name for name in ("rows.csv", "own.toml", "model", "scores.csv"))
    table().write_csv(rows)
    design.write_text(SEARCH)
    trained = spark.train(master, rows, model, design=design, false_alarms=0.02)
    assert "Of 2 candidates, 2-fold cross-validation chose tree (depth 4)." in trained.provenance["notes"]
    (unseen := table(seed=1)).write_csv(rows)
    subprocess.run([sys.executable, "-c", WITHOUT_SPARK, rows, out, model], check=True, timeout=PATIENCE)
    assert (pl.read_csv(out)["attack"] == (unseen["label"] != "normal")).mean() > 0.9


def test_a_vote_trains_and_scores_as_in_one_process(master, tmp_path):
    table().write_csv(rows := tmp_path / "rows.csv")
    epitope.train(rows, tmp_path / "local", design="vote", false_alarms=0.02)
    trained = spark.train(master, rows, tmp_path / "spark", design="vote", false_alarms=0.02)
    assert len(trained.detector.members) == 7
    unseen = [tmp_path / f"{seed}.csv" for seed in (2, 1)]
    for path in unseen:
        table(400, int(path.stem)).write_csv(path)
    counts = epitope.score(unseen, tmp_path / "local.csv", model=tmp_path / "local")
    apart = spark.Sizes(piece_bytes=1)
    assert spark.score(master, unseen, tmp_path / "spark.csv", model=tmp_path / "spark", sizes=apart) == counts
    assert 0 < counts[1] < counts[0] == 800
    assert_frame_equal(pl.read_csv(tmp_path / "spark.csv"), pl.read_csv(tmp_path / "local.csv"), abs_tol=1e-3)


def test_a_capture_is_scored_by_the_states_baseline(master, days, state, tmp_path):
    epitope.learn(days / "monday.pcap", state)
    counts = epitope.score(days / "tuesday.pcap", tmp_path / "local.csv", state=state)
    assert spark.score(master, days / "tuesday.pcap", tmp_path / "spark.csv", state=state) == counts
    assert counts[1]
    assert_frame_equal(*(pl.read_csv(tmp_path / name) for name in ("spark.csv", "local.csv")), check_row_order=False)


@contextmanager
def following(master, folder, out, model):
    """The counts of each batch."""
    batches, stop = Queue(), threading.Event()
    options = {"model": model, "stop": stop, "scored": lambda file, *counts: batches.put(counts)}
    (thread := threading.Thread(target=spark.follow, args=(master, folder, out), kwargs=options)).start()
    try:
        yield lambda: batches.get(timeout=PATIENCE)
    finally:
        stop.set()
        thread.join()


def test_a_vote_follows_a_sensors_files_and_scores_each_once_across_a_restart(master, days, tmp_path):
    flows, model = pl.concat(epitope.read_flows(days / "tuesday.pcap")), tmp_path / "model"
    label = pl.when(pl.col("src_ip") == "10.0.0.99").then(pl.lit("scan")).otherwise(pl.lit("normal"))
    flows.with_columns(label=label).write_parquet(tmp_path / "labelled.parquet")
    epitope.train(tmp_path / "labelled.parquet", model, design="vote", false_alarms=0.02)
    (sensor := tmp_path / "the sensor").mkdir()
    (sensor / "notes.txt").write_text("not flows")

    def arrive(name, part):
        part.write_parquet(sensor / ".partial")
        (sensor / ".partial").rename(sensor / name)

    for name, part in (("1.parquet", flows[:700]), ("2.parquet", flows[700:])):
        with following(master, sensor, tmp_path / "out", model) as next_batch:
            arrive(name, part)
            while next_batch()[0] != len(part):  # the last batch before a stop may be done again
                pass
    epitope.score(sensor, tmp_path / "local.csv", model=model)
    streamed = pl.read_csv(tmp_path / "out/*.csv")
    assert_frame_equal(streamed, pl.read_csv(tmp_path / "local.csv"), abs_tol=1e-3)
    assert streamed["attack"].sum() > 900
