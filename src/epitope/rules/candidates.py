"""Which rules are worth trying on a message."""

from collections.abc import Callable, Sequence
from functools import lru_cache

from epitope.rules.apps.parser import Buffers
from epitope.rules.compiled import COMMONPLACE, Group, RuleSet
from epitope.rules.matching import Scope
from epitope.rules.model import Section

# A network's clients and servers send the same few values in these again and again.
RECURRING = (
    *COMMONPLACE,
    "http.user_agent",
    "http.header_names",
    "http.host",
    "http.content_",
    "http.server",
    "ja3",
    "dns.query",
    "tls.sni",
    "tls.cert_",
)
MOST_REMEMBERED, LONGEST_REMEMBERED = 2048, 512


def values_of(section: Section, buffers: Buffers, scope: Scope) -> Sequence[bytes]:
    """A buffer under its transforms, which are applied once for each message."""
    if section.key not in buffers:
        values = buffers.get(section.buffer, ())
        for transform in section.transforms:
            values = [transform.apply(value, scope) for value in values]
        buffers[section.key] = values
    return buffers[section.key]


class Candidates:
    def __init__(self, group: Group, rule_set: RuleSet, scope: Scope) -> None:
        self._always, self._scope = group.always, scope
        self._searches: list[
            tuple[str, Section | None, Callable[[bytes], list[int]], Callable[[bytes], list[int]]]
        ] = []
        for key, place, patterns in group.searches:
            section = next(each for each in rule_set.rule(place).sections if each.key == key)
            recall = lru_cache(MOST_REMEMBERED)(patterns.within) if key.startswith(RECURRING) else patterns.within
            self._searches.append((section.buffer, section if section.transforms else None, patterns.within, recall))

    def of(self, buffers: Buffers) -> list[int]:
        """Their places, in order."""
        found = self._always.copy()
        for name, transformed, search, recall in self._searches:
            if name in buffers:
                for value in values_of(transformed, buffers, self._scope) if transformed else buffers[name]:
                    found += search(value) if len(value) > LONGEST_REMEMBERED else recall(value)
        return sorted(set(found)) if len(found) > 1 else found
