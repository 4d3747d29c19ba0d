"""What the sieve asks of a view for each rule: traits, a least size, and contents that must or must not be there."""

from typing import NamedTuple

from epitope.rules.buffers import LATE
from epitope.rules.keywords.content import Content
from epitope.rules.model import PAYLOAD, TO_CLIENT, TO_SERVER, Rule, Section
from epitope.rules.patterns import strength
from epitope.rules.screen import records as r
from epitope.rules.screen.http_records import LINES, RAW, SPAN_NAMES

WORTH_SEEKING = 6  # a weaker pattern is found too often
NEARLY_FIXED = 16  # a pattern with this few possible places is quick to check
MOST_NEEDLES = 6
FAR = (1 << 31) - 1
WHOLE_VIEW = -1
# Most messages have the same few values in these, so a match there says little.
COMMONPLACE = ("http.method", "http.stat_code", "http.stat_msg", "http.protocol", "http.connection", "http.accept")
_RARELY_TELLING = {span for span, name in enumerate(SPAN_NAMES) if name.startswith(COMMONPLACE)}


class Needle(NamedTuple):
    content: Content
    span: int
    start: int = 0
    end: int = FAR

    @property
    def is_fixed(self) -> bool:
        return self.end - self.start - len(self.content.pattern) < NEARLY_FIXED


class Traits(NamedTuple):
    any_of: int
    all_of: int
    none_of: int

    def accept(self, traits: int) -> bool:
        return bool(traits & self.any_of) and traits & self.all_of == self.all_of and not traits & self.none_of


class Demand(NamedTuple):
    rule: Rule
    traits: Traits
    needles: list[Needle]  # the cheapest to rule out first
    seekable: list[Needle]  # any one of these can stand for the rule in a search
    least_size: int = 0


def _placed(section: Section, span: int) -> list[Needle]:
    """A content whose place depends on other matches must be somewhere; if it is negated, nothing can be said."""
    needles = []
    for content in (step for step in section.steps if isinstance(step, Content)):
        start, depth = content.offset or 0, content.depth
        if isinstance(start, int) and not isinstance(depth, str) and not content.relative:
            needle = Needle(content, span, min(start, FAR), FAR if depth is None else min(start + depth, FAR))
            needles += [] if content.negated and content.endswith else [needle]
        elif not content.negated:
            needles.append(Needle(content, span))
    return needles


def _in_head(section: Section) -> list[Needle]:
    if section.key in SPAN_NAMES:
        return _placed(section, SPAN_NAMES.index(section.key))
    present = [each.content for each in _placed(section, WHOLE_VIEW) if not each.content.negated]
    if section.key in ("http.request_header", "http.response_header"):
        return [Needle(content, LINES) for content in present]
    if section.buffer in SPAN_NAMES and section.key == f"{section.buffer} dotprefix":
        bare = [Content(each.pattern[1:], False, each.nocase) for each in present if len(each.pattern) > 1]
        return [Needle(content, SPAN_NAMES.index(section.buffer)) for content in bare]
    return []


def _demand(rule: Rule, kinds: int, needs: int, needles: list[Needle], searched: list[Needle]) -> Demand:
    needs |= r.TO_CLIENT * (TO_SERVER not in rule.sides) | r.ESTABLISHED * (rule.established is True)
    shuns = r.TO_CLIENT * (TO_CLIENT not in rule.sides) | r.ESTABLISHED * (rule.established is False)
    strong = [each for each in searched if len(each.content.pattern) >= r.GRAM and not each.content.negated]
    seekable = [each for each in strong if strength(each.content) >= WORTH_SEEKING]
    needles = sorted(needles, key=lambda each: (not each.is_fixed, each.content.negated, -strength(each.content)))
    return Demand(rule, Traits(kinds, needs, shuns), needles[:MOST_NEEDLES], seekable)


def _kinds_of_view(rule: Rule, has_payload: bool) -> int:
    if rule.once_each_way:
        return r.FIRST_THIS_WAY
    if rule.only_stream:
        return r.IS_CHUNK
    if rule.app_tests and not rule.sections and not rule.tests and not rule.conditions:
        return r.APP_JUST_KNOWN
    kinds = r.FOR_STREAM_RULES * rule.on_stream | r.FOR_PACKET_RULES * (rule.on_packets or not has_payload)
    # As in Suricata, a rule that asks only for a protocol is tried once more on a connection that was not closed.
    return kinds | (r.LEFT_OPEN if rule.app and not rule.sections and not rule.tests else 0)


def of_packets(rule: Rule) -> Demand:
    sections = [section for section in rule.sections if section.key == PAYLOAD]
    needles = [needle for section in sections for needle in _placed(section, WHOLE_VIEW)]
    has_payload = any(section.buffer == PAYLOAD for section in rule.sections)
    demand = _demand(rule, _kinds_of_view(rule, has_payload), r.HAS_PAYLOAD * has_payload, needles, needles)
    return demand._replace(least_size=max((step.least_size for each in sections for step in each.steps), default=0))


def of_http(rule: Rule, phase: int) -> Demand:
    needles = [needle for section in rule.sections for needle in _in_head(section)]
    unsearched = _RARELY_TELLING | ({RAW} if phase == LATE else set())  # the search stops where the body starts
    searched = [each for each in needles if each.span not in unsearched]
    return _demand(rule, r.HAS_BODY if phase == LATE else r.IS_HEAD, 0, needles, searched)
