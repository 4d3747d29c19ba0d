"""A set of rules, put in order and indexed by the patterns that stand for them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from epitope.rules.apps.parser import Occasion
from epitope.rules.buffers import BUFFERS, FILE_APPS, HEADER_BUFFERS, LATE
from epitope.rules.keywords.content import Content
from epitope.rules.model import PAYLOAD, Rule, Section
from epitope.rules.parser import ACTIONS, parse_rule
from epitope.rules.patterns import Patterns, plain_contents, strength
from epitope.rules.ranges import Variables
from epitope.rules.screen import needles
from epitope.rules.screen.needles import Demand, Needle
from epitope.rules.screen.records import APP_NUMBERS
from epitope.rules.screen.runner import Plan
from epitope.rules.screen.tables import accepts_app, build_sieve
from epitope.rules.syntax import RuleError, Statement, statements
from epitope.rules.tuning import TUNING_FILES, Text, Tuning

Choice = tuple[Section, Content]


class Refusal(NamedTuple):
    origin: str
    line: int
    sid: int | None
    reason: str

    def __str__(self) -> str:
        return f"{self.origin}, line {self.line}{f' (sid {self.sid})' if self.sid else ''}: {self.reason}"


class Search(NamedTuple):
    """The patterns for one buffer under one list of transforms. A pattern's number is its rule's place."""

    key: str
    example: int  # a rule that has these transforms
    patterns: Patterns


@dataclass
class Group:
    """The rules for one kind of message."""

    always: list[int] = field(default_factory=list)  # those with no pattern
    searches: list[Search] = field(default_factory=list)


@dataclass
class Index:
    """All that is slow to work out, and so is cached."""

    texts: list[str]  # in the order that rules are tried
    sids: list[int]
    refusals: list[Refusal]
    disabled: int
    buffers: list[str]
    groups: dict[Occasion, Group]
    plan: Plan


class RuleSet:
    """A rule is parsed again when traffic first comes near it, which most never need."""

    def __init__(self, texts: Sequence[Text], variables: Mapping[str, str], index: Index | None = None) -> None:
        self._variables = Variables(variables)
        self.tuning = Tuning(texts, self._variables)
        self.index = index or self._compile(texts)

    def __len__(self) -> int:
        return len(self.index.texts)

    def rule(self, place: int) -> Rule:
        return parse_rule(self.index.texts[place], self._variables)

    def _compile(self, texts: Sequence[Text]) -> Index:
        found = list(rule_statements(texts))
        wanted = [each for each in found if self.tuning.wants(each)]
        parsed, refusals = self._parse(wanted)
        parsed.sort(key=lambda pair: self._order(pair[1]))
        rules = [rule for _, rule in parsed]
        on_messages = {place: rule for place, rule in enumerate(rules) if _message_sections(rule)}
        groups, of_http = _groups(on_messages)
        buffers = sorted({section.buffer for rule in rules for section in rule.sections})
        apps = {APP_NUMBERS[app] for app, _, _ in groups}
        apps |= {APP_NUMBERS[app] for app in FILE_APPS if APP_NUMBERS["tls"] in apps}  # TLS can start inside them
        plan = Plan(
            build_sieve({at: needles.of_packets(rule) for at, rule in enumerate(rules) if at not in on_messages}),
            build_sieve(of_http),
            sum(1 << app for app in apps),
            sum({1 << side for app, side, _ in groups if app == "dns"}),
            any(name in HEADER_BUFFERS for name in buffers),
        )
        sources, sids = [each.text for each, _ in parsed], [rule.sid for rule in rules]
        return Index(sources, sids, refusals, len(found) - len(wanted), buffers, groups, plan)

    def _parse(self, wanted: list[Statement]) -> tuple[list[tuple[Statement, Rule]], list[Refusal]]:
        """Of two rules with one sid, the higher revision stays."""
        kept: dict[tuple[int, int], tuple[Statement, Rule]] = {}
        refusals = []
        for statement in wanted:
            try:
                rule = parse_rule(statement.text, self._variables)
            except RuleError as error:
                refusals.append(Refusal(statement.origin, statement.line, statement.sid, str(error)))
                continue
            first = kept.setdefault((rule.gid, rule.sid), (statement, rule))
            if first[0].text != statement.text:
                kept[rule.gid, rule.sid], (lost, _) = sorted((first, (statement, rule)), key=lambda pair: -pair[1].rev)
                refusals.append(Refusal(lost.origin, lost.line, rule.sid, "another rule has the same sid"))
        return list(kept.values()), refusals

    def _order(self, rule: Rule) -> tuple[int, ...]:
        """Rules that leave state come before those that read it, so that one packet can serve both."""
        state = (1 if rule.conditions else 0) if rule.effects else (2 if rule.conditions else 3)
        return ACTIONS.index(rule.action), state, self.tuning.classify(rule)[1], rule.sid


def rule_statements(texts: Sequence[Text]) -> Iterator[Statement]:
    for text in texts:
        if not any(map(text.is_named, TUNING_FILES)):
            yield from statements(text.content, text.origin)


def _message_sections(rule: Rule) -> list[Section]:
    return [section for section in rule.sections if section.buffer in BUFFERS]


def _occasions(rule: Rule) -> Iterator[Occasion]:
    phase = max(BUFFERS[section.buffer].phase for section in _message_sections(rule))
    for app in [rule.app] if rule.app else FILE_APPS:
        if accepts_app(rule.app_conditions, APP_NUMBERS[app]):
            yield from ((app, side, phase) for side in rule.sides)


def _choices(rule: Rule) -> list[Choice]:
    return [(section, content) for section in rule.sections for content in plain_contents(section)]


def _merit(choice: Choice) -> tuple[bool, int]:
    return choice[1].fast, strength(choice[1])


def _best_in_body(rule: Rule, in_head: list[Needle]) -> Choice | None:
    """None if the head has a better content, which the screen then seeks."""
    own = [each for each in _choices(rule) if each[0].buffer == PAYLOAD or BUFFERS[each[0].buffer].phase == LATE]
    best = max(own, key=_merit, default=None)
    return None if best and any(_merit(best) <= (each.fast, strength(each)) for each, *_ in in_head) else best


def _groups(rules: dict[int, Rule]) -> tuple[dict[Occasion, Group], dict[int, Demand]]:
    """The rules that are sought in Python, and those that the screen seeks in HTTP's heads."""
    groups: dict[Occasion, Group] = defaultdict(Group)
    demands: dict[int, Demand] = {}
    sought: dict[tuple[Occasion, str], dict[int, Content]] = defaultdict(dict)
    for place, rule in rules.items():
        for occasion in _occasions(rule):
            group, (app, _, phase) = groups[occasion], occasion
            if app == "http":
                demand = needles.of_http(rule, phase)
                best = _best_in_body(rule, demand.seekable) if phase == LATE else None
                demands |= {} if best else {place: demand}
            else:
                best = max(_choices(rule), key=_merit, default=None)
                group.always += [] if best else [place]
            if best:
                key = "file.data" if best[0].key == "http.response_body" else best[0].key
                sought[occasion, key][place] = best[1]
    for (occasion, key), patterns in sought.items():
        groups[occasion].searches.append(Search(key, min(patterns), Patterns.of(patterns)))
    return dict(groups), demands
