"""Several models as one: by vote, by blending their surprise, or by sharing a budget of false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from epitope.models.base import Learner, Model, Run, Typical, Unfit
from epitope.models.calibration import Calibration, threshold_for
from epitope.models.data import Array, Data

Rule = Literal["majority", "unanimous", "weighted"]
SUREST = 8.0  # log-odds; an overconfident member must not outweigh the rest
SHARES = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02)
AFFORDABLE = 0.002  # the share of known attacks that a later member's alarms may cost


def _fit_members(members: Sequence[Learner], data: Data, run: Run) -> tuple[list[str], list[Model]]:
    names, models, fault = [], [], Unfit()
    for member in members:
        try:
            models.append(member.fit(data, run))
            names.append(member.part)
        except Unfit as error:
            fault = error
            run.notes.append(f"The {member.part} part is off: {error}.")
    if not models:
        raise fault
    return names, models


def held_scores(model: Model, data: Data) -> Array:
    return model.score(data)[data.held] if model.sees_context else model.score(data.rows(data.held))


@dataclass(frozen=True)
class Ensemble(Model):
    names: Sequence[str]
    members: list[Model]

    @property
    def supervised(self) -> bool:
        return any(member.supervised for member in self.members)

    def drivers(self, data: Data, typical: Typical) -> Array:
        parts = (member.drivers(data, typical).clip(0) for member in self.members if not member.sees_context)
        return sum((each / (each.sum(1, keepdims=True) + 1e-9) for each in parts), np.zeros_like(data.values))


@dataclass(frozen=True)
class Voters(Ensemble):
    rule: str
    weights: Array

    def score(self, data: Data) -> Array:
        """Above zero just when the vote is carried."""
        odds = np.stack([member.score(data) for member in self.members])
        if self.rule == "weighted":
            return self.weights @ (SUREST * np.tanh(odds / SUREST))
        return np.sort(odds, 0)[0 if self.rule == "unanimous" else (len(odds) - 1) // 2]


@dataclass(frozen=True)
class Vote(Learner, part="vote"):
    """A weighted vote counts each member by the log-odds of its being right on the held-out rows."""

    members: tuple[Learner, ...]
    rule: Rule = "majority"

    def _fit(self, data: Data, run: Run) -> Voters:
        names, models = _fit_members(self.members, data, run)
        weights = np.ones(len(models))
        if self.rule == "weighted":
            right = np.array([((held_scores(each, data) > 0) == (data.labels[data.held] > 0)).sum() for each in models])
            weights = np.log((right + 1) / (data.held.sum() - right + 1)).clip(1e-3)
        return Voters(names, models, self.rule, weights / weights.sum())


@dataclass(frozen=True)
class Blended(Ensemble):
    calibrations: Sequence[Calibration]

    def surprises(self, data: Data) -> Array:
        pairs = zip(self.calibrations, self.members, strict=True)
        return np.stack([calibration.surprise(member.score(data)) for calibration, member in pairs])

    def score(self, data: Data) -> Array:
        return self.surprises(data).mean(0)


def _calibrated(members: Sequence[Learner], data: Data, run: Run) -> Blended:
    normal = data.labels[data.held] == 0
    if not normal.any():
        raise Unfit("there are no normal rows to hold out")
    names, models = _fit_members(members, data, run)
    return Blended(names, models, [Calibration.of(held_scores(each, data)[normal]) for each in models])


@dataclass(frozen=True)
class Blend(Learner, part="blend"):
    members: tuple[Learner, ...]

    def _fit(self, data: Data, run: Run) -> Blended:
        return _calibrated(self.members, data, run)


@dataclass(frozen=True)
class Alternatives(Blended):
    shares: Array  # of the false alarms

    def margins(self, data: Data) -> Array:
        return self.surprises(data) + np.log(self.shares)[:, None]

    @staticmethod
    def joined(margins: Array) -> Array:
        """A soft maximum, so that no member's ties survive."""
        return np.logaddexp.reduce(4 * margins) / 4

    def score(self, data: Data) -> Array:
        return self.joined(self.margins(data))


@dataclass(frozen=True)
class AnyOf(Learner, part="any"):
    """An alarm from any member is one. The later ones get as many of the false alarms as the first can spare."""

    members: tuple[Learner, ...]

    def _fit(self, data: Data, run: Run) -> Alternatives:
        blend = _calibrated(self.members, data, run)
        others, attack = len(blend.members) - 1, data.labels[data.held] > 0
        surprises = blend.surprises(data)[:, data.held] if blend.sees_context else blend.surprises(data.rows(data.held))

        def shares(spared: float) -> Array:
            return np.array([1 - spared, *[spared / max(others, 1)] * others])

        def caught(spared: float) -> float:
            scores = Alternatives.joined(surprises + np.log(shares(spared))[:, None])
            return float((scores[attack] > threshold_for(scores[~attack], run.false_alarms)).sum())

        enough = caught(1e-9) - AFFORDABLE * attack.sum()
        spared = next((share for share in SHARES if caught(share) >= enough), SHARES[-1]) if others else 0
        return Alternatives(blend.names, blend.members, blend.calibrations, shares(spared))
