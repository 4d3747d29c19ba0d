"""Conditions worth trying, each with the chance that a row like each known row would meet it.

Chances, not yes or no, make a bound settle in the widest gap between the attack and what is normal.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from epitope.detect.conditions import Condition, value_of
from epitope.healing.vocabulary import BY_CHANCE, Vocabulary
from epitope.models.data import Array

col = pl.col
MOST_VALUES = 3
LEAST_AGREEING = 5  # rows, before a value that could be chance is believed
BOUNDS_TRIED = 24
UNSEEN = 0.005  # the chance that an attack row differs from all that were seen, in any one feature
# How far rows vary unseen, as shares of a feature's spread.
ATTACK_VARIES, BENIGN_VARIES = 0.07, 0.025
LEAST_LEAK = 5e-5  # no condition is sure to stop every row like a benign one, so a second lock has some worth


@dataclass(frozen=True)
class Candidates:
    conditions: list[Condition]
    attack: Array  # condition by row
    benign: Array


def _rounded(value: float, within: float, whole: bool) -> float:
    """The shortest number that is at most `within` away."""
    size = math.floor(math.log10(abs(value))) if value else 0
    options = (round(value, digits - size) for digits in range(12))
    near = next((each for each in options if abs(each - value) <= within), value)
    return float(round(near) if whole else near)


def _bounds(name: str, attack: Array, benign: Array, drift: float) -> Iterator[tuple[Condition, Array, Array]]:
    known = np.concatenate([attack[~np.isnan(attack)], benign[~np.isnan(benign)]])
    whole = bool((known == known.round()).all())
    unit = 1.0 if whole else float(np.quantile(np.abs(known[known != 0]), 0.02))
    ours, theirs = np.arcsinh(attack / unit), np.arcsinh(benign / unit)
    seen, scale = np.sort(ours[~np.isnan(ours)]), max(float(np.arcsinh(known / unit).std()), 0.3)
    # An attack row varies by about as much as it differs from the rows nearest to it in this feature.
    near = min(max(len(seen) // 3, 1), len(seen) - 1)
    spread = np.partition(np.abs(ours[:, None] - seen), near)[:, near] + ATTACK_VARIES * scale + drift
    marks = np.unique(np.quantile(seen, np.linspace(0, 1, 7), method="nearest"))
    gap = int(np.diff(seen, append=seen[-1]).argmax())  # wrong confirmations may lie on one side of it
    marks = np.append(marks, seen[gap : gap + 2])
    steps = scale * np.array([0.03, 0.1, 0.25, 0.5, 1, 2]) + drift * np.array([0.5, 1, 2, 3, 4, 4])
    for test, sign in (("at least", 1), ("at most", -1)):
        ends = np.unique(np.append(marks, (sign * np.sort(sign * seen))[:3]))
        bounds = set()
        for end, step in ((end, step) for end in ends for step in steps):
            exact = math.sinh(end - sign * step) * unit
            bound = _rounded(exact, abs(exact - math.sinh(end) * unit) / 5, whole)
            if known.min() >= 0:  # every value is at least 0, and none is below it
                least = min(unit, math.sinh(end) * unit) / (1 if whole else 2)
                bound = max(bound, _rounded(least, least / 3, whole) if sign > 0 else 0)
            if (sign * known < sign * bound).any() or (sign > 0 < bound and np.isnan(benign).any()):
                bounds.add(bound)
        ordered = np.array(sorted(bounds))
        ordered = ordered[np.unique(np.linspace(0, len(ordered) - 1, min(BOUNDS_TRIED, len(ordered))).astype(int))]
        # A whole number's bound lies, in effect, halfway to the next one.
        cuts = np.arcsinh((ordered - sign * whole / 2) / unit)[:, None]
        inside, outside = sign * (ours - cuts), sign * (cuts - theirs)
        kept = np.where(inside >= 0, 1 - 0.5 / (1 + (inside / spread) ** 2), 0)
        # A flow with no such field is no evidence that a low value of it is odd.
        passed = np.where(
            outside > 0,
            0.5 / (1 + (outside / (BENIGN_VARIES * scale + drift / 4)) ** 4),
            ~(outside > 0) if sign < 0 < drift else outside <= 0,
        )
        yield from zip((Condition(name, test, bound) for bound in ordered.tolist()), kept, passed, strict=True)  # type: ignore[arg-type]


def _choices(attack: pl.Series, benign: pl.Series, negations: bool) -> Iterator[Condition]:
    def commonest(values: pl.Series, least: float) -> list[str | int]:
        counts = values.drop_nulls().alias("value").value_counts().filter(col("count") >= least)
        return counts.sort("count", "value", descending=True)["value"].head(2 * MOST_VALUES).to_list()

    own = commonest(attack, LEAST_AGREEING if attack.name in BY_CHANCE else min(2, len(attack) / 4))
    sets = [[value] for value in own] + [own[:count] for count in range(2, min(MOST_VALUES, len(own)) + 1)]
    yield from (Condition(attack.name, "is", tuple(sorted(values))) for values in sets)
    if negations and attack.n_unique() > MOST_VALUES:
        usual = [value for value in commonest(benign, len(benign) / 20) if value not in own][:MOST_VALUES]
        yield from (Condition(attack.name, "is not", tuple(sorted(usual[: at + 1]))) for at in range(len(usual)))


def _own_shares(runs: list[Condition], benign: pl.Series) -> Array:
    """An everyday call at the edge of a run may be there by chance, so each costs a little."""
    calls = benign.str.extract_all(r"\S+").list.unique().explode(empty_as_null=False).alias("call")
    shares = {call: count / len(benign) for call, count in calls.value_counts().rows()}
    texts = (each.value[0] for each in runs if isinstance(each.value, tuple))
    return np.array([1 - 4 * UNSEEN * sum(shares.get(call, 0) for call in str(text).split()) for text in texts])


def features_of(rows: pl.DataFrame, vocabulary: Vocabulary) -> pl.DataFrame:
    values = rows.select(value_of(name, vocabulary.subject).alias(name) for name in vocabulary.features)
    return values.with_columns(col(pl.Enum).cast(pl.String))


def candidates(attack: pl.DataFrame, benign: pl.DataFrame, vocabulary: Vocabulary) -> Candidates:
    """From frames of features."""
    found: list[tuple[Condition, Array, Array]] = []
    for name, by_size in vocabulary.features.items():
        if not attack[name].count():
            continue
        if by_size:
            numbers = (rows[name].cast(pl.Float64).to_numpy() for rows in (attack, benign))
            found += _bounds(name, next(numbers), next(numbers), vocabulary.drift)
            continue
        searches = vocabulary.searched[name](attack[name].drop_nulls()) if name in vocabulary.searched else []
        tried = [
            *(() if name == "calls" else _choices(attack[name], benign[name], vocabulary.subject == "table")),
            *searches,
        ]
        tests = [each.of(col(name)).alias(str(at)) for at, each in enumerate(tried)]
        if tests:
            kept, passed = (rows.select(tests).to_numpy().T for rows in (attack, benign))
            # A value that few rows share says little of the next row's, and a shared word outlasts the whole text.
            trust = 1 - UNSEEN - 0.7 / attack.select(pl.len().over(name)).to_series().to_numpy().astype(float) ** 2
            if name == "calls":
                kept = kept * _own_shares(tried, benign[name])[:, None]
            found += [
                (each, own * (trust if each.test == "is" else 1), others)
                for each, own, others in zip(tried, kept, passed, strict=True)
            ]
    conditions = [condition for condition, _, _ in found]
    lasting = np.array([1 - UNSEEN - vocabulary.fickle.get(each.feature, 0) for each in conditions], np.float32)
    leaks = np.array([max(vocabulary.leak(each), LEAST_LEAK) for each in conditions], np.float32)
    kept = np.array([each for _, each, _ in found], np.float32).reshape(len(found), len(attack))
    passed = np.array([each for _, _, each in found], np.float32).reshape(len(found), len(benign))
    return Candidates(conditions, kept * lasting[:, None], np.maximum(passed, leaks[:, None]))
