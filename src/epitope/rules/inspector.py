"""The verdict: each rule that the screen or a message's patterns put forward is tried in full."""

import struct
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from epitope.capture.packets import ICMP, ICMPV6, TCP, UDP
from epitope.kernels.jit import Records
from epitope.rules.apps import PARSERS
from epitope.rules.apps.http import body_buffers, head_buffers
from epitope.rules.apps.parser import Buffers, Message, Occasion, Parser, Tools
from epitope.rules.candidates import Candidates, judge_of, values_of
from epitope.rules.compiled import RuleSet
from epitope.rules.keywords.thresholds import lets_through
from epitope.rules.matching import Scope
from epitope.rules.memory import Memory
from epitope.rules.model import PAYLOAD, Rule, Section
from epitope.rules.screen import records as r
from epitope.rules.screen.fields import passes
from epitope.rules.screen.http_reader import HttpMessage
from epitope.rules.screen.runner import Selection

MOST_HELD_BYTES = 128 << 20  # of unfinished messages, in all flows together
_ENDS, VIEW_BYTES = struct.Struct("=8x4Q2H"), r.VIEW.itemsize  # how a view starts
TRANSPORT_HEADERS = {TCP: "tcp.hdr", UDP: "udp.hdr", ICMP: "icmpv4.hdr", ICMPV6: "icmpv6.hdr"}
NAMING_BUFFERS = {"http": "http.host", "dns": "dns.query", "tls": "tls.sni"}
Judge = tuple[Section, str, Callable[[bytes], bool]]  # with the section's key


class Alert(NamedTuple):
    view: int  # in its selection
    turned: bool  # it is about the other direction
    rule: Rule
    name: bytes | None  # the host or domain that the message names


class _Flow:
    __slots__ = ("held", "parser", "passed", "variables")

    def __init__(self) -> None:
        self.variables: dict[str, int] = {}
        self.parser: Parser | None = None
        self.passed, self.held = False, 0


class _Subject:
    """One view, or a message that it completed."""

    __slots__ = ("_bytes", "_ends", "index", "turned", "variables", "views")

    def __init__(self, views: Records) -> None:
        self.views, self._bytes = views, views.view(np.uint8).data

    def at(self, index: int, turned: bool, flow: _Flow) -> Self:
        self.index, self.turned, self.variables = index, turned, flow.variables
        self._ends: tuple[int, int, int, int] | None = None
        return self

    @property
    def ends(self) -> tuple[int, int, int, int]:
        if not self._ends:
            high, low, other_high, other_low, port, other_port = _ENDS.unpack_from(self._bytes, self.index * VIEW_BYTES)
            src, dest = high << 64 | low, other_high << 64 | other_low
            self._ends = (dest, other_port, src, port) if self.turned else (src, port, dest, other_port)
        return self._ends

    @property
    def micros(self) -> int:
        return int(self.views["micros"][self.index])

    @property
    def flow_id(self) -> int:
        return int(self.views["ends"]["flow_id"][self.index])


class _Rules(dict[int, Rule]):
    def __init__(self, rule_set: RuleSet) -> None:
        self._rule_set = rule_set

    def __missing__(self, place: int) -> Rule:
        return self.setdefault(place, self._rule_set.rule(place))


class Inspector:
    def __init__(self, rule_set: RuleSet) -> None:
        self._flows: dict[int, _Flow] = {}  # by slot, so no more than the flow table holds
        self._memory, self._scope, self._tools = Memory(), Scope(), Tools(())
        self._for_datagrams = {app: parser(self._tools) for app, parser in PARSERS.items()}
        self._held, self._passed_packet = 0, (-1, 0)
        self.follow(rule_set)

    def follow(self, rule_set: RuleSet) -> None:
        """Change the rules, and keep the flows, bits and thresholds."""
        self.rule_set, self._rules = rule_set, _Rules(rule_set)
        self._judges: dict[int, list[Judge]] = {}
        self._tools.wanted = frozenset(rule_set.index.buffers)
        self._candidates = {
            key: Candidates(group, self._rules, self._scope) for key, group in rule_set.index.groups.items()
        }

    @property
    def limits(self) -> dict[str, int]:
        return dict(self._tools.limits) | {
            "rule_regex_limits": self._scope.regex_limits,
            "rule_retry_limits": self._scope.retry_limits,
            "rule_thresholds_evicted": self._memory.thresholds.evicted,
            "rule_host_bits_evicted": self._memory.host_bits.evicted,
        }

    def inspect(self, selection: Selection) -> list[Alert]:
        views, data, candidates, ends, _ = selection
        http = iter(selection.messages)
        columns = [views[name].tolist() for name in ("slot", "at", "end", "traits", "news", "app")]
        flows, groups, subject, first = self._flows, self._candidates, _Subject(views), 0
        alerts: list[Alert] = []
        matches: list[tuple[Rule, bool, bytes | None]] = []
        for index, last, slot, at, end, traits, news, app in zip(count(), ends, *columns, strict=False):
            flow = flows.pop(slot, None) if news == r.FLOW_OVER else flows.get(slot)
            if at == end and first == last and not news & (r.AFTER_GAP | r.HAS_MESSAGES) and not (flow and flow.held):
                continue
            if not flow:
                flow = flows.setdefault(slot, _Flow()) if slot else _Flow()
            payload = data[at:end]
            if first < last and not flow.passed:
                buffers = self._own_buffers(selection, index)
                buffers[PAYLOAD] = (payload,)
                for rule in self._matching(candidates[first:last], buffers, subject.at(index, False, flow), None):
                    matches.append((rule, False, None))
            side, tried = traits & r.TO_CLIENT != 0, []
            if news & r.HAS_MESSAGES:
                tried = self._http_candidates(next(http))
            elif news and (flow.parser or app in PARSERS):
                for occasion, buffers in self._parse(flow, app, side, payload, traits, news):
                    if occasion in groups and (places := groups[occasion].of(buffers)):
                        tried.append((occasion, buffers, places))
            for (protocol, sender, _), buffers, places in () if flow.passed else tried:
                for rule in self._matching(places, buffers, subject.at(index, sender != side, flow), traits):
                    names = buffers.get(NAMING_BUFFERS.get(protocol, ""))
                    matches.append((rule, subject.turned, names[0] if names else None))
            if matches:
                alerts += self._conclude(matches, subject, flow, (int(views["number"][index]), slot))
                matches.clear()
            first = last
        return alerts

    def _http_candidates(self, messages: list[HttpMessage]) -> list[tuple[Occasion, Buffers, list[int]]]:
        tried = []
        for message in messages:
            occasion, places, buffers = ("http", message.side, int(message.has_body)), message.rules, {}
            if message.has_body and occasion in self._candidates:
                buffers = body_buffers(message)
                if found := self._candidates[occasion].of(buffers):
                    places = sorted(places + found)
            if places:
                tried.append((occasion, head_buffers(message) | buffers, places))
        return tried

    def _own_buffers(self, selection: Selection, index: int) -> Buffers:
        if not self.rule_set.index.plan.keeps_headers:
            return {}
        view, data = selection.views[index], selection.data
        ip, transport = data[view["ip_at"] : view["transport_at"]], data[view["transport_at"] : view["at"]]
        named = {f"ipv{ip[0] >> 4}.hdr" if ip else "": ip, TRANSPORT_HEADERS.get(view["ends"]["proto"], ""): transport}
        return {name: (header,) for name, header in named.items() if header}

    def _parse(self, flow: _Flow, app: int, side: int, payload: bytes, traits: int, news: int) -> Iterable[Message]:
        if traits & r.FOR_PACKET_RULES:
            return self._for_datagrams[app].datagram(side, payload)
        parser = flow.parser or PARSERS[app](self._tools)
        messages = list(parser.interrupt(side)) if news & r.AFTER_GAP else []
        messages += parser.feed(side, payload) if payload else ()
        if news & r.SIDE_CLOSED:
            messages += parser.interrupt(side)
        held = parser.held
        is_too_much = held > flow.held and self._held + held - flow.held > MOST_HELD_BYTES
        if is_too_much or news & r.FLOW_OVER:
            self._tools.limits["rule_messages_cut_for_memory"] += is_too_much
            messages, held = [*messages, *parser.interrupt(0), *parser.interrupt(1)], 0
        self._held, flow.held, flow.parser = self._held + held - flow.held, held, parser.successor or parser
        return messages

    def _prepare(self, place: int) -> list[Judge]:
        rule = self._rules[place]
        judges = [(section, section.key, judge_of(section, rule, self._scope)) for section in rule.sections]
        return self._judges.setdefault(place, judges)

    def _matching(self, places: list[int], buffers: Buffers, subject: _Subject, traits: int | None) -> list[Rule]:
        """`traits` is given for a message, whose header the screen has not judged."""
        matched, rules, judges, scope, memory = [], self._rules, self._judges, self._scope, self._memory
        for place in places:
            rule = rules[place]
            if rule.needed_bits and subject.variables.keys().isdisjoint(rule.needed_bits):
                continue
            if rule.on_validity:
                _add_validity(buffers, subject.micros // 1_000_000)
            for section, key, judge in judges.get(place) or self._prepare(place):
                for value in buffers.get(key) or values_of(section, buffers, scope):
                    if judge(value):
                        break
                else:
                    break
            else:
                if traits is not None and not _fits(rule, subject, traits):
                    continue
                if not rule.conditions or all(holds(memory, subject) for holds in rule.conditions):
                    for effect in rule.effects:
                        effect(memory, subject)
                    if rule.alerts or rule.action == "pass":
                        matched.append(rule)
        return matched

    def _conclude(
        self, matches: list[tuple[Rule, bool, bytes | None]], subject: _Subject, flow: _Flow, packet: tuple[int, int]
    ) -> list[Alert]:
        for rule, turned, _ in matches:
            if rule.action == "pass" and self._is_reported(rule, subject.at(subject.index, turned, flow)):
                self._passed_packet = packet
                flow.passed |= rule.passes_flow
        if flow.passed or packet == self._passed_packet:
            return []
        return [
            Alert(subject.index, turned, rule, name)
            for rule, turned, name in matches
            if rule.action != "pass" and self._is_reported(rule, subject.at(subject.index, turned, flow))
        ]

    def _is_reported(self, rule: Rule, subject: _Subject) -> bool:
        tuning = self.rule_set.tuning
        if any(silence.covers(subject) for silence in tuning.silences(rule)):
            return False
        threshold = tuning.threshold(rule)
        return not threshold or lets_through(threshold, rule, self._memory, subject)


def _add_validity(buffers: Buffers, now: int) -> None:
    spans = zip(buffers.get("tls.cert_not_before", ()), buffers.get("tls.cert_not_after", ()), strict=True)
    buffers["tls.cert_is_valid"] = [b"%d" % (int(start) <= now <= int(end)) for start, end in spans]


def _fits(rule: Rule, subject: _Subject, traits: int) -> bool:
    if rule.established not in (None, traits & r.ESTABLISHED != 0):
        return False
    if rule.protos or rule.tests:
        fields: Any = subject.views["fields"][subject.index]
        if (rule.protos and fields[r.Field.PROTO] not in rule.protos) or not all(passes(t, fields) for t in rule.tests):
            return False
    return rule.ends[0].hold(*subject.ends) or (len(rule.ends) > 1 and rule.ends[1].hold(*subject.ends))
