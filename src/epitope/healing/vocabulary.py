"""What a signature may say about each kind of row, and how much each thing is worth saying."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from epitope.detect.conditions import Condition, Subject
from epitope.flows.features import FEATURES

CONTEXT = ("proto", "app_proto")
BY_CHANCE = ("payload_prefix", "dns_type")
# These name a place or a program rather than an act. They may narrow a signature, but never make one.
WEAK = (
    *CONTEXT,
    *("dest_port", "icmp_type", "icmp_code", "window_toserver", "tcp_options", "http_method", "dns_type"),
    *("ja4", "hassh", "ssh_client"),
)
WEAK_COLUMNS = ("proto", "protocol", "protocol_type", "service", "dst_port", "dest_port", "dsport", "program")
SMALL_WINDOW = 4096
TOTALS = ("payload_toserver", "data_pkts_toserver", "pkts_toserver", "dns_queries", "http_requests")
# The chance that the next run of an attack differs in a feature, whatever this run showed.
FICKLE = dict.fromkeys(WEAK, 0.1) | dict.fromkeys(TOTALS, 0.08)
FICKLE |= {
    "dest_port": 0.2,
    "dns_domain": 0.2,
    "sni": 0.2,
    "duration": 0.15,
    "gap_mean_toserver": 0.15,
    "dns_type": 0.2,
}
COMMON_AGENTS = ("Mozilla/", "curl/", "Wget/", "python-", "Python-", "Go-http", "okhttp", "Java/")
COMMON_TOKENS = (
    "mozilla windows linux macintosh android iphone gecko khtml like applewebkit chrome safari firefox compatible msie "
    "trident mobile version intel ubuntu curl wget python requests urllib http client okhttp java index html"
)


@dataclass(frozen=True)
class Vocabulary:
    subject: Subject
    features: Mapping[str, bool]  # whether each is compared by size
    context: Sequence[str] = ()  # always stated
    fickle: Mapping[str, float] = field(default_factory=dict)
    drift: float = 0.0  # how far, in natural logarithms, a quantity moves between runs of an attack
    searched: Mapping[str, Callable[[pl.Series], list[Condition]]] = field(default_factory=dict)

    def leak(self, condition: Condition) -> float:
        """The share of the benign flows that it rules out which still count against a signature.

        A pool may lack a whole protocol, port or program, and any ordinary activity may go on for longer.
        """
        if self.subject != "flows":
            return 0
        if self.is_weak(condition):
            return 0.02 if condition.feature in self.context else 0.6
        return 0.001 if condition.feature in (*TOTALS, "duration") else 0

    def for_attack(self, attack: pl.DataFrame) -> "Vocabulary":
        """Bare probes always have their flags stated: in mid-connection, the same window means nothing."""
        is_bare = self.subject == "flows" and (attack["data_pkts_toserver"] == 0).mean() == 1
        return replace(self, context=(*self.context, "flags_toserver")) if is_bare else self

    def is_weak(self, condition: Condition) -> bool:
        values = [str(each) for each in condition.value] if isinstance(condition.value, tuple) else []
        if self.subject != "flows":
            return condition.feature in WEAK_COLUMNS or "ttl" in condition.feature
        match condition.feature, condition.test:
            case _, "is not":
                return True
            case "http_user_agent", "is":
                return any(agent.startswith(COMMON_AGENTS) for agent in values)
            case "http_path", "is":
                return "/" in values
            case "window_toserver", _:  # systems open with wide windows, and scanners need not
                return any(int(window) > SMALL_WINDOW for window in values)
            case "flags_toserver", _:  # those of any conversation, or attempt at one
                return any(flags == "S" or ("A" in flags and set(flags) & set("SP")) for flags in values)
        return condition.feature in WEAK


def _tokens(texts: pl.Series) -> list[Condition]:
    """The words that most of the texts share. Long ones, and those full of digits, may be secrets."""
    words = texts.str.extract_all(r"[A-Za-z0-9_]+").list.unique().explode().drop_nulls().alias("word")
    counts = words.filter(words.str.contains(r"^[A-Za-z_]{4,20}\d{0,2}$")).value_counts().sort("count", "word")
    shared = [word for word, count in counts.rows() if count >= len(texts) / 3]
    telling = [word for word in shared if word.lower().rstrip("0123456789") not in COMMON_TOKENS.split()]
    return [Condition(texts.name, "contains", (word,)) for word in telling[-8:]]


def _invariant_bytes(prefixes: pl.Series) -> list[Condition]:
    found = []
    for size in (4, 6, 8, 12):
        starts = prefixes.str.slice(0, 2 * size).alias("start").value_counts().sort("count", "start")
        for start, count in starts.tail(1).rows():
            telling = sum(start[at : at + 2] not in ("2a", "00", "20", "0d", "0a") for at in range(0, len(start), 2))
            found += [Condition(prefixes.name, "starts with", (start,))] * (count >= 5 and telling >= 3)
    return found


FLOWS = Vocabulary(
    "flows",
    {name: each.is_quantity for name, each in FEATURES.items() if each.from_client},
    CONTEXT,
    FICKLE,
    drift=0.4,
    searched=dict.fromkeys(("http_path", "http_user_agent"), _tokens)
    | dict.fromkeys(("dns_domain", "sni"), lambda names: _tokens(names) if names.n_unique() > 2 else [])
    | {"payload_prefix": _invariant_bytes},
)


def of_table(rows: pl.DataFrame) -> Vocabulary:
    return Vocabulary("table", {name: dtype.is_numeric() for name, dtype in rows.schema.items()})


def of_calls(runs: Callable[[pl.DataFrame], list[str]] = lambda windows: []) -> Vocabulary:
    """`runs` finds the runs of calls that are worth trying."""

    def search(calls: pl.Series) -> list[Condition]:
        return [Condition("calls", "contains", (run,)) for run in runs(calls.to_frame())]

    return Vocabulary("calls", {"program": False, "calls": False}, searched={"calls": search})
