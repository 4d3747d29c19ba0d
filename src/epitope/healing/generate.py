"""Finding a few conditions that an attack's rows meet and benign rows do not.

A signature weighs what the self-healing paper's does: the summed anomaly of the rows that it matches, against their
summed normality. Conditions are added greedily, and then exchanged one at a time while the weight rises.
"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from epitope.detect.conditions import Condition
from epitope.detect.signatures import MOST_CONDITIONS
from epitope.healing.candidates import Candidates, candidates
from epitope.healing.vocabulary import Vocabulary
from epitope.models.data import Array

BENIGN_WEIGHED = 3000  # half of them the nearest to the attack
LEAST_BENIGN = 1000  # fewer are weighed as if they were so many
CAUTIONS = (40, 15, 6, 2)  # how dearly the greedy steps count each attack row that they lose
NORMALITY = 250  # of matching all that is benign, in whole attacks

STRICTNESS = (1, 1, 4, 15, 60)
Rule = tuple[int, ...]


class _Search:
    def __init__(self, found: Candidates, anomaly: Array, normality: Array, vocabulary: Vocabulary) -> None:
        self._found, self._anomaly, self._normality = found, anomaly.astype(np.float32), normality.astype(np.float32)
        self._weak = np.array([vocabulary.is_weak(each) for each in found.conditions])
        kinds = [(each.feature, each.test) for each in found.conditions]
        self._kinds = np.array([kinds.index(kind) for kind in kinds])
        self.context = self._context(vocabulary)

    def _context(self, vocabulary: Vocabulary) -> Rule:
        caught, conditions = self._found.attack @ self._anomaly, self._found.conditions
        choices = (
            [at for at, each in enumerate(conditions) if (each.feature, each.test) == (name, "is")]
            for name in vocabulary.context
        )
        return tuple(max(own, key=lambda at: caught[at]) for own in choices if own)

    def _with_each(self, rule: Rule) -> tuple[Array, Array]:
        """The anomaly and the normality that a rule matches with each condition added."""
        attack, benign, at = self._found.attack, self._found.benign, list(rule)
        caught, passed = attack @ (attack[at].prod(0) * self._anomaly), benign[at].prod(0) * self._normality
        live = np.flatnonzero(passed > 1e-10)
        mistaken = benign[:, live] @ passed[live] if len(live) < len(passed) / 4 else benign @ passed
        barred = np.isin(self._kinds, self._kinds[at]) | (self._weak & self._weak[at].all())
        return np.where(barred, 0, caught), np.where(barred, 1, mistaken)

    def weight(self, rule: Rule) -> float:
        at = list(rule)
        if self._weak[at].all():
            return -np.inf
        caught, mistaken = (
            self._found.attack[at].prod(0) @ self._anomaly,
            self._found.benign[at].prod(0) @ self._normality,
        )
        return float(caught - NORMALITY * mistaken)

    def grown(self, caution: float) -> Iterator[Rule]:
        rule = self.context
        while len(rule) < MOST_CONDITIONS:
            caught, mistaken = self._with_each(rule)
            if not caught.any():
                return
            rule += (int(np.argmax(caution * np.log(caught + 1e-30) - np.log(mistaken + 0.01 / NORMALITY))),)
            yield rule

    def refined(self, rule: Rule) -> Rule:
        while True:
            shorter = [rule[:at] + rule[at + 1 :] for at in range(len(self.context), len(rule))]
            options = list(shorter)
            for base in shorter + [rule] * (len(rule) < MOST_CONDITIONS):
                caught, mistaken = self._with_each(base)
                options.append((*base, int(np.argmax(caught - NORMALITY * mistaken))))
            best = max(options, key=self.weight)
            if self.weight(best) <= self.weight(rule) + 1e-5:
                return rule
            rule = best


def proposals(
    attack: pl.DataFrame, anomaly: Array, benign: pl.DataFrame, distances: Array, vocabulary: Vocabulary
) -> Iterator[tuple[Condition, ...]]:
    """From frames of features: sets of conditions that weigh anything, the heaviest first, then stricter ones."""
    is_near, given = np.zeros(len(benign), bool), set[frozenset[Condition]]()
    is_near[np.argsort(distances, kind="stable")[: BENIGN_WEIGHED // 2]] = True
    for strictness in STRICTNESS:
        near, far = np.flatnonzero(is_near), np.flatnonzero(~is_near)
        drawn = far[:: len(far) // (BENIGN_WEIGHED // 2) + 1]
        normality = np.append(np.ones(len(near)), np.full(len(drawn), len(far) / max(len(drawn), 1)))
        found = candidates(attack, benign[np.append(near, drawn)], vocabulary)
        if not found.conditions:
            return
        search = _Search(found, anomaly, strictness * normality / max(len(benign), LEAST_BENIGN), vocabulary)
        grown = (max(search.grown(caution), key=search.weight, default=None) for caution in CAUTIONS)
        rules = {tuple(sorted(search.refined(rule))) for rule in grown if rule}
        for rule in sorted(rules, key=lambda rule: (-search.weight(rule), rule)):
            conditions = tuple(found.conditions[at] for at in rule)
            if search.weight(rule) > 0 and frozenset(conditions) not in given:
                hit = benign.select(pl.all_horizontal(each.of(pl.col(each.feature)) for each in conditions)).to_series()
                # Rows that the search had not weighed are weighed next time, and it is too early to offer this.
                unweighed = np.setdiff1d(hit.arg_true().to_numpy(), np.append(near, drawn))
                is_near[hit.arg_true().to_numpy()[: BENIGN_WEIGHED // 10]] = True
                if not len(unweighed) or strictness == STRICTNESS[-1]:
                    given.add(frozenset(conditions))
                    yield conditions
