"""Measuring the healing loop on a labelled table: a family is held out of training, and then streamed in rounds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from epitope.designs.columns import Choice, learnable
from epitope.designs.design import Design
from epitope.designs.training import train
from epitope.detect.signatures import Signature, Standing
from epitope.errors import EpitopeError
from epitope.healing.cover import blank, cover
from epitope.healing.vocabulary import of_table
from epitope.models.base import Run
from epitope.models.data import Array
from epitope.sources.tables.families import NORMAL
from epitope.sources.tables.layouts import Layout

col = pl.col
ROUNDS, CONFIRMED, LEAST_CONFIRMED = 8, 30, 5
LEAST_FAMILY, MOST_STREAMED, MOST_FAMILIES = 200, 4000, 10
WITNESS = {"detect": {"part": "distance"}}
WITNESS_ALARMS = 0.01
# Whether a person confirms, and the share of the confirmations that are wrong.
SCENARIOS = {
    "a person": (True, 0.0),
    "a person, 20% wrong": (True, 0.2),
    "a person, 50% wrong": (True, 0.5),
    "no person": (False, 0.0),
}


@dataclass(frozen=True)
class Round:
    family: str
    scenario: str
    number: int
    caught_first: float  # the share of the family's rows that stage 1 caught
    caught: float  # by any stage
    load: float  # the share of all rows that reached later stages
    false_alarms: float  # of stage 1
    signatures: int


@dataclass(frozen=True)
class _Stream:
    family: str
    rows: pl.DataFrame
    rounds: Array
    attack: Array
    flagged: Array  # by the design
    witnessed: Array  # and by novelty in each half of the columns alone
    pool: pl.DataFrame


def _matched(rows: pl.DataFrame, signatures: list[Signature]) -> Array:
    return rows.with_columns(_hit=pl.any_horizontal(False, *(each.matches() for each in signatures)))["_hit"].to_numpy()


def _play(stream: _Stream, scenario: str, random: np.random.Generator) -> Iterator[Round]:
    person, wrong = SCENARIOS[scenario]
    active, shadow = list[Signature](), list[Signature]()
    for number in range(ROUNDS):
        now, first = stream.rounds == number, _matched(stream.rows, active)
        attacks, normal = now & stream.attack, now & ~stream.attack
        shares = first[attacks], (first | stream.flagged)[attacks], ~first[now], first[normal]
        yield Round(stream.family, scenario, number + 1, *(float(each.mean()) for each in shares), len(active))  # type: ignore[arg-type,call-arg]
        # One in shadow is promoted if, for a round, it matched only rows that something else suspects.
        suspected = stream.flagged | stream.witnessed
        active += [each for each in shadow if suspected[_matched(stream.rows, [each]) & now].mean() >= 0.5]
        chosen = np.flatnonzero(now & ~first & (stream.flagged & stream.attack if person else stream.witnessed))
        chosen, shadow = chosen[: round(CONFIRMED * (1 - wrong))], []
        if len(chosen) >= LEAST_CONFIRMED and number + 1 < ROUNDS:
            mistakes = random.permutation(np.flatnonzero(normal))[: round(len(chosen) * wrong / (1 - wrong))]
            confirmed = stream.rows[np.append(chosen, mistakes)]
            learned = cover(confirmed, stream.pool, of_table(stream.pool), blank(stream.family), active)
            (active if person else shadow).extend(each for each in learned if each.standing == Standing.ACTIVE)


def simulate(rows: pl.DataFrame, layout: Layout, design: Design, choice: Choice, run: Run) -> list[Round]:
    """Half of the normal rows train the design and are the benign pool. The others are streamed."""
    counts = rows["_label"].value_counts().sort("count", "_label", descending=True).rows()
    families = [name for name, count in counts if name != NORMAL and count >= LEAST_FAMILY][:MOST_FAMILIES]
    if not families or dict(counts).get(NORMAL, 0) < 2 * LEAST_FAMILY:
        raise EpitopeError(f"measuring healing needs a family of {LEAST_FAMILY} rows, and twice as many normal ones")
    rows, random = rows.sample(fraction=1, shuffle=True, seed=run.seed), run.random
    names, is_normal = learnable(rows, layout, choice, run.notes).columns, col("_label") == NORMAL
    early = pl.int_range(pl.len()) % 2 == 0
    pool, later = rows.filter(is_normal & early), rows.filter(is_normal & ~early).head(4 * MOST_STREAMED)
    halves = [pool.select(*half, "_label") for half in (names[: len(names) // 2 or 1], names[len(names) // 2 :])]
    witness, calm = Design.of("witness", WITNESS), Run(run.seed, WITNESS_ALARMS)
    witnesses = [train(half, layout, witness, Choice(keep=half.columns[:-1]), calm, {}) for half in halves]
    results: list[Round] = []
    for family in families:
        run.progress(f"without {family}")
        model = train(rows.filter(early, col("_label") != family), layout, design, choice, run.quietly(), {})
        both = pl.concat([later, rows.filter(col("_label") == family).head(MOST_STREAMED)])
        flagged, *votes = (each.judge(both, explain=False)["attack"].to_numpy() for each in (model, *witnesses))
        truth, rounds = (both["_label"] != NORMAL).to_numpy(), np.arange(len(both)) % ROUNDS
        order = random.permutation(len(both))
        facts = rounds[order], truth[order], flagged[order], np.all(votes, 0)[order]
        stream = _Stream(family, both[order].select(names), *facts, pool.select(names).head(20_000))
        results += [each for scenario in SCENARIOS for each in _play(stream, scenario, random)]
    return results
