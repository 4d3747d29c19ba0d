"""From normal traces, and any of known attacks, to a host model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from epitope.errors import EpitopeError
from epitope.host.calls import count_oddity
from epitope.host.model import HostModel, Panel, Vocabulary
from epitope.host.stretches import STRETCH, stretches
from epitope.host.traces import Traces
from epitope.host.windows import windows_of
from epitope.models.base import Run
from epitope.models.calibration import threshold_for
from epitope.models.data import Array
from epitope.models.lstm import NextSymbol, Shape
from epitope.models.ngrams import NearestSequence, PresenceForest, PresenceMachine
from epitope.models.sequences import Sequences
from epitope.wording import counted, listed

col = pl.col
FOLDS = 5
MOST_CALLS, MOST_STRETCHES, POOL_WINDOWS = 2_000_000, 20_000, 20_000
# Runs of a simple program score alike, and a threshold among them would make an alarm of any small change.
LEAST_MARGIN = 0.15
PAPER_EPOCHS = 50  # the fewest that the self-healing paper tried


def _ngrams(sequences: Sequences, attack: Array, seed: int) -> Panel:
    nearest = NearestSequence.learn(sequences.take(~attack), seed)
    if not attack.any():
        return Panel([nearest], [1.0])
    informed = [kind.learn(sequences, attack, seed) for kind in (PresenceMachine, PresenceForest)]
    return Panel([nearest, *informed], [1.0, 0.4, 0.15])


@dataclass(frozen=True)
class Recipe:
    name: str
    fit: Callable[[Sequences, Array, int], Panel]
    is_quick: bool  # enough to be fitted once for each fold, and again on everything


def recipe_for(name: str, epochs: int | None = None) -> Recipe:
    if name == "lstm":
        shape = Shape(layers=2, width=200, epochs=epochs or PAPER_EPOCHS, rate=0.001)
        return Recipe(name, lambda rows, attack, seed: Panel([NextSymbol.learn(rows, attack, shape, seed)], [1]), False)
    if name != "ngrams":
        raise EpitopeError(f"--design {name}: choose ngrams or lstm")
    if epochs:
        raise EpitopeError("--epochs: only --design lstm trains in epochs")
    return Recipe(name, _ngrams, True)


def _sample(batches: Iterable[pl.DataFrame], random: np.random.Generator) -> tuple[pl.DataFrame, int]:
    """As many stretches as fit, from each program in turn; and how many there were."""
    kept, count = pl.DataFrame(), 0
    for batch in batches:
        lots = batch.select("trace", "program", "calls", lot=random.random(len(batch)))
        kept = pl.concat([kept, lots], how="diagonal").sort(col("lot").rank("ordinal").over("program"), "lot")
        kept = kept.filter(col("calls").list.len().cum_sum() <= MOST_CALLS).head(MOST_STRETCHES)
        count += len(batch)
    return kept, count


def _read(traces: Traces, run: Run, is_attack: bool) -> pl.DataFrame:
    kept, count = _sample(stretches(traces), run.random)
    if not count:
        raise EpitopeError(f"{listed([each.name for each in traces.found])}: no system calls to learn from")
    count_oddity(traces.account, "stretches_not_learned", count - len(kept))
    return kept.with_columns(attack=is_attack)


def _folds(normal: pl.DataFrame, run: Run) -> Array:
    """Whole traces are held out where there are enough, since the processes of one run are alike."""
    if len(normal) < FOLDS:
        raise EpitopeError(
            f"the normal traces hold only {counted(len(normal), 'process', 'processes')}; choosing a threshold "
            f"needs at least {FOLDS}, or {FOLDS * STRETCH:,} calls of one"
        )
    by_trace = normal["trace"].n_unique() >= FOLDS
    units = normal["trace"].rank("dense").to_numpy() - 1 if by_trace else np.arange(len(normal))
    return run.random.permutation(int(units.max()) + 1)[units] % FOLDS


def learn(normal_traces: Traces, attack_traces: Traces | None, recipe: Recipe, run: Run) -> HostModel:
    rows = normal = _read(normal_traces, run, is_attack=False)
    folds = _folds(normal, run)
    if attack_traces:
        attack_traces.architectures = normal_traces.architectures
        rows = pl.concat([normal, _read(attack_traces, run, is_attack=True)])
        folds = np.append(folds, np.full(len(rows) - len(normal), -1))
    vocabulary, attack = Vocabulary.of(rows), rows["attack"].to_numpy()
    sequences, held_scores = vocabulary.encode(rows), []
    for fold in range(FOLDS if recipe.is_quick else 1):
        run.progress(recipe.name)
        panel = recipe.fit(sequences.take(folds != fold), attack[folds != fold], run.seed)
        held_scores.append(panel.score(sequences.take(folds == fold)))
    if recipe.is_quick:
        panel = recipe.fit(sequences, attack, run.seed)
    held = np.concatenate(held_scores)
    if (len(held) + 1) * run.false_alarms < 1:
        run.notes.append(
            f"only {counted(len(held), 'normal process', 'normal processes')} could be held out, so false alarms may "
            f"reach 1 in {len(held) + 1:,}; learn from more for the rate asked"
        )
    threshold = max(threshold_for(held, run.false_alarms), float(np.median(held)) + LEAST_MARGIN)
    windows = windows_of(normal)
    pool = vocabulary.encode(windows[run.random.permutation(len(windows))[:POOL_WINDOWS]])
    provenance = {
        "design": recipe.name,
        "false_alarms": run.false_alarms,
        "normal_traces": normal["trace"].n_unique(),
        "attack_traces": rows.filter("attack")["trace"].n_unique(),
        "calls": len(sequences.symbols),
        "notes": run.notes,
    }
    architectures = sorted((attack_traces or normal_traces).architectures)
    return HostModel(architectures, vocabulary, panel, threshold, float(held.max()), pool, provenance)
