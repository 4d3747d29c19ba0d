"""Gaussian naive Bayes. It takes columns for independent, so it is too sure of itself."""

from dataclasses import dataclass

import numpy as np

from epitope.models.base import Learner, Model, Run, in_blocks, softmax, two_classes
from epitope.models.data import Array, Data
from epitope.models.dense import ABSENT, attack_odds
from epitope.models.scaling import Scaling


@dataclass(frozen=True)
class Gaussians(Model):
    scaling: Scaling
    weights: Array  # of each input, then of its square, in each class's log-likelihood
    bias: Array

    def _logits(self, values: Array) -> Array:
        inputs = self.scaling.apply(values).astype(np.float64)
        return np.hstack([inputs, inputs**2]) @ self.weights + self.bias

    def chances(self, data: Data) -> Array:
        return softmax(in_blocks(self._logits, data.values))

    def score(self, data: Data) -> Array:
        return attack_odds(in_blocks(self._logits, data.values))


@dataclass(frozen=True)
class NaiveBayes(Learner, part="naive-bayes"):
    smoothing: float = 0.01

    def _fit(self, data: Data, run: Run) -> Gaussians:
        from sklearn.naive_bayes import GaussianNB

        rows = two_classes(data)
        scaling = Scaling.of(rows)
        bayes = GaussianNB().fit(scaling.apply(rows.values), rows.labels)
        means, variances = bayes.theta_, bayes.var_ + self.smoothing
        weights, bias = np.zeros((2 * means.shape[1], data.classes)), np.full(data.classes, ABSENT**3)
        weights[:, bayes.classes_] = np.hstack([means / variances, -0.5 / variances]).T
        bias[bayes.classes_] = np.log(bayes.class_prior_) - (means**2 / variances + np.log(variances)).sum(1) / 2
        return Gaussians(scaling, weights, bias)
