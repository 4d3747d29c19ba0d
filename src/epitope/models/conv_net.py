"""The convolutional autoencoder's network, with a softmax head on its code."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from epitope.models.base import in_blocks
from epitope.models.data import Array
from epitope.models.descent import descend, padded

BATCH, BLOCK = 128, 1024
STRIDE, HEAD = 2, 128


def _convolve(layer: eqx.nn.Linear, maps: jax.Array, stride: int) -> jax.Array:
    """Over rows of places of channels, as one matrix product: XLA takes minutes to compile its own for a CPU."""
    size, places = layer.weight.shape[1] // maps.shape[2], maps.shape[1]
    maps = jnp.pad(maps, ((0, 0), (1, 1), (0, 0)))
    patches = jnp.concatenate([maps[:, at : at + places : stride] for at in range(size)], 2)
    return patches @ layer.weight.T + jnp.asarray(layer.bias)


class ConvNet(eqx.Module):
    encoder: list[eqx.nn.Linear]
    decoder: list[eqx.nn.Linear]
    head: list[eqx.nn.Linear]

    def __init__(self, width: int, filters: int, classes: int, seed: int = 0) -> None:
        keys = iter(jax.random.split(jax.random.key(seed), 6))
        channels = [(1, filters), (filters, 2 * filters)]
        self.encoder = [eqx.nn.Linear(3 * few, many, key=next(keys)) for few, many in channels]
        self.decoder = [eqx.nn.Linear(3 * many, STRIDE * few, key=next(keys)) for few, many in channels[::-1]]
        code = 2 * filters * -(-width // STRIDE**2)
        self.head = [eqx.nn.Linear(code, HEAD, key=next(keys)), eqx.nn.Linear(HEAD, classes, key=next(keys))]

    def encode(self, rows: jax.Array, noises: Sequence[jax.Array] = ()) -> jax.Array:
        maps = jnp.pad(rows, ((0, 0), (0, -rows.shape[1] % STRIDE**2)))[:, :, None]
        for layer, noise in zip_longest(self.encoder, noises):
            maps = jax.nn.leaky_relu(_convolve(layer, maps, STRIDE), 0.1)
            maps += 0 if noise is None else noise.reshape(maps.shape)
        return maps

    def decode(self, code: jax.Array) -> jax.Array:
        """Deconvolution in its sub-pixel form: each place gives two."""
        for layer in self.decoder:
            code = _convolve(layer, jax.nn.leaky_relu(code, 0.1), 1).reshape(len(code), STRIDE * code.shape[1], -1)
        return code[:, :, 0]

    def classify(self, code: jax.Array) -> jax.Array:
        return jax.vmap(lambda row: self.head[1](jax.nn.relu(self.head[0](row.ravel()))))(code)


def train(
    net: ConvNet, rows: Array, labels: Array, epochs: tuple[int, int], noise: float, how: tuple[str, float], seed: int
) -> ConvNet:
    """First to reconstruct the rows, then to name them. `how` is the optimiser and its rate."""
    random, code = np.random.default_rng(seed), net.head[0].weight.shape[1]
    noises = noise * random.standard_normal((16 * BATCH, code), np.float32)

    def reconstruction(net: ConvNet, batch: Any) -> jax.Array:
        return optax.huber_loss(net.decode(net.encode(batch[0], batch[2]))[:, : rows.shape[1]], batch[0]).mean()

    def naming(net: ConvNet, batch: Any) -> jax.Array:
        logits = net.classify(net.encode(batch[0], batch[2]))
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch[1]).mean()

    def batches(steps: int) -> Iterator[Any]:
        for drawn in random.integers(len(rows), size=(steps, BATCH)):
            yield rows[drawn], labels[drawn], list(noises[random.integers(len(noises), size=(2, BATCH))])

    for loss, passes in zip((reconstruction, naming), epochs, strict=True):
        steps = passes * max(len(rows) // BATCH, 20)
        net = descend(net, loss, batches(steps), steps, *how)
    return net


@jax.jit
def _logits(net: ConvNet, rows: jax.Array) -> jax.Array:
    return net.classify(net.encode(rows))


def logits(net: ConvNet, rows: Array) -> Array:
    return in_blocks(lambda block: np.asarray(_logits(net, padded(block, BLOCK)))[: len(block)], rows, BLOCK)
