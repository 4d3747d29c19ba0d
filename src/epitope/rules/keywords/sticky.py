"""Choosing a buffer: the sticky keywords in old and new spellings, and the modifiers that follow a `content`."""

from collections.abc import Callable
from functools import partial

from epitope.rules.buffers import BUFFERS, HEADER_BUFFERS
from epitope.rules.keywords.content import latest_content
from epitope.rules.model import Rule, Section
from epitope.rules.syntax import RuleError

MODIFIERS = {
    **{f"http_{n}": f"http.{n}" for n in ("uri", "method", "host", "user_agent", "header", "cookie")},
    **{f"http_raw_{name}": f"http.{name}.raw" for name in ("uri", "host", "header")},
    "http_stat_code": "http.stat_code",
    "http_stat_msg": "http.stat_msg",
    "http_client_body": "http.request_body",
    "http_server_body": "http.response_body",
}
_UNDERSCORED = (
    "http.request_line http.response_line http.header_names http.start http.protocol http.referer http.connection "
    "http.accept http.accept_enc http.accept_lang http.content_len http.content_type http.request_header "
    "http.response_header file.data dns.query tls.sni tls.cert_subject tls.cert_issuer tls.cert_serial "
    "tls.cert_fingerprint ja3.hash ja3.string ssh.proto ssh.software"
)
# Numbers, which their own keywords compare.
_NOT_STICKY = ("dns.opcode", "tls.version", "tls.cert_chain_len", "tls.cert_not_", "tls.cert_is_valid")
SPELLINGS = {
    **{name: name for name in (*BUFFERS, *HEADER_BUFFERS) if not name.startswith(_NOT_STICKY)},
    **{name.replace(".", "_"): name for name in _UNDERSCORED.split()},
    **{name.replace(".", "-"): name for name in BUFFERS if "hassh" in name},
}


def _stick(buffer: str, rule: Rule, value: str) -> None:
    if value:
        raise RuleError("it takes no value")
    rule.sticky = Section(buffer)
    rule.sections.append(rule.sticky)


def _unstick(rule: Rule, value: str) -> None:
    rule.sticky = None


def _modify(buffer: str, rule: Rule, value: str) -> None:
    if rule.sticky:
        raise RuleError("it cannot follow a sticky buffer; put pkt_data between them")
    content = latest_content(rule)
    for section in rule.sections:
        section.steps = [step for step in section.steps if step is not content]
    rule.sections = [section for section in rule.sections if section.steps]
    rule.add(content, buffer)


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    "pkt_data": _unstick,
    **{name: partial(_stick, buffer) for name, buffer in SPELLINGS.items()},
    **{name: partial(_modify, buffer) for name, buffer in MODIFIERS.items()},
}
