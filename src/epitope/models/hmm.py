"""A hidden Markov model of one column, whose states are normal and attack. Each score uses no later row."""

from dataclasses import dataclass

import numpy as np

from epitope.models.base import Learner, Model, Run, Unfit, two_classes
from epitope.models.data import Array, Data, binned, bins_of
from epitope.models.selection import best_columns

SYMBOLS = 32
NO_SEQUENCES = "it needs each row's time and source address"


@dataclass(frozen=True)
class Chain(Model):
    column: int
    tops: Array
    evidence: Array  # each symbol's likelihood ratio
    to_attack: Array  # the chance of an attack after a normal row, after an attack, and at the start

    @property
    def sees_context(self) -> bool:
        return True

    def score(self, data: Data) -> Array:
        from epitope.models.filtering import forward

        odds = self.evidence[bins_of(data.values[:, self.column], self.tops, SYMBOLS)]
        forward(odds, data.starts(), *self.to_attack)
        return np.log(odds)


@dataclass(frozen=True)
class Hmm(Learner, part="hmm"):
    """Labels give the states, so the chances are counted. The column is the one of this `rank` by information gain."""

    wants_context = True

    rank: int = 1

    def _fit(self, data: Data, run: Run) -> Chain:
        if "sequence" not in data.about:
            raise Unfit(NO_SEQUENCES)
        rows = two_classes(data)
        column = best_columns(data, "information-gain", self.rank, run)[-1:]
        codes, (tops,) = binned(rows.columns(column), SYMBOLS)
        attack = rows.labels > 0
        counts = np.stack([np.bincount(codes[side, 0], minlength=SYMBOLS + 1) for side in (~attack, attack)]) + 0.5
        emissions = counts / counts.sum(1, keepdims=True)
        follows = ~rows.starts()[1:]
        after = (attack[1:][follows & (attack[:-1] == state)] for state in (False, True))
        to_attack = [(each.sum() + 1) / (len(each) + 2) for each in (*after, attack)]
        return Chain(int(column[0]), tops, emissions[1] / emissions[0], np.array(to_attack))
