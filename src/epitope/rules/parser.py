"""A statement as a rule. It is understood whole, or refused with the reason."""

from epitope.capture.packets import ICMP, ICMPV6, SCTP, TCP, UDP
from epitope.rules.buffers import BUFFERS, FILE_APPS, HEADER_BUFFERS
from epitope.rules.keywords import KEYWORDS
from epitope.rules.keywords.content import Content
from epitope.rules.keywords.flow import APP_SPELLINGS
from epitope.rules.model import PAYLOAD, Ends, Rule, Section
from epitope.rules.ranges import OTHER_FAMILY, Variables
from epitope.rules.screen.records import APP_NUMBERS
from epitope.rules.syntax import RuleError, split_rule

ACTIONS = ("pass", "drop", "reject", "rejectsrc", "rejectdst", "rejectboth", "alert")
TRANSPORTS = {
    **dict.fromkeys(("tcp", "tcp-pkt", "tcp-stream"), frozenset((TCP,))),
    "udp": frozenset((UDP,)),
    "sctp": frozenset((SCTP,)),
    "icmp": frozenset((ICMP, ICMPV6)),
    "icmpv4": frozenset((ICMP,)),
    "icmpv6": frozenset((ICMPV6,)),
    **dict.fromkeys(("ip", "pkthdr", "ip4", "ipv4", "ip6", "ipv6")),
}


def _from_header(words: list[str], variables: Variables) -> Rule:
    action, protocol, src, src_port, arrow, dest, dest_port = words
    protocol = APP_SPELLINGS.get(protocol.lower(), protocol.lower())
    if action.lower() not in ACTIONS:
        raise RuleError(f"the action {action[:30]} is not supported")
    if protocol not in TRANSPORTS and protocol not in APP_NUMBERS:
        raise RuleError(f"the protocol {protocol[:30]} is not supported")
    if arrow not in ("->", "<>"):
        raise RuleError(f"the direction {arrow[:30]} is not supported")
    ends = Ends(
        variables.addresses(src), variables.ports(src_port), variables.addresses(dest), variables.ports(dest_port)
    )
    rule = Rule(
        action.lower(),
        [ends, ends.turned()] if arrow == "<>" and ends != ends.turned() else [ends],
        TRANSPORTS.get(protocol),
        None if protocol in TRANSPORTS else protocol,
        on_packets=protocol == "tcp-pkt",
        on_stream=protocol == "tcp-stream",
        once_each_way=not variables.excludes(src) and not variables.excludes(dest),
    )
    if protocol in OTHER_FAMILY:
        rule.leave_out(OTHER_FAMILY[protocol])
    return rule


def _joined(sections: list[Section]) -> list[Section]:
    """Naming a buffer again goes on where it left off, unless a message can have several of it."""
    joined: dict[object, Section] = {}
    for section in sections:
        if not section.steps:
            if any(other.steps and other.buffer == section.buffer for other in sections):
                continue
            raise RuleError(f"{section.buffer} has no condition after it")
        repeats = section.buffer in BUFFERS and BUFFERS[section.buffer].repeats and not section.steps[0].relative
        first = joined.setdefault(id(section) if repeats and section.key in joined else section.key, section)
        first.steps += section.steps if first is not section else []
    return list(joined.values())


def _settle_buffers(rule: Rule) -> None:
    for section in rule.sections:
        if buffer := BUFFERS.get(section.buffer):
            rule.sides &= buffer.sides
            if buffer.app:
                rule.require_app(buffer.app)
            if section.steps and isinstance(section.steps[0], Content):
                section.steps[0].anchor()
        elif section.buffer in HEADER_BUFFERS:
            rule.on_packets = True
    names = {section.buffer for section in rule.sections}
    if rule.app not in (None, *FILE_APPS) and any(name.startswith("file.") for name in names):
        raise RuleError(f"files in {rule.app} are not supported")
    if names & BUFFERS.keys() and (names & HEADER_BUFFERS.keys() or (rule.on_packets and not rule.on_stream)):
        raise RuleError("it mixes conditions on a packet with conditions on a protocol's message")
    if not rule.sides:
        raise RuleError("its conditions are about opposite directions")


def _settle_payload(rule: Rule) -> None:
    """Content is sought in the stream; and in each packet too, if it has a fixed place."""
    steps = [step for section in rule.sections if section.buffer == PAYLOAD for step in section.steps]
    if steps and not rule.on_packets and not rule.on_stream:
        rule.on_stream = True
        rule.on_packets = any(isinstance(step, Content) and (step.offset or step.depth) for step in steps)
    if rule.only_packets or not steps:
        rule.on_packets, rule.on_stream = rule.on_packets or rule.only_packets, False
    rule.once_each_way &= not rule.sections and not rule.app and not rule.app_tests


def parse_rule(text: str, variables: Variables) -> Rule:
    words, options = split_rule(text)
    rule = _from_header(words, variables)
    for name, value in options:
        if name not in KEYWORDS:
            raise RuleError(f"the keyword {name[:40]} is not supported")
        try:
            KEYWORDS[name](rule, value)
        except RuleError as error:
            raise RuleError(f"{name}: {error}") from None
    if not rule.sid:
        raise RuleError("it has no sid")
    rule.sections = _joined(rule.sections)
    _settle_buffers(rule)
    _settle_payload(rule)
    return rule
