"""A vote's members as separate tasks: rows are shelved, each member scores them, and the vote reads their answers."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from epitope.designs.trained import TrainedDesign
from epitope.models.base import Model, Typical
from epitope.models.data import Array, Data
from epitope.models.ensembles import Voters
from epitope.spark.cluster import fresh_folder


def _name(data: Data) -> str:
    return hashlib.sha256(data.values.tobytes()).hexdigest()


@dataclass(frozen=True)
class _Shelver(Model):
    folder: Path

    def score(self, data: Data) -> Array:
        np.savez(self.folder / _name(data), values=data.values, levels=data.levels)
        return np.full(len(data), -np.inf)


@dataclass(frozen=True)
class _Answered(Model):
    member: Model
    folder: Path

    @property
    def supervised(self) -> bool:
        return self.member.supervised

    def score(self, data: Data) -> Array:
        return np.load(self.folder / f"{_name(data)}.npy")

    def drivers(self, data: Data, typical: Typical) -> Array:
        return self.member.drivers(data, typical)


# They name folders, so no model file may hold them.
del Model.kinds[_Shelver.__name__], Model.kinds[_Answered.__name__]


def members_of(design: object) -> list[Model]:
    """Empty unless it is a vote whose members judge each row alone."""
    if isinstance(design, TrainedDesign) and isinstance(design.detector, Voters) and not design.needs:
        return design.detector.members
    return []


def shelving_rows(design: TrainedDesign, folder: Path) -> TrainedDesign:
    """It raises no alarm, and leaves in `folder` the rows that it is asked about."""
    return replace(design, detector=_Shelver(folder))


def answer(member: Model, questions: Path, scratch: Path) -> Path:
    folder = fresh_folder(scratch)
    for path in questions.iterdir():
        with np.load(path) as rows:
            np.save(folder / path.stem, member.score(Data.unlabelled(rows["values"], rows["levels"])))
    return folder


def with_answers(design: TrainedDesign, answers: list[Path]) -> TrainedDesign:
    vote = design.detector
    assert isinstance(vote, Voters)
    members: list[Model] = [_Answered(*pair) for pair in zip(vote.members, answers, strict=True)]
    return replace(design, detector=replace(vote, members=members))
