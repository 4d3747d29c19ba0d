"""Models that are a few matrix products: linear ones, kernel machines, the MLP and the ELM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from epitope.models.base import Learner, Model, Run, in_blocks, softmax, two_classes
from epitope.models.data import Array, Data
from epitope.models.scaling import Scaling
from epitope.models.storage import Stored

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "none": lambda sums: sums,
    "relu": lambda sums: np.maximum(sums, 0),
    "sigmoid": lambda sums: np.tanh(sums / 2) / 2 + 0.5,
    "rbf": np.exp,
}
MOST_KERNEL_ROWS = 40_000
ABSENT = -1e4  # the logit of a class with no rows


@dataclass(frozen=True)
class Layer(Stored):
    weights: Array
    bias: Array
    activation: str = "none"
    gamma: float = 0.0  # of an RBF kernel, whose sums are minus gamma times squared distances

    def apply(self, inputs: Array) -> Array:
        sums = inputs @ self.weights.astype(np.float32, copy=False) + self.bias.astype(np.float32, copy=False)
        if self.gamma:
            sums -= np.float32(self.gamma) * np.square(inputs).sum(1, keepdims=True)
        return ACTIVATIONS[self.activation](sums)


@dataclass(frozen=True)
class Network(Model):
    scaling: Scaling
    layers: Sequence[Layer]  # the last gives a logit for each class
    labelled: bool = True

    @property
    def supervised(self) -> bool:
        return self.labelled

    def _logits(self, values: Array) -> Array:
        outputs = self.scaling.apply(values)
        for layer in self.layers:
            outputs = layer.apply(outputs)
        return outputs.astype(np.float64)

    def chances(self, data: Data) -> Array:
        return softmax(in_blocks(self._logits, data.values))

    def score(self, data: Data) -> Array:
        return attack_odds(in_blocks(self._logits, data.values))


def attack_odds(logits: Array) -> Array:
    return np.logaddexp.reduce(logits[:, 1:], 1) - logits[:, 0]


def last_layer(weights: Array, bias: Array, present: Array, classes: int) -> Layer:
    """scikit-learn gives one output for two classes, and none for a class that it never saw."""
    all_weights, all_bias = np.zeros((len(weights), classes), np.float32), np.full(classes, ABSENT, np.float32)
    all_bias[present] = 0
    all_weights[:, present[-weights.shape[1] :]], all_bias[present[-weights.shape[1] :]] = weights, bias
    return Layer(all_weights, all_bias)


def scaled_rows(rows: Data) -> tuple[Scaling, Array]:
    scaling = Scaling.of(rows)
    return scaling, np.ascontiguousarray(scaling.apply(rows.values))


def _linear(estimator: Any, data: Data) -> Network:
    rows = two_classes(data)
    scaling, inputs = scaled_rows(rows)
    estimator.fit(inputs, rows.labels)
    return Network(scaling, [last_layer(estimator.coef_.T, estimator.intercept_, estimator.classes_, data.classes)])


def _kernel(inputs: Array, landmarks: int, width: float, seed: int) -> tuple[Layer, Array]:
    """Nyström's approximation of an RBF kernel: a layer, and the matrix that turns its outputs into features."""
    from sklearn.kernel_approximation import Nystroem

    gamma = 1 / (width * max(float(inputs.var(0).sum()), 1e-6))
    kernel = Nystroem(gamma=gamma, n_components=min(landmarks, len(inputs)), random_state=seed).fit(
        inputs.astype(float)
    )
    centres = kernel.components_
    layer = Layer(2 * gamma * centres.T, -gamma * np.square(centres).sum(1), "rbf", gamma)
    return layer, kernel.normalization_.T.clip(-1e3, 1e3).astype(np.float32)


@dataclass(frozen=True)
class Logistic(Learner, part="logistic"):
    """Logistic regression. It cannot bend its boundary."""

    cost: float = 1.0

    def _fit(self, data: Data, run: Run) -> Network:
        from sklearn.linear_model import LogisticRegression

        return _linear(LogisticRegression(C=self.cost, max_iter=200), data)


@dataclass(frozen=True)
class Sgd(Learner, part="sgd"):
    """A linear model with the hinge loss, by averaged stochastic gradient descent."""

    penalty: float = 1e-4

    def _fit(self, data: Data, run: Run) -> Network:
        from sklearn.linear_model import SGDClassifier

        return _linear(SGDClassifier(alpha=self.penalty, max_iter=30, average=True, random_state=run.seed), data)


@dataclass(frozen=True)
class Svm(Learner, part="svm"):
    """The RBF kernel is approximated at `landmarks` (Williams and Seeger, 2001), so the cost is linear in rows."""

    kernel: Literal["rbf", "linear"] = "rbf"
    cost: float = 1.0
    landmarks: int = 300
    width: float = 1.0

    def _fit(self, data: Data, run: Run) -> Network:
        from sklearn.svm import LinearSVC

        rows = two_classes(data).sample(MOST_KERNEL_ROWS, run.seed)
        machine = LinearSVC(C=self.cost, dual=False, tol=1e-3, max_iter=50)
        if self.kernel == "linear":
            return _linear(machine, rows)
        scaling, inputs = scaled_rows(rows)
        layer, mixing = _kernel(inputs, self.landmarks, self.width, run.seed)
        machine.fit(layer.apply(inputs) @ mixing, rows.labels)
        last = last_layer(mixing @ machine.coef_.T, machine.intercept_, machine.classes_, data.classes)
        return Network(scaling, [layer, last])


@dataclass(frozen=True)
class OneClassSvm(Learner, part="one-class-svm"):
    """Schölkopf et al., 2001, on normal rows alone. It misses what lies between them."""

    outliers: float = 0.05
    landmarks: int = 300
    width: float = 1.0

    def _fit(self, data: Data, run: Run) -> Network:
        from sklearn.linear_model import SGDOneClassSVM

        scaling, inputs = scaled_rows(data.normal().sample(MOST_KERNEL_ROWS, run.seed))
        layer, mixing = _kernel(inputs, self.landmarks, self.width, run.seed)
        machine = SGDOneClassSVM(nu=min(self.outliers, 1), random_state=run.seed).fit(layer.apply(inputs) @ mixing)
        last = last_layer(-mixing @ machine.coef_[:, None], machine.offset_, np.arange(2), 2)
        return Network(scaling, [layer, last], labelled=False)


@dataclass(frozen=True)
class Mlp(Learner, part="mlp"):
    """One hidden layer, trained by back-propagation."""

    neurons: int = 50
    epochs: int = 60

    def _fit(self, data: Data, run: Run) -> Network:
        from sklearn.neural_network import MLPClassifier

        rows = two_classes(data)
        scaling, inputs = scaled_rows(rows)
        batch = int(np.clip(len(rows) // 50, 2, 200))
        mlp = MLPClassifier([self.neurons], batch_size=batch, max_iter=self.epochs, random_state=run.seed)
        mlp.fit(inputs, rows.labels)
        last = last_layer(mlp.coefs_[1], mlp.intercepts_[1], mlp.classes_, data.classes)
        return Network(scaling, [Layer(mlp.coefs_[0], mlp.intercepts_[0], "relu"), last])


@dataclass(frozen=True)
class Elm(Learner, part="elm"):
    """An extreme learning machine (Huang et al., 2006): a random hidden layer, and least squares. Draws vary."""

    neurons: int = 200
    penalty: float = 0.01

    def _fit(self, data: Data, run: Run) -> Network:
        rows, random = two_classes(data), run.random
        scaling, inputs = scaled_rows(rows)
        weights = random.normal(0, 2 / inputs.shape[1] ** 0.5, (inputs.shape[1], self.neurons + 1))
        hidden = Layer(weights, random.normal(size=self.neurons + 1), "sigmoid")
        hidden = replace(hidden, bias=np.append(hidden.bias[1:], 1e3))  # the last neuron is always on, as a bias
        gram, aims = self.penalty * np.eye(self.neurons + 1), np.zeros((self.neurons + 1, data.classes))
        for block in np.array_split(np.arange(len(rows)), len(rows) // 8192 + 1):
            outputs = hidden.apply(inputs[block]).astype(np.float64)
            gram += outputs.T @ outputs
            aims += outputs.T @ (4 * np.eye(data.classes)[rows.labels[block]])
        return Network(scaling, [hidden, Layer(np.linalg.solve(gram, aims), np.zeros(data.classes))])
