from dataclasses import replace

import numpy as np
import pytest

from epitope.models import storage
from epitope.models.base import Run, Unfit
from epitope.models.data import Data
from epitope.models.lstm import LONGEST_MEMORY, Lstm, NextSymbol, RowSequences, Shape
from epitope.models.sequences import Sequences


def sequences(*each):
    return Sequences(np.concatenate(each), np.array([len(one) for one in each]), np.zeros(len(each), int))


def cycle(length):
    return np.arange(length) % 4


@pytest.fixture(scope="module")
def model():
    learned = NextSymbol.learn(sequences(*[cycle(50)] * 10), np.zeros(10, bool), Shape(2, 16, 15, 0.03), seed=0)
    return storage.from_bytes(storage.to_bytes(learned), "model", NextSymbol)


@pytest.mark.parametrize("intruder", [0, 99])
def test_it_is_surprised_where_the_order_breaks(model, intruder):
    odd = cycle(3 * LONGEST_MEMORY)
    odd[LONGEST_MEMORY + 2] = intruder
    assert model.blame(sequences(odd)).argmax() in (LONGEST_MEMORY + 2, LONGEST_MEMORY + 3)
    assert model.blame(sequences(cycle(len(odd))))[1:].max() < 0.5


def test_a_score_does_not_depend_on_the_other_sequences(model):
    random = np.random.default_rng(0)
    many = [random.integers(4, size=size) for size in random.integers(1, 600, 100)]
    together = model.score(sequences(*many))
    assert together[::20] == pytest.approx([model.score(sequences(each))[0] for each in many[::20]], rel=1e-4)


def test_it_learns_the_order_of_a_hosts_rows():
    def rows(sorts):
        data = Data.unlabelled(np.eye(4, dtype=np.float32)[sorts], np.zeros(4, int))
        return replace(data, about={"sequence": np.arange(len(sorts)) // 100})

    learner = Lstm(width=16, epochs=15, rate=0.03, symbols=4)
    fitted = storage.from_bytes(storage.to_bytes(learner.fit(rows(cycle(800)), Run())), "model", RowSequences)
    scores = fitted.score(rows(np.concatenate([cycle(100), cycle(100)[::-1]])))
    assert scores[4:100].max() < scores[104:].min()
    with pytest.raises(Unfit):
        learner.fit(replace(rows(cycle(800)), about={}), Run())
