"""What a host model's file holds, and how it judges stretches of calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from epitope.host.windows import LONGEST_RUN, with_text
from epitope.models import lstm as _lstm  # noqa: F401 (these define the kinds of member)
from epitope.models import ngrams as _ngrams  # noqa: F401
from epitope.models.data import Array
from epitope.models.sequences import ANY_GROUP, SequenceModel, Sequences
from epitope.models.storage import Stored

STATE_FILE = "host.safetensors"
STRETCHES_AT_ONCE = 1024


def _numbered(values: pl.Series, known: Sequence[str]) -> Array:
    """Names that are not known are numbered after those that are, so that they still differ from each other."""
    names = [*known, *sorted(set(values.drop_nulls().unique()).difference(known))]
    return values.cast(pl.Enum(names)).to_physical().cast(pl.Int32).fill_null(ANY_GROUP).to_numpy()


@dataclass(frozen=True)
class Vocabulary(Stored):
    calls: list[str]
    programs: list[str]

    @classmethod
    def of(cls, stretches: pl.DataFrame) -> Self:
        names = stretches["calls"].explode(empty_as_null=False), stretches["program"].drop_nulls()
        return cls(*(each.unique().sort().to_list() for each in names))

    def encode(self, stretches: pl.DataFrame) -> Sequences:
        symbols = _numbered(stretches["calls"].explode(empty_as_null=False), self.calls)
        lengths = stretches["calls"].list.len().cast(pl.Int64).to_numpy()
        return Sequences(symbols, lengths, _numbered(stretches["program"], self.programs))

    def decode(self, sequences: Sequences) -> pl.DataFrame:
        owners = np.repeat(np.arange(len(sequences)), sequences.lengths)
        calls = pl.DataFrame({"owner": owners, "calls": pl.Series(self.calls).gather(sequences.symbols)})
        programs = pl.Series([*self.programs, None], dtype=pl.String).gather(sequences.groups)
        return calls.group_by("owner", maintain_order=True).agg("calls").select(programs.alias("program"), "calls")


@dataclass(frozen=True)
class Panel(SequenceModel):
    """A weighted sum of scores."""

    members: list[SequenceModel]
    weights: list[float]

    def score(self, sequences: Sequences) -> Array:
        scores = np.zeros(len(sequences))
        for at in range(0, len(sequences), STRETCHES_AT_ONCE):
            some = sequences.take(rows := slice(at, at + STRETCHES_AT_ONCE))
            scores[rows] = np.dot(self.weights, [member.score(some) for member in self.members])
        return scores

    def blame(self, sequences: Sequences) -> Array:
        return np.sum([member.blame(sequences) for member in self.members], 0)


@dataclass(frozen=True)
class HostModel(Stored):
    noun = "one from `host learn`"

    architectures: list[str]  # several where strace's output fits them all
    vocabulary: Vocabulary
    panel: Panel
    threshold: float
    highest_normal: float  # of the held-out scores
    pool: Sequences
    provenance: dict[str, Any]

    def score(self, stretches: pl.DataFrame) -> pl.DataFrame:
        """With `score` and `attack`."""
        scores = self.panel.score(self.vocabulary.encode(stretches))
        return stretches.with_columns(score=scores, attack=scores > self.threshold)

    def explain(self, stretches: pl.DataFrame) -> pl.DataFrame:
        """With `blame`, a list with each call's, and `run`, the calls in a row that have the most."""
        sequences = self.vocabulary.encode(stretches)
        blames = sequences.each(self.panel.blame(sequences)) if len(sequences) else []
        firsts = [np.convolve(each, np.ones(min(LONGEST_RUN, len(each))), "valid").argmax() for each in blames]
        run = pl.col("calls").list.slice(pl.lit(pl.Series(firsts, dtype=pl.Int64)), LONGEST_RUN).list.join(" ")
        return stretches.with_columns(blame=pl.Series(blames, dtype=pl.List(pl.Float64)), run=run)

    def benign_windows(self) -> pl.DataFrame:
        """A sample of normal windows to test signatures on, in random order."""
        return with_text(self.vocabulary.decode(self.pool))
