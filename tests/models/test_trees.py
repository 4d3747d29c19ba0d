from dataclasses import replace

import numpy as np
import pytest

from epitope.errors import EpitopeError
from epitope.models import storage
from epitope.models.base import Run
from epitope.models.c50.learner import C50
from epitope.models.c50.tree import pessimistic
from epitope.models.data import Data
from epitope.models.forests import Boosting, RandomForest, from_lightgbm, from_scikit
from epitope.models.trees import Trees


def noisy(classes=2, seed=0, count=1500):
    random = np.random.default_rng(seed)
    values = random.normal(size=(count, 6)).round(2).astype(np.float32)
    labels = (values[:, 0] * values[:, 1] > 0).astype(np.int32) + (classes > 2) * (values[:, 2] > 1)
    values[:, :3][random.random((count, 3)) < 0.1] = np.nan
    return replace(Data.unlabelled(values, np.zeros(6, int)), labels=labels, classes=classes)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_walker_agrees_with_the_libraries(classes):
    rows, test = noisy(classes), noisy(classes, seed=1)
    test.values[:20, 3:] = np.nan  # never missing in training
    booster, forest = Boosting(rounds=20).grown(rows, 0), RandomForest(trees=10).grown(rows, 0)
    theirs = booster.predict(test.values)
    assert np.allclose(from_lightgbm(booster).chances(test)[:, 1 if classes == 2 else slice(None)], theirs, atol=1e-5)
    assert np.allclose(from_scikit(forest, classes).chances(test), forest.predict_proba(test.values), atol=0.03)


def test_a_file_whose_tree_never_ends_is_refused():
    trees = Boosting(rounds=2).fit(noisy(), Run())
    with pytest.raises(EpitopeError, match="damaged"):
        storage.from_bytes(storage.to_bytes(replace(trees, next=np.zeros_like(trees.next))), "loop", Trees)


def test_estimated_errors_are_those_in_quinlans_book():
    assert np.allclose(pessimistic(np.zeros(3), np.array([6, 9, 1]), 0.25) / [6, 9, 1], [0.206, 0.143, 0.75], atol=1e-3)


def test_c50_groups_categories_where_c45_gives_each_a_branch():
    random = np.random.default_rng(0)
    codes = random.integers(8, size=800)
    rows = Data(codes[:, None].astype(np.float32), np.array([9]), codes % 2, np.zeros(800, bool))
    grouped, apart = (C50(mode=mode, rules=True).fit(rows, Run()).model.rules for mode in ("c5.0", "c4.5"))
    assert sorted(sorted(rule.tests[0].categories) for rule in grouped) == [[0, 2, 4, 6], [1, 3, 5, 7]]
    assert len(apart) == 8


def test_pruning_and_winnowing_remove_noise_and_boosting_helps():
    rows, test = noisy(), noisy(seed=1)
    rows = replace(rows, labels=(rows.values[:, 3] + rows.values[:, 4] > 0).astype(np.int32))
    truth = test.values[:, 3] + test.values[:, 4] > 0
    one, ten = (C50(trials=trials, winnow=True).fit(rows, Run()) for trials in (1, 10))
    assert ((ten.score(test) > 0) == truth).mean() > ((one.score(test) > 0) == truth).mean() > 0.95
    assert (one.usage.max(), one.usage[[0, 1, 2, 5]].sum()) == (1, 0)
    random = replace(rows, labels=(np.random.default_rng(5).random(len(rows)) < 0.05).astype(np.int32))
    assert len(C50().fit(random, Run()).model.column) == 0
