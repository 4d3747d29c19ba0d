"""Training a design whose `detect` part is a search, in MLlib; or a vote, with a task for each member."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epitope.api import models as local
from epitope.designs.design import Design
from epitope.designs.trained import TrainedDesign
from epitope.errors import EpitopeError
from epitope.models.base import Learner, Model, Run, Unfit
from epitope.models.data import Data
from epitope.models.ensembles import Vote
from epitope.models.search import Search
from epitope.sources.inputs import Paths
from epitope.spark.cluster import Cluster, connected
from epitope.spark.mllib import fit_in_mllib
from epitope.spark.urls import taking_urls

if TYPE_CHECKING:
    from epitope.api.state import State

Fit = Callable[[Data, Run], Model]


def _fitted_by(learner: Learner, fit: Fit) -> Learner:
    """The same part with the same settings, fitted another way."""
    return type(type(learner).__name__, (type(learner),), {"_fit": staticmethod(fit)})(**vars(learner))


def _in_mllib(cluster: Cluster, learner: Learner) -> Learner:
    def fit(data: Data, run: Run) -> Model:
        fitted = fit_in_mllib(cluster, learner, data, run)
        return fitted[0] if fitted else learner.fit(data, run)

    return _fitted_by(learner, fit)


@dataclass
class _Trained:
    """What a member's task gives back."""

    outcome: Model | Unfit
    notes: list[str]

    def __call__(self, data: Data, run: Run) -> Model:
        run.notes.extend(self.notes)
        if isinstance(self.outcome, Unfit):
            raise self.outcome
        return self.outcome


def _train_member(rows: Any, seed: int, false_alarms: float, member: Learner) -> _Trained:
    run = Run(seed, false_alarms)
    try:
        return _Trained(member.fit(rows.value, run), run.notes)
    except Unfit as error:
        return _Trained(error, run.notes)


def _fit_vote(cluster: Cluster, vote: Vote, data: Data, run: Run) -> Model:
    rows = cluster.session.sparkContext.broadcast(data)
    trained = cluster.map(partial(_train_member, rows, run.seed, run.false_alarms), vote.members)
    rows.destroy()
    return replace(vote, members=tuple(map(_fitted_by, vote.members, trained))).fit(data, run)


def _on_cluster(cluster: Cluster, detect: Search | Vote) -> Learner:
    if isinstance(detect, Vote):
        return _fitted_by(detect, partial(_fit_vote, cluster, detect))
    return replace(detect, candidates=tuple(_in_mllib(cluster, each) for each in detect.candidates))


@taking_urls("into")
def train(
    master: str, inputs: Paths, into: "State | str | Path", *, design: str | Path = "hybrid", **options: Any
) -> TrainedDesign:
    """As `epitope.train`, whose other options it takes."""
    chosen = Design.load(design)
    if not isinstance(detect := chosen.detect, Search | Vote):
        raise EpitopeError(
            f"the {chosen.title} design has nothing for Spark to do; use --design conv-ae or vote, or a design whose "
            "`detect` part is a search or a vote"
        )
    with connected(master) as cluster:
        return local.train(inputs, into, design=replace(chosen, detect=_on_cluster(cluster, detect)), **options)
