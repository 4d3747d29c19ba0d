"""A convolutional autoencoder as a classifier (Khan and Kim, 2020). It is slow to train on a CPU."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from epitope.models.base import Classifier, Learner, Run, softmax, two_classes
from epitope.models.data import Array, Data
from epitope.models.sampling import balanced
from epitope.models.scaling import Scaling

MOST_ROWS = 60_000


@dataclass(frozen=True)
class Autoencoder(Classifier):
    scaling: Scaling
    filters: int
    classes: int
    weights: list[Array]

    @cached_property
    def _net(self) -> Any:
        from epitope.models.conv_net import ConvNet
        from epitope.models.descent import with_weights

        return with_weights(lambda: ConvNet(len(self.scaling.sources), self.filters, self.classes), self.weights)

    def chances(self, data: Data) -> Array:
        from epitope.models.conv_net import logits

        return softmax(logits(self._net, self.scaling.apply(data.values)).astype(np.float64))


@dataclass(frozen=True)
class ConvAe(Learner, part="conv-ae"):
    filters: int = 8
    pretraining: int = 2  # epochs without labels
    epochs: int = 12
    noise: float = 0.05
    oversampling: float = 0.1  # the rarest class's share of the commonest
    optimiser: Literal["adam", "adamax", "adagrad"] = "adam"
    rate: float = 0.003

    def _fit(self, data: Data, run: Run) -> Autoencoder:
        from epitope.models.conv_net import ConvNet, train
        from epitope.models.descent import weights_of

        rows = two_classes(data).sample(MOST_ROWS, run.seed)
        scaling, drawn = Scaling.of(rows, "rank"), balanced(rows.labels, "over", min(self.oversampling, 1), run.random)
        net = ConvNet(len(scaling.sources), self.filters, data.classes, run.seed)
        inputs, epochs = scaling.apply(rows.values)[drawn], (self.pretraining, self.epochs)
        net = train(net, inputs, rows.labels[drawn], epochs, self.noise, (self.optimiser, self.rate), run.seed)
        return Autoencoder(scaling, self.filters, data.classes, weights_of(net))
