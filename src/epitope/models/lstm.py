"""The LSTM over sequences of symbols, and over sequences of rows, which are first given symbols by clustering."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from epitope.models.base import Learner, Model, Run, Typical, Unfit, in_blocks
from epitope.models.data import Array, Data
from epitope.models.hmm import NO_SEQUENCES
from epitope.models.neighbours import squared_distances
from epitope.models.scaling import Scaling
from epitope.models.sequences import SequenceModel, Sequences, places_in_sequences
from epitope.models.storage import Stored

LONGEST_MEMORY, WARM_UP = 256, 16
MOST_ROWS = 200_000
SMOOTHED = 4  # rows


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    epochs: int
    rate: float


@dataclass(frozen=True)
class Recurrent(Stored):
    symbols: int
    layers: int
    width: int
    weights: list[Array]

    @classmethod
    def learn(cls, symbols: Array, starts: Array, attack: Array, count: int, shape: Shape, seed: int) -> Self:
        from epitope.models.descent import weights_of
        from epitope.models.lstm_net import LstmNet, train

        net = LstmNet(count, shape.width, shape.layers, seed)
        net = train(net, symbols.astype(np.int32), starts, attack, shape.epochs, shape.rate, seed)
        return cls(count, shape.layers, shape.width, weights_of(net))

    @cached_property
    def _net(self) -> Any:
        from epitope.models.descent import with_weights
        from epitope.models.lstm_net import LstmNet

        return with_weights(lambda: LstmNet(self.symbols, self.width, self.layers), self.weights)

    def read(self, symbols: Array, starts: Array) -> Array:
        """Each symbol's surprise, and the odds of an attack.

        A long sequence is read in pieces, side by side, each after a few symbols of the piece before.
        """
        from epitope.models.lstm_net import read

        place = places_in_sequences(starts)
        cuts = np.flatnonzero((place % LONGEST_MEMORY == 0) & (place > 0))
        before, back = np.repeat(cuts, WARM_UP), np.tile(np.arange(WARM_UP, 0, -1), len(cuts))
        read_out = read(
            self._net,
            np.insert(symbols.astype(np.int32), before, symbols[before - back]),
            np.insert(starts, before, back == WARM_UP),
        )
        return read_out[:, np.insert(np.ones(len(symbols), bool), before, False)]


@dataclass(frozen=True)
class NextSymbol(SequenceModel):
    """A sequence's mean surprise or, if attacks were known, its mean log-odds of being one."""

    network: Recurrent
    knows_attacks: bool

    @classmethod
    def learn(cls, sequences: Sequences, attack: Array, shape: Shape, seed: int) -> Self:
        count, marks = int(sequences.symbols.max()) + 2, np.repeat(attack, sequences.lengths)
        return cls(Recurrent.learn(sequences.symbols, sequences.starts, marks, count, shape, seed), bool(attack.any()))

    def score(self, sequences: Sequences) -> Array:
        return sequences.means(self.blame(sequences))

    def blame(self, sequences: Sequences) -> Array:
        symbols = sequences.symbols.clip(max=self.network.symbols - 1)  # the last stands for any that is new
        return self.network.read(symbols, sequences.starts)[int(self.knows_attacks)]


def trailing_mean(values: Array, starts: Array, count: int) -> Array:
    """Of each value and those just before it in its sequence."""
    sums, taken = np.cumsum(np.append(0, values), dtype=np.float64), np.minimum(places_in_sequences(starts) + 1, count)
    return (sums[1:] - sums[np.arange(1, len(sums)) - taken]) / taken


@dataclass(frozen=True)
class Alphabet(Stored):
    """A symbol for each cluster of normal rows, and a last one for rows far from them all."""

    scaling: Scaling
    centres: Array
    radius: float

    def __call__(self, values: Array) -> Array:
        def symbols(block: Array) -> Array:
            distances = squared_distances(self.scaling.apply(block), self.centres)
            return np.where(distances.min(1) > self.radius, len(self.centres), distances.argmin(1))

        return in_blocks(symbols, values)


@dataclass(frozen=True)
class RowSequences(Model):
    alphabet: Alphabet
    network: Recurrent

    @property
    def supervised(self) -> bool:
        return False

    @property
    def sees_context(self) -> bool:
        return True

    def score(self, data: Data) -> Array:
        return trailing_mean(self.network.read(self.alphabet(data.values), data.starts())[0], data.starts(), SMOOTHED)

    def drivers(self, data: Data, typical: Typical) -> Array:
        """The order was the surprise, so these only say what sort of row came."""
        return typical.oddness(data.values).astype(np.float32)


@dataclass(frozen=True)
class Lstm(Learner, part="lstm"):
    """It learns which sort of normal row follows which. Two alike rows are the same to it."""

    wants_context = True

    layers: int = 2
    width: int = 200
    epochs: int = 5
    rate: float = 0.003
    symbols: int = 64

    def _fit(self, data: Data, run: Run) -> RowSequences:
        from sklearn.cluster import KMeans

        if "sequence" not in data.about:
            raise Unfit(NO_SEQUENCES)
        normal = data.normal().rows(slice(MOST_ROWS))
        scaling = Scaling.of(normal)
        inputs = scaling.apply(normal.sample(20_000, run.seed).values)
        clusters = KMeans(min(self.symbols, len(inputs)), n_init=1, max_iter=20, random_state=run.seed).fit(inputs)
        radius = float(np.quantile(clusters.transform(inputs).min(1), 0.998) ** 2 + 0.01)
        alphabet = Alphabet(scaling, clusters.cluster_centers_.astype(np.float32), radius)
        shape, count = Shape(self.layers, self.width, self.epochs, self.rate), len(alphabet.centres) + 1
        network = Recurrent.learn(alphabet(normal.values), normal.starts(), normal.labels > 0, count, shape, run.seed)
        return RowSequences(alphabet, network)
