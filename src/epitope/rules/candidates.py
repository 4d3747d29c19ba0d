"""Which rules are worth trying on a message."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

from epitope.rules.apps.parser import Buffers
from epitope.rules.compiled import Group
from epitope.rules.matching import Scope
from epitope.rules.model import Rule, Section
from epitope.rules.screen.needles import COMMONPLACE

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
MOST_REMEMBERED, MOST_VERDICTS, LONGEST_REMEMBERED = 2048, 16, 512


def values_of(section: Section, buffers: Buffers, scope: Scope) -> Sequence[bytes]:
    """A buffer under its transforms, which are applied once for each message."""
    if section.key not in buffers:
        values = buffers.get(section.buffer, ())
        for transform in section.transforms:
            values = [transform.apply(value, scope) for value in values]
        buffers[section.key] = values
    return buffers[section.key]


Find = Callable[[bytes], list[int]]


def judge_of(section: Section, rule: Rule, scope: Scope) -> Callable[[bytes], bool]:
    """Whether a value meets a section. The latest verdicts on a recurring buffer are remembered."""
    match = section.match

    def judge(value: bytes) -> bool:
        scope.retries = 0
        return match(value, 0, scope)

    if rule.extracted or not section.key.startswith(RECURRING):
        return judge
    recall = lru_cache(MOST_VERDICTS)(judge)
    return lambda value: judge(value) if len(value) > LONGEST_REMEMBERED else recall(value)


def _remembering(search: Find, key: str, rules: Mapping[int, Rule], scope: Scope) -> Find:
    """A value that recurs is searched once, and judged by all that each rule asks of its buffer."""

    def fits(rule: Rule, value: bytes) -> bool:
        own = (section for section in rule.sections if section.key == key and not rule.extracted)
        return all(judge_of(section, rule, scope)(value) for section in own)

    return lru_cache(MOST_REMEMBERED)(lambda value: [at for at in search(value) if fits(rules[at], value)])


class Candidates:
    def __init__(self, group: Group, rules: Mapping[int, Rule], scope: Scope) -> None:
        self._always, self._scope = group.always, scope
        self._searches: list[tuple[str, Section | None, Find, Find]] = []
        for key, place, patterns in group.searches:
            transformed = next((each for each in rules[place].sections if each.transforms and each.key == key), None)
            search = patterns.searcher()
            recall = _remembering(search, key, rules, scope) if key.startswith(RECURRING) else search
            self._searches.append((transformed.buffer if transformed else key, transformed, search, recall))

    def of(self, buffers: Buffers) -> list[int]:
        """Their places, in order."""
        found = self._always.copy()
        for name, transformed, search, recall in self._searches:
            if name in buffers:
                for value in values_of(transformed, buffers, self._scope) if transformed else buffers[name]:
                    found += search(value) if len(value) > LONGEST_REMEMBERED else recall(value)
        return sorted(set(found)) if len(found) > 1 else found
