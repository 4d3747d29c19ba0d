"""What every part must do."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import epitope.designs.analyser  # noqa: F401
from epitope.models import storage
from epitope.models.base import Learner, Run, Typical
from epitope.models.parts import build
from tests.models.rows import COLUMNS, data

TREE, MLP = {"part": "tree"}, {"part": "mlp"}
SETTINGS = {
    "vote": {"members": [TREE, MLP, {"part": "knn"}]},
    "blend": {"members": [{"part": "distance"}, {"part": "contrast", "rounds": 30}]},
    "any": {"members": [TREE, {"part": "distance"}]},
    "search": {"candidates": [{"part": "tree", "grid": {"depth": [1, 8]}}], "folds": 3},
    "lstm": {"layers": 1, "width": 8, "symbols": 6, "rate": 0.03},
    "conv-ae": {"epochs": 4},
    "protocol-analyser": {"recheck": MLP, "flood": TREE, "other": TREE},
} | {name: {"model": {"part": "elm"}} for name in ("restarts", "resample", "validated", "select")}
VARIANTS = {name: {"part": name, **SETTINGS.get(name, {})} for name in Learner.parts} | {
    "c4.5": {"part": "c5.0", "mode": "c4.5"},
    "c5.0 in full": {"part": "c5.0", "rules": True, "trials": 4, "winnow": True},
    "weighted": {"part": "vote", "rule": "weighted", **SETTINGS["vote"]},
    "undersampled": {"part": "resample", "method": "under", "model": TREE},
    "random search": {"part": "search", "tries": 1, "candidates": [TREE, MLP], "folds": 2},
}
TEST = data(600, seed=1)


@cache
def fitted(name):
    return build(VARIANTS[name], name).fit(data(), Run())


@pytest.fixture(params=VARIANTS)
def name(request):
    return request.param


def test_it_ranks_unseen_attacks_above_normal_rows(name):
    assert roc_auc_score(TEST.labels, fitted(name).score(TEST)) > 0.9


def test_a_seed_and_a_file_both_give_the_same_scores(name):
    model = fitted(name)
    again = build(VARIANTS[name], name).fit(data(), Run())
    loaded = storage.from_bytes(storage.to_bytes(again), "model", type(model))
    assert np.array_equal(model.score(TEST), loaded.score(TEST))


def test_missing_huge_and_unseen_values_get_finite_scores(name):
    values = TEST.values[:3].copy()
    values[0], values[1], values[2, :2] = np.nan, 3e38, TEST.levels[:2] - 1
    values[1, :2] = 0
    odd, model = replace(TEST.rows(slice(3)), values=values), fitted(name)
    assert np.isfinite(model.score(odd)).all()
    assert model.drivers(odd, Typical.of(TEST.normal())).shape == values.shape


def test_only_a_model_that_says_so_depends_on_other_rows(name):
    model, first = fitted(name), TEST.rows(slice(150))
    if name != "protocol-analyser":  # sequence models see no later row
        assert np.allclose(model.score(first), model.score(TEST)[:150], atol=1e-2)
    alone = np.concatenate([model.score(TEST.rows(slice(at, at + 1))) for at in range(40, 50)])
    assert model.sees_context or np.allclose(alone, model.score(TEST)[40:50], atol=1e-2)


@pytest.mark.parametrize("method", ["information-gain", "cfs", "chi-squared", "f-score", "online-svm", "genetic"])
def test_selection_passes_over_noise(method):
    model = build({"part": "select", "method": method, "features": 2, "model": TREE}, "").fit(data(), Run())
    assert not {"noise", "seconds"} & {COLUMNS.names[at] for at in model.columns}
