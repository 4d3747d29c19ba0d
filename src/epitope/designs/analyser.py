"""HADM's protocol analyser (Monshizadeh et al., 2018), which chooses the models that look at each row.

Rows of listed services go to the main models. The rest get a small learner, which saves work and costs detections.
A service on which it suspects enough rows within a window joins the list, and the list keeps the busiest.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl

from epitope.models.base import Learner, Model, Run, Typical, Unfit
from epitope.models.data import Array, Data

PASSED_OVER = -1000.0  # below any score of the main models
MOST_LOGGED = 100


@dataclass(frozen=True)
class Routing:
    watched: Array
    suspect: Array  # rows that the small learner doubted, on services that were not promoted
    rechecked: Array  # its score, where it ran
    log: list[dict[str, Any]]


@dataclass(frozen=True)
class Analysed(Model):
    recheck: Model
    flood: Model
    other: Model
    scenario: int
    listed: dict[str, int]  # with the attacks seen on each
    most_listed: int
    occurrences: int
    window_seconds: int

    @property
    def sees_context(self) -> bool:
        return True

    def route(self, data: Data) -> Routing:
        """Without times, all rows are one window, so their order cannot matter."""
        service, windows = data.about["service"], data.about.get("time", np.zeros(len(data))) // self.window_seconds
        listed, rechecked, watched = self.listed, np.zeros(len(data)), np.zeros(len(data), bool)
        order, log = np.argsort(windows, kind="stable"), []
        for rows in np.split(order, np.flatnonzero(np.diff(windows[order])) + 1):
            unlisted = rows[~_among(service[rows], listed)]
            rechecked[unlisted] = self.recheck.score(data.rows(unlisted))
            suspects = Counter(service[unlisted[rechecked[unlisted] > 0]].tolist())
            promoted = {name: count for name, count in suspects.items() if count >= self.occurrences}
            watched[rows] = _among(service[rows], listed | promoted)
            listed = _busiest({name: count // 2 for name, count in listed.items()} | promoted, self.most_listed)
            since = int(windows[rows[0]] * self.window_seconds) if "time" in data.about and len(rows) else None
            log += [{"service": name, "suspects": count, "window": since} for name, count in sorted(promoted.items())]
        return Routing(watched, ~watched & (rechecked > 0), rechecked, log[:MOST_LOGGED])

    def _paths(self, data: Data) -> list[tuple[Model, Array]]:
        is_udp = data.about["transport"] == "udp"
        return [(self.flood, is_udp | (self.scenario == 1)), (self.other, ~is_udp)]

    def unrouted(self, data: Data) -> Array:
        """The main models' scores."""
        scores = np.full(len(data), -np.inf)
        for model, rows in self._paths(data):
            scores[rows] = np.maximum(scores[rows], model.score(data.rows(rows)))
        return scores

    def score(self, data: Data) -> Array:
        routing = self.route(data)
        scores = PASSED_OVER + np.tanh(routing.rechecked / 20)
        scores[routing.watched] = self.unrouted(data.rows(routing.watched)).clip(PASSED_OVER + 2)
        return scores

    def drivers(self, data: Data, typical: Typical) -> Array:
        added = np.zeros_like(data.values)
        for model, rows in self._paths(data):
            added[rows] += model.drivers(data.rows(rows), typical).clip(0)
        return added


def is_undecided(scores: Array) -> Array:
    """The paper's third verdict, unknown: suspected, but not often enough for a closer look."""
    return (scores > PASSED_OVER) & (scores <= PASSED_OVER + 1)


def _among(names: Array, listed: dict[str, int]) -> Array:
    return pl.Series(names.tolist(), dtype=pl.String).is_in(list(listed)).to_numpy()


def _busiest(counts: dict[str, int], most: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:most])


@dataclass(frozen=True)
class ProtocolAnalyser(Learner, part="protocol-analyser"):
    """In scenario 2, `flood` takes UDP and `other` the rest. In 1, `flood` also looks for floods in the rest."""

    wants_context = True

    recheck: Learner
    flood: Learner
    other: Learner
    scenario: Literal[1, 2] = 2
    vulnerable: tuple[str, ...] = ("http", "ftp", "ssh", "telnet", "smtp")  # listed whatever the training shows
    most_listed: int = 20
    occurrences: int = 10
    window_seconds: int = 3600

    def _fit(self, data: Data, run: Run) -> Analysed:
        if "transport" not in data.about or "service" not in data.about:
            raise Unfit("it needs columns for the protocol and for the service or port")
        is_udp, attack = data.about["transport"] == "udp", data.labels > 0
        is_flood = data.about.get("flood", np.zeros(len(data), bool)) & (self.scenario == 1)
        flood_rows = is_udp | (is_flood | ~attack) & (self.scenario == 1)
        attacked = Counter(data.about["service"][attack & ~data.held].tolist())
        listed = _busiest(dict(attacked) | dict.fromkeys(self.vulnerable, attacked.total()), self.most_listed)
        models = (
            self.recheck.fit(data, run),
            _fit_on(self.flood, data, flood_rows, run),
            _fit_on(self.other, data, ~is_udp & ~is_flood, run),
        )
        return Analysed(*models, self.scenario, listed, self.most_listed, self.occurrences, self.window_seconds)


def _fit_on(learner: Learner, data: Data, rows: Array, run: Run) -> Model:
    """On all the rows, if its own hold too few of either class."""
    enough = np.bincount(data.labels[rows & ~data.held], minlength=2).min() >= 10
    return learner.fit(data.rows(rows) if enough else data, run)
