"""Finding a few conditions that an attack's flows meet and benign flows do not.

A greedy search: each step takes the condition that rules out the most benign flows, discounted by the attack flows that it
loses and by how easily the attacker could change it.
"""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl
from numpy.typing import NDArray

from epitope.detect.signatures import MOST_CONDITIONS, Condition
from epitope.flows.features import FEATURES, feature

col = pl.col
Mask = NDArray[np.bool_]
LEAST_SHARE = 0.8  # of the attack's flows, for a condition to be considered
MOST_VALUES = 3
LEAST_AGREEING = 5  # flows, before a value that could be chance is believed
MARGINS = {4.0: 1.0, 2.0: 0.9, 1.25: 0.6}  # how far a bound lies beyond the attack's own values, and its worth
CONTEXT = ("proto", "app_proto")
BY_CHANCE = ("payload_prefix", "dns_type")
# These name a place or a program rather than an act. They may narrow a signature, but never make one.
WEAK = (
    *CONTEXT,
    "dest_port",
    "icmp_type",
    "icmp_code",
    "window_toserver",
    "tcp_options",
    "ja4",
    "hassh",
    "ssh_client",
    "http_method",
    "dns_type",
)
WORTH = {"dest_port": 0.3, "dns_domain": 0.3, "sni": 0.3, "duration": 0.4, "gap_mean_toserver": 0.4, "dns_type": 0.4}
TOTALS = ("payload_toserver", "data_pkts_toserver", "pkts_toserver", "dns_queries", "http_requests")
TOTALS_WORTH = 0.6  # they depend on how long a run lasts


def _rounded(value: float, up: bool, whole: bool) -> float:
    if not value:
        return 0
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    step = max(step, 1) if whole else step
    return round((math.ceil(value / step) if up else math.floor(value / step)) * step, 9)


def _candidates(attack: pl.DataFrame) -> Iterator[tuple[Condition, float]]:
    for name in (name for name, each in FEATURES.items() if each.from_client):
        values = attack.select(feature(name)).to_series().drop_nulls()
        worth = WORTH.get(name, TOTALS_WORTH if name in TOTALS else 1.0)
        if len(values) < LEAST_SHARE * len(attack):
            continue
        if FEATURES[name].is_quantity:
            low, high = (float(values.quantile(share) or 0) for share in (0.05, 0.95))
            for margin, margin_worth in MARGINS.items():
                if bound := _rounded(low / margin, False, values.dtype.is_integer()):
                    yield Condition(name, "at least", bound), worth * margin_worth
                yield (
                    Condition(name, "at most", _rounded(high * margin, True, values.dtype.is_integer())),
                    worth * margin_worth,
                )
            continue
        counts = values.value_counts(name="flows").sort("flows", name, descending=True).head(MOST_VALUES)
        counts = counts.filter(col("flows") >= max(len(attack) / 10, LEAST_AGREEING if name in BY_CHANCE else 1))
        if counts["flows"].sum() >= LEAST_SHARE * len(attack):
            yield Condition(name, "is", tuple(sorted(counts[name]))), worth / len(counts) ** 0.5


def _masks(flows: pl.DataFrame, conditions: list[Condition]) -> Mask:
    return flows.select(each.holds().alias(str(index)) for index, each in enumerate(conditions)).to_numpy().T


def _act(worths: NDArray[np.float64], conditions: list[Condition], in_attack: Mask, in_benign: Mask) -> int | None:
    """The most telling condition on what the attacker does."""
    scores = worths * np.log((in_benign.shape[1] + 1) / (in_benign.sum(axis=1) + 1)) * in_attack.mean(axis=1) ** 4
    scores[[each.feature in WEAK for each in conditions]] = 0
    return int(scores.argmax()) if scores.max() > 0 else None


def find_conditions(attack: pl.DataFrame, benign: pl.DataFrame) -> tuple[Condition, ...]:
    """Empty if nothing that the attacker does sets the flows apart."""
    pairs = list(_candidates(attack))
    conditions, worths = [each for each, _ in pairs], np.array([worth for _, worth in pairs])
    in_attack, in_benign = _masks(attack, conditions), _masks(benign, conditions)
    chosen = [index for index, each in enumerate(conditions) if each.feature in CONTEXT]
    while len(chosen) < MOST_CONDITIONS:
        caught, mistaken = in_attack[chosen].all(axis=0), in_benign[chosen].all(axis=0)
        kept = in_attack[:, caught].mean(axis=1)
        scores = worths * np.log((mistaken.sum() + 1) / (in_benign[:, mistaken].sum(axis=1) + 1)) * kept**4
        scores[in_attack[:, caught].sum(axis=1) < LEAST_SHARE**2 * len(attack)] = 0
        if (
            all(conditions[index].feature in WEAK for index in chosen) and len(chosen) == MOST_CONDITIONS - 1
        ) or scores.max() <= 0:
            break
        best = conditions[int(scores.argmax())]
        chosen = [i for i in chosen if (conditions[i].feature, conditions[i].test) != (best.feature, best.test)]
        chosen.append(int(scores.argmax()))
    if all(conditions[index].feature in WEAK for index in chosen):
        act = _act(worths, conditions, in_attack, in_benign)
        if act is None:
            return ()
        chosen.append(act)
    order = list(FEATURES)
    return tuple(sorted((conditions[index] for index in chosen), key=lambda each: order.index(each.feature)))
