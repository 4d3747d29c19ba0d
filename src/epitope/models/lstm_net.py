"""The LSTM's network. It reads symbols, and gives the chances of the next one and the odds of an attack."""

from collections.abc import Iterator

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from epitope.models.data import Array
from epitope.models.descent import descend, padded

EMBEDDING = 32
TRAINING_SHAPE = (32, 48)  # windows, and symbols in each
LANES, STEPS = 64, 32


class LstmNet(eqx.Module):
    embedding: eqx.nn.Embedding
    cells: list[eqx.nn.LSTMCell]
    output: eqx.nn.Linear

    def __init__(self, symbols: int, width: int, layers: int, seed: int = 0) -> None:
        keys = iter(jax.random.split(jax.random.key(seed), layers + 2))
        self.embedding = eqx.nn.Embedding(symbols, EMBEDDING, key=next(keys))
        self.cells = [eqx.nn.LSTMCell(width if at else EMBEDDING, width, key=next(keys)) for at in range(layers)]
        self.output = eqx.nn.Linear(width, symbols + 1, key=next(keys))

    def blank(self, lanes: int) -> jax.Array:
        return jnp.zeros((lanes, len(self.cells), 2, self.cells[0].hidden_size))

    def __call__(self, state: jax.Array, symbols: jax.Array, starts: jax.Array) -> tuple[jax.Array, ...]:
        """The new state; and each symbol's surprise, and the odds of an attack once it is read."""
        before, outputs, states = state[-1, 0], jax.vmap(self.embedding)(symbols), []
        for cell, own in zip(self.cells, state, strict=True):

            def step(
                own: tuple[jax.Array, jax.Array], now: tuple[jax.Array, ...], cell: eqx.nn.LSTMCell = cell
            ) -> tuple[tuple[jax.Array, jax.Array], jax.Array]:
                own = cell(now[0], (own[0] * ~now[1], own[1] * ~now[1]))
                return own, own[0]

            last, outputs = jax.lax.scan(step, (own[0], own[1]), (outputs, starts))
            states.append(jnp.stack(last))
        logits = jax.vmap(self.output)(jnp.concatenate([before[None], outputs[:-1]]) * ~starts[:, None])
        odds = outputs @ self.output.weight[-1]
        return jnp.stack(states), optax.softmax_cross_entropy_with_integer_labels(logits[:, :-1], symbols), odds


def train(net: LstmNet, symbols: Array, starts: Array, attack: Array, epochs: int, rate: float, seed: int) -> LstmNet:
    """It learns to predict normal symbols and, if any are marked as attacks, to tell those."""
    random, (windows, length) = np.random.default_rng(seed), TRAINING_SHAPE
    steps = epochs * max(len(symbols) // (windows * length), 5)

    def batches() -> Iterator[tuple[Array, ...]]:
        for firsts in random.integers(len(symbols), size=(steps, windows, 1)):
            at = (firsts + np.arange(length)) % len(symbols)
            yield symbols[at], starts[at], attack[at]

    def loss(net: LstmNet, batch: tuple[jax.Array, ...]) -> jax.Array:
        _, surprises, odds = jax.vmap(net)(net.blank(windows), batch[0], batch[1])
        telling = optax.sigmoid_binary_cross_entropy(odds, batch[2]).mean() if attack.any() else 0
        return (surprises * ~batch[2]).mean() + telling

    return descend(net, loss, batches(), steps, "adam", rate)


@jax.jit
def _advance(net: LstmNet, state: jax.Array, symbols: jax.Array, starts: jax.Array) -> tuple[jax.Array, ...]:
    return jax.vmap(net)(state, symbols, starts)


def read(net: LstmNet, symbols: Array, starts: Array) -> Array:
    """Each symbol's surprise and odds. Whole sequences are dealt to lanes, which advance side by side."""
    firsts = np.append(np.flatnonzero(starts), len(symbols))
    bounds = firsts[np.searchsorted(firsts, np.linspace(0, len(symbols), LANES + 1))]
    results, state = np.zeros((2, len(symbols) + 1), np.float32), net.blank(LANES)
    symbols, starts = padded(symbols, len(symbols) + 1), padded(starts, len(symbols) + 1)
    for offset in range(0, np.diff(bounds).max(), STEPS):
        at = bounds[:-1, None] + offset + np.arange(STEPS)
        at = np.where(at < bounds[1:, None], at, -1)
        state, results[0, at], results[1, at] = _advance(net, state, symbols[at], starts[at])
    return results[:, :-1]
