"""Keywords that test a field of a DNS, TLS or SSH message, or a file's name, directly."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from epitope.rules.keywords.comparisons import span_of
from epitope.rules.matching import Check
from epitope.rules.model import TO_CLIENT, TO_SERVER, Rule
from epitope.rules.syntax import RuleError, arguments, integer, negation, raw

TLS_VERSIONS = {"1.0": 0x301, "1.1": 0x302, "1.2": 0x303, "1.3": 0x304}
SSL_VERSIONS = {"sslv2": 0x200, "sslv3": 0x300} | {f"tls{name}": code for name, code in TLS_VERSIONS.items()}
HELLOS = {"client_hello": TO_SERVER, "server_hello": TO_CLIENT}


def _require(rule: Rule, buffer: str, passes: Callable[[bytes], bool]) -> None:
    rule.add(Check(lambda data, at, scope: passes(data)), buffer)


def _number(buffer: str, rule: Rule, value: str, number: Callable[[str], int] = integer) -> None:
    span = span_of(value, number)
    _require(rule, buffer, lambda data: span.holds(int(data)))


def _date(text: str) -> int:
    text = text.strip()
    if text.isdecimal() and len(text) != 4:
        return integer(text)
    try:
        return int(datetime.fromisoformat(text + "0000-01-01"[len(text) :]).replace(tzinfo=UTC).timestamp())
    except ValueError:
        raise RuleError(f"{text} is not a date") from None


def _text(buffer: str, agrees: Callable[[bytes, bytes], bool], rule: Rule, value: str) -> None:
    negated, text = negation(value)
    wanted = raw(text.strip('"'))
    _require(rule, buffer, lambda data: agrees(data, wanted) != negated)


def _tls_version(rule: Rule, value: str) -> None:
    wanted = TLS_VERSIONS.get(value.strip('"')) or integer(value)
    _require(rule, "tls.version", lambda data: int(data) == wanted)


def _ssl_version(rule: Rule, value: str) -> None:
    names = [negation(name.lower()) for name in arguments(value)]
    if not names or any(name not in SSL_VERSIONS for _, name in names):
        raise RuleError(f"the versions are {', '.join(SSL_VERSIONS)}")
    wanted, negated = {SSL_VERSIONS[name] for _, name in names}, names[0][0]
    _require(rule, "tls.version", lambda data: (int(data) in wanted) != negated)


def _ssl_state(rule: Rule, value: str) -> None:
    states = arguments(value.replace("|", ","))
    if not states or any(state not in HELLOS for state in states):
        raise RuleError("only client_hello and server_hello are supported")
    rule.sides &= {HELLOS[state] for state in states}
    _require(rule, "tls.random", bool)


def _validity(valid: bool, rule: Rule, value: str) -> None:
    rule.on_validity = True
    _require(rule, "tls.cert_is_valid", lambda data: int(data) == valid)


def _is_protocol(data: bytes, wanted: bytes) -> bool:
    return data in (b"2", b"2.0", b"1.99") if wanted == b"2_compat" else data == wanted


def _has_extension(name: bytes, extension: bytes) -> bool:
    return name.lower().endswith(b"." + extension.lower())


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    "dns.opcode": partial(_number, "dns.opcode"),
    "tls.version": _tls_version,
    "ssl_version": _ssl_version,
    "ssl_state": _ssl_state,
    "tls.subject": partial(_text, "tls.cert_subject", bytes.__contains__),
    "tls.issuerdn": partial(_text, "tls.cert_issuer", bytes.__contains__),
    "tls.fingerprint": partial(_text, "tls.cert_fingerprint", bytes.__eq__),
    "tls.cert_chain_len": partial(_number, "tls.cert_chain_len"),
    "tls_cert_notbefore": partial(_number, "tls.cert_not_before", number=_date),
    "tls_cert_notafter": partial(_number, "tls.cert_not_after", number=_date),
    "tls_cert_valid": partial(_validity, True),
    "tls_cert_expired": partial(_validity, False),
    "ssh.protoversion": partial(_text, "ssh.proto", _is_protocol),
    "ssh.softwareversion": partial(_text, "ssh.software", bytes.startswith),
    "filename": partial(_text, "file.name", lambda name, part: part.lower() in name.lower()),
    "fileext": partial(_text, "file.name", _has_extension),
}
