"""What the JAX networks share: gradient descent, and weights as plain arrays."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import equinox as eqx
import jax
import numpy as np
import optax

from epitope.models.data import Array

Net = TypeVar("Net", bound=eqx.Module)
Loss = Callable[[Net, Any], jax.Array]  # of a network and a batch


def descend(net: Net, loss: Loss[Net], batches: Iterable[Any], steps: int, optimiser: str, rate: float) -> Net:
    schedule = optax.cosine_decay_schedule(rate, max(steps, 1), alpha=0.02)
    rule = optax.chain(optax.clip_by_global_norm(1.0), getattr(optax, optimiser)(schedule))

    @jax.jit
    def step(net: Net, state: Any, batch: Any) -> tuple[Net, Any]:
        updates, state = rule.update(jax.grad(loss)(net, batch), state, net)
        return eqx.apply_updates(net, updates), state

    state = rule.init(net)
    for batch in batches:
        net, state = step(net, state, batch)
    return net


def weights_of(net: eqx.Module) -> list[Array]:
    return [np.asarray(each) for each in jax.tree.leaves(net)]


def with_weights(make: Callable[[], Net], weights: Sequence[Array]) -> Net:
    shapes, structure = jax.tree.flatten(jax.eval_shape(make))
    if [each.shape for each in shapes] != [each.shape for each in weights]:
        raise ValueError("the weights do not fit the network")
    return jax.tree.unflatten(structure, [jax.numpy.asarray(each) for each in weights])


def padded(rows: Array, size: int) -> Array:
    """JAX compiles for each shape, so every block is given the same one."""
    return np.concatenate([rows, np.zeros((size - len(rows), *rows.shape[1:]), rows.dtype)])
