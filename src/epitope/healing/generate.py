"""Finding a few conditions that an attack's flows meet and benign flows do not.

A greedy search: each step takes the condition that rules out the most benign flows, discounted by the attack flows that
it loses and by how easily the attacker could change it.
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
WEAK_WORTH = 0.5
COMMON_AGENTS = ("Mozilla/", "curl/", "Wget/", "python-", "Python-", "Go-http", "okhttp", "Java/")
# Features that move together.
FAMILIES = dict.fromkeys(
    ("dns_label_length", "dns_name_length", "size_max_toserver", "size_mean_toserver"), "size"
) | dict.fromkeys((*TOTALS, "duration"), "total")
TOTALS_WORTH = 0.6  # they depend on how long a run lasts


def _is_weak(condition: Condition) -> bool:
    values = condition.value if isinstance(condition.value, tuple) else ()
    match condition.feature:
        case "http_user_agent":
            return any(str(agent).startswith(COMMON_AGENTS) for agent in values)
        case "http_path":
            return "/" in values
        case "flags_toserver":  # those of any conversation
            return any("A" in str(flags) and set(str(flags)) & set("SP") for flags in values)
    return condition.feature in WEAK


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
                if bound := _rounded(low / margin, False, values.dtype.is_integer()) or min(low, 1):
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


class _Search:
    def __init__(self, attack: pl.DataFrame, benign: pl.DataFrame) -> None:
        pairs = list(_candidates(attack))
        self.conditions = [condition for condition, _ in pairs]
        self.weak = np.array([_is_weak(each) for each in self.conditions])
        self.worths = np.array([worth for _, worth in pairs]) * np.where(self.weak, WEAK_WORTH, 1)
        self.in_attack, self.in_benign = _masks(attack, self.conditions), _masks(benign, self.conditions)
        self.context = [index for index, each in enumerate(self.conditions) if each.feature in CONTEXT]
        self.chosen = list(self.context)

    def add_best(self, against: list[int], allowed: Mask) -> bool:
        """Add the condition that best rules out the benign flows which meet the conditions `against`."""
        caught, mistaken = self.in_attack[self.chosen].all(axis=0), self.in_benign[against].all(axis=0)
        ruled_out = np.log((mistaken.sum() + 1) / (self.in_benign[:, mistaken].sum(axis=1) + 1))
        if not self.in_benign.size and self.chosen == self.context:  # nothing to compare with, so a first guess
            ruled_out += 1
        kept = (self.in_attack & caught).mean(axis=1)
        scores = self.worths * ruled_out * kept**4 * (allowed & (kept >= LEAST_SHARE**2))
        if scores.max() <= 0:
            return False
        best = self.conditions[scores.argmax()]
        looser = [i for i, each in enumerate(self.conditions) if (each.feature, each.test) == (best.feature, best.test)]
        self.chosen = [index for index in self.chosen if index not in looser] + [int(scores.argmax())]
        return True


def find_conditions(attack: pl.DataFrame, benign: pl.DataFrame) -> tuple[Condition, ...]:
    """Empty if nothing that the attacker does sets the flows apart."""
    search = _Search(attack, benign)
    # With no benign flows of its protocol, an act is weighed against all benign flows.
    if not search.add_best(search.context, ~search.weak) and not search.add_best([], ~search.weak):
        return ()
    while len(search.chosen) < MOST_CONDITIONS and search.add_best(search.chosen, np.ones_like(search.weak)):
        pass
    telling = [search.conditions[index] for index in search.chosen if index not in search.context]
    if len(search.chosen) < MOST_CONDITIONS and all(each.test != "is" for each in telling):
        # The next ordinary flow may lie just past a bound that today's all miss, so bounds get a second lock.
        used = {FAMILIES.get(each.feature, each.feature) for each in telling}
        fresh = np.array([FAMILIES.get(each.feature, each.feature) not in used for each in search.conditions])
        search.add_best(search.context, fresh & ~search.weak)
    order = list(FEATURES)
    return tuple(
        sorted((search.conditions[index] for index in search.chosen), key=lambda each: order.index(each.feature))
    )
