"""From an attack's rows to a small set of tested signatures that covers them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import polars as pl

from epitope.detect.conditions import WINDOW_FEATURES, Condition
from epitope.detect.signatures import Signature, Standing, Validation, meeting, window_count
from epitope.healing.candidates import features_of
from epitope.healing.generate import proposals
from epitope.healing.validate import Judge
from epitope.healing.vocabulary import Vocabulary
from epitope.healing.weights import anomaly_weights
from epitope.incidents.terms import Severity

col = pl.col
MOST_SIGNATURES = 5
LEAST_ROWS = 2  # one row alone may be a wrong confirmation
MOST_ROWS = 300  # of the attack, to search on
MOST_COMPARED = 40_000
LEAST_NEW = {"flows": 0.15, "table": 0.02, "calls": 0.05}  # the share of the attack that a signature must add
MOST_FLOWS_ASKED = 20
LEAST_SPREAD, SPREAD_MARGIN = 15, 4  # for a window: its least count, and how far above any benign source's it lies
SHAPE = ("proto", "app_proto", "flags_toserver")


def blank(describes: str, learned_from: str = "", origin: str = "", techniques: Sequence[str] = ()) -> Signature:
    """What the signatures of one attack share."""
    untested = Validation(0, 0, 0, 0, 0)
    return Signature(
        (), Standing.CANDIDATE, untested, 1, learned_from, describes, Severity.HIGH, (*techniques,), origin=origin
    )


def _spreading(attack: pl.DataFrame, benign: pl.DataFrame) -> Iterator[tuple[Condition, ...]]:
    """For flows that are ordinary one by one, as a scan's are: their shape, and how widely one source sends them."""
    shape = attack.group_by(SHAPE).len().sort("len", *SHAPE, descending=True).row(0)
    alike = [Condition(name, "is", (value,)) for name, value in zip(SHAPE, shape, strict=False) if value is not None]
    for name in WINDOW_FEATURES:
        count = window_count(name, meeting(alike, "flows"))
        least, usual = (rows.select(count.max()).item() or 0 for rows in (attack, benign))
        if (bound := max(least // 4, LEAST_SPREAD, SPREAD_MARGIN * usual)) <= least / 2:
            yield (*alike, Condition(name, "at least", float(bound)))


def _first_to_pass(signatures: Iterator[Signature]) -> Signature | None:
    """With no benign hit, if there is one; or else the one that came nearest."""
    failed = []
    for signature in signatures:
        if signature.standing == Standing.ACTIVE and not signature.validation.benign_hits:
            return signature
        failed.append(signature)
    return min(failed, key=lambda each: (bool(each.note), each.validation.benign_hits), default=None)


def cover(
    attack: pl.DataFrame, benign: pl.DataFrame, vocabulary: Vocabulary, like: Signature, known: Sequence[Signature] = ()
) -> list[Signature]:
    """New signatures, active or else candidates that say why. None is given for what `known` ones match already."""
    if attack.is_empty():
        return []
    subject, judge = vocabulary.subject, Judge.for_learning(benign, vocabulary.subject)
    drawn = np.arange(0, len(attack), len(attack) // MOST_ROWS + 1)
    ours, theirs = (
        features_of(attack[drawn], vocabulary),
        features_of(judge.lookalikes().tail(MOST_COMPARED), vocabulary),
    )
    anomaly, distances = anomaly_weights(ours, theirs)
    anomaly = anomaly / len(anomaly)

    def matched(conditions: Sequence[Condition]) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        return attack.select(meeting(conditions, subject)).to_series().to_numpy()[drawn]

    def tested(conditions: tuple[Condition, ...]) -> Signature:
        evidence, objection = judge.test(conditions, attack)
        least = min(max(evidence.attack_hits // 3, 1), MOST_FLOWS_ASKED) if subject == "flows" else 1
        standing = Standing.CANDIDATE if objection else Standing.ACTIVE
        return replace(
            like,
            conditions=conditions,
            standing=standing,
            validation=evidence,
            least_flows=least,
            note=objection,
            subject=subject,
        )

    left = ~np.any([np.zeros(len(drawn), bool), *(matched(each.conditions) for each in known)], 0)
    found: list[Signature] = []
    while len(found) < MOST_SIGNATURES and left.mean() >= LEAST_NEW[subject]:
        tried = proposals(ours.filter(left), anomaly[left], theirs, distances, vocabulary.for_attack(ours.filter(left)))
        if subject == "flows":
            tried = chain(tried, _spreading(attack[drawn[left]], judge.benign))
        least = max(LEAST_NEW[subject] * len(drawn), min(LEAST_ROWS, len(drawn)))
        best = _first_to_pass(tested(each) for each in tried if (matched(each) & left).sum() >= least)
        if not best:
            break
        found.append(best)
        left &= ~matched(found[-1].conditions)
    return found
