"""Tests of a packet's IP, TCP and ICMP headers and of its flow's size. The screen runs them."""

import re
from collections.abc import Callable
from functools import partial

from epitope.capture.packets import TCP
from epitope.rules.keywords.comparisons import LARGEST, Span, span_of
from epitope.rules.model import Rule, Test
from epitope.rules.protocol_numbers import PROTOCOLS
from epitope.rules.ranges import OTHER_FAMILY
from epitope.rules.screen.records import Field
from epitope.rules.syntax import RuleError, arguments, integer, negation

TCP_FLAGS = {"F": 1, "S": 2, "R": 4, "P": 8, "A": 16, "U": 32, "E": 64, "2": 64, "C": 128, "1": 128, "0": 0}
FRAGMENT_BITS = {"M": 0x2000, "D": 0x4000, "R": 0x8000}
IP_OPTIONS = {"eol": 0, "nop": 1, "sec": 2, "lsrr": 3, "ts": 4, "esec": 5, "rr": 7, "satid": 8, "ssrr": 9}
STREAM_SIDES = {
    "client": [(Field.CLIENT_BYTES, Field.CLIENT_BYTES)],
    "server": [(Field.SERVER_BYTES, Field.SERVER_BYTES)],
    "both": [(Field.CLIENT_BYTES, Field.CLIENT_BYTES), (Field.SERVER_BYTES, Field.SERVER_BYTES)],
    "either": [(Field.CLIENT_BYTES, Field.SERVER_BYTES)],
}
COMPARED = {
    "dsize": Field.PAYLOAD_SIZE,
    "ttl": Field.TTL,
    "id": Field.IP_ID,
    "seq": Field.SEQ,
    "tcp.seq": Field.SEQ,
    "ack": Field.ACK,
    "tcp.ack": Field.ACK,
    "window": Field.WINDOW,
    "tcp.window": Field.WINDOW,
    "tcp.mss": Field.MSS,
    "itype": Field.ICMP_TYPE,
    "icode": Field.ICMP_CODE,
    "icmp_id": Field.ICMP_ID,
    "icmp_seq": Field.ICMP_SEQ,
    "icmpv6.mtu": Field.MTU,
    "flow.age": Field.AGE,
}


def _add(rule: Rule, field: Field, span: Span, mask: int = LARGEST) -> None:
    rule.tests.append(Test(field, field, mask, *span))
    rule.on_packets |= field != Field.AGE
    rule.once_each_way &= field == Field.PROTO


def _compare(field: Field, rule: Rule, value: str) -> None:
    _add(rule, field, span_of(value))


def _bits(letters: str, bits: dict[str, int]) -> int:
    if unknown := set(letters.upper()) - set(bits):
        raise RuleError(f"{min(unknown)} is not one of {''.join(bits)}")
    return sum({bits[letter] for letter in letters.upper()})


def _flags(field: Field, bits: dict[str, int], rule: Rule, value: str) -> None:
    """Exactly these; or with `+` at least these, with `*` any of them, and with `!` not all of them."""
    letters, *ignored = arguments(value.replace(" ", "")) or ["?"]
    wanted = _bits(re.sub(r"[+*!]", "", letters), bits)
    if "*" in letters:
        _add(rule, field, Span(0, 0, True), wanted)
    elif "+" in letters or "!" in letters:
        _add(rule, field, Span(wanted, wanted, "!" in letters), wanted)
    else:
        _add(rule, field, Span(wanted, wanted), sum(set(bits.values())) & ~_bits("".join(ignored), bits))


def _fragoffset(rule: Rule, value: str) -> None:
    _add(rule, Field.FRAGMENT_OFFSET, span_of(value))


def _tos(rule: Rule, value: str) -> None:
    _add(rule, Field.TOS, span_of(re.sub(r"(?<!0)[xX]", "0x", value)))


def _ipopts(rule: Rule, value: str) -> None:
    if value.lower() not in (*IP_OPTIONS, "any"):
        raise RuleError(f"the options are {', '.join(IP_OPTIONS)} and any")
    _add(
        rule, Field.IP_OPTIONS, Span(0, 0, True), LARGEST if value.lower() == "any" else 1 << IP_OPTIONS[value.lower()]
    )


def _ip_proto(rule: Rule, value: str) -> None:
    _add(rule, Field.PROTO, span_of(value, lambda text: PROTOCOLS.get(text.strip().lower()) or integer(text)))
    if not negation(value)[0] and rule.tests[-1].low == rule.tests[-1].high and rule.protos is None:
        rule.protos = frozenset((rule.tests[-1].low,))


def _l3_proto(rule: Rule, value: str) -> None:
    if value.lower() not in OTHER_FAMILY:
        raise RuleError("it must be ipv4 or ipv6")
    rule.leave_out(OTHER_FAMILY[value.lower()])


def _sameip(rule: Rule, value: str) -> None:
    _add(rule, Field.SAME_IP, Span(1, 1))


def _stream_size(rule: Rule, value: str) -> None:
    side, *comparison = arguments(value) or [""]
    if side not in STREAM_SIDES:
        raise RuleError(f"the sides are {', '.join(STREAM_SIDES)}")
    rule.tests += [Test(one, other, LARGEST, *span_of("".join(comparison))) for one, other in STREAM_SIDES[side]]
    rule.on_stream |= not rule.on_packets
    rule.protos, rule.on_packets, rule.once_each_way = frozenset((TCP,)), True, False


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    **{name: partial(_compare, field) for name, field in COMPARED.items()},
    **dict.fromkeys(("flags", "tcp.flags"), partial(_flags, Field.TCP_FLAGS, TCP_FLAGS)),
    "fragbits": partial(_flags, Field.FRAGMENT_BITS, FRAGMENT_BITS),
    "fragoffset": _fragoffset,
    "tos": _tos,
    "ipopts": _ipopts,
    "ip_proto": _ip_proto,
    "l3_proto": _l3_proto,
    "sameip": _sameip,
    "stream_size": _stream_size,
}
