"""Each confirmed row's anomaly, from 0 to 1. A wrong confirmation lies among normal rows, and counts little."""

import numpy as np
import polars as pl

from epitope.models.base import in_blocks, without_warnings
from epitope.models.data import Array, Columns
from epitope.models.neighbours import squared_distances
from epitope.models.scaling import Scaling

PEERS = 3


def anomaly_weights(attack: pl.DataFrame, benign: pl.DataFrame) -> tuple[Array, Array]:
    """From frames of features. Also each benign row's distance from the attack."""
    if benign.is_empty() or "calls" in attack.columns:  # runs of calls have no distance
        return np.ones(len(attack)), np.zeros(len(benign))
    both = pl.concat([attack, benign], how="vertical_relaxed")
    data = Columns.of(both).encode(both)
    with without_warnings():
        ours, theirs = np.split(Scaling.of(data, "rank").apply(data.values), [len(attack)])
    apart = np.sqrt(in_blocks(lambda block: squared_distances(block, ours), theirs))
    to_normal, to_peers = (
        np.sort(apart, 0)[:PEERS].mean(0),
        np.sqrt(np.sort(squared_distances(ours, ours))[:, 1 : PEERS + 1]),
    )
    to_attack = to_peers.mean(1) if len(attack) > PEERS else 0
    return (to_normal**2 + 1e-3) / (to_normal**2 + to_attack**2 + 1e-3), apart.min(1)
