"""Signatures as Suricata rules, where every condition can be expressed."""

import re
from itertools import product

from epitope.detect.conditions import Condition
from epitope.detect.signatures import Signature
from epitope.incidents.terms import Severity

LOCAL_SIDS = range(1_000_000, 2_000_000)
MOST_RULES = 32  # for one signature
TRANSPORTS = {"TCP": "tcp", "UDP": "udp", "ICMP": "icmp", "IPv6-ICMP": "icmpv6"}
APPS = {"http", "dns", "tls", "ssh", "ftp", "smtp", "quic", "dhcp"}
BUFFERS = {
    "http_method": "http.method",
    "http_path": "http.uri.raw",
    "http_user_agent": "http.user_agent",
    "sni": "tls.sni",
    "ja4": "ja4.hash",
    "hassh": "ssh.hassh",
    "dns_domain": "dns.query",
    "dns_name_length": "dns.query",
    "dns_label_length": "dns.query",
}
NUMBERS = {"icmp_type": "itype", "icmp_code": "icode", "window_toserver": "window"}
PRIORITIES = {Severity.CRITICAL: 1, Severity.HIGH: 1, Severity.MEDIUM: 2, Severity.LOW: 3}


class Inexpressible(Exception):
    """The message names the condition."""


def _escaped(text: object, escape: str) -> str:
    return "".join(
        chr(byte) if chr(byte).isalnum() and byte < 128 else escape.format(byte) for byte in str(text).encode()
    )


def _in_buffer(condition: Condition, value: object) -> str | None:
    content, pattern = _escaped(value, "|{:02x}|"), _escaped(value, r"\x{:02x}")
    match condition.feature, condition.test:
        case "dns_name_length", test:
            return f"bsize:{'>=' if test == 'at least' else '<='}{float(str(value)):.0f};"
        case "dns_label_length", test:
            longer = int(float(str(value))) + (test == "at most")
            return f'pcre:{"!" * (test == "at most")}"/[^.]{{{longer}}}/";'
        case "dns_domain", "is":
            return f'content:"{content}"; nocase; pcre:"/(^|\\.){pattern}$/i";'
        case "http_path", "is" | "contains" as test:
            whole = f"^{pattern}(\\?|$)" if test == "is" else f"^[^?]*{pattern}"
            return f'content:"{content}"; pcre:"/{whole}/";'
        case feature, "is" | "contains" | "starts with" as test if feature not in ("dns_domain", "http_path"):
            ends = {"is": " startswith; endswith;", "starts with": " startswith;", "contains": ""}[test]
            return f'content:"{content}";{" nocase;" * (feature == "sni")}{ends}'
    return None


def _option(condition: Condition, value: object) -> str | None:
    """Empty for what the header says."""
    feature, test = condition.feature, condition.test
    if feature in BUFFERS:
        option = _in_buffer(condition, value)
        return option and f"{BUFFERS[feature]}; {option}"
    if feature == "payload_prefix" and test in ("is", "starts with") and re.fullmatch("([0-9a-f]{2})+", str(value)):
        octets = ("." if each == "2a" else rf"\x{each}" for each in re.findall("..", str(value)))  # 2a is masked text
        return f'pcre:"/^{"".join(octets)}/s";'
    if feature == "size_max_toserver" and test == "at least":
        return f"dsize:>={float(str(value)):.0f};"
    if test != "is":
        return None
    if feature in NUMBERS:
        return f"{NUMBERS[feature]}:{value};"
    # A flow's flags are those of all its packets. Without ACK there was no conversation, so one packet shows them.
    if feature == "flags_toserver" and re.fullmatch("none|[FSRPU]+", str(value)):
        return f"flags:{'0' if value == 'none' else value},CE;"
    return "" if feature == "dest_port" or value in {"proto": TRANSPORTS, "app_proto": APPS}.get(feature, ()) else None


def rule_bodies(signature: Signature) -> list[str]:
    """A rule for each combination of the values allowed, up to its sid."""
    if signature.subject != "flows":
        raise Inexpressible("it is not about network traffic")
    conditions, rules = signature.conditions, list[str]()
    choices = (each.value if isinstance(each.value, tuple) else (each.value,) for each in conditions)
    for values in product(*choices):
        options = [_option(each, value) for each, value in zip(conditions, values, strict=True)]
        in_buffers = any(each.feature in BUFFERS for each in conditions)
        for each, option in zip(conditions, options, strict=True):
            if option is None:
                raise Inexpressible(f"Suricata has no keyword for '{each}'")
            if option and in_buffers and each.feature not in BUFFERS:
                raise Inexpressible(f"Suricata cannot test '{each}' together with a protocol's fields")
        if len(rules) == MOST_RULES:
            raise Inexpressible(f"it would take over {MOST_RULES} rules")
        given = {each.feature: str(value) for each, value in zip(conditions, values, strict=True)}
        protocol = given.get("app_proto") or TRANSPORTS.get(given.get("proto", ""), "ip")
        message = re.sub(r"[^\w .,()&-]", " ", f"Epitope {signature.id} {signature.describes}", flags=re.ASCII)
        is_lone = "flags_toserver" in given  # Suricata gives such packets no flow
        count = f"type both, track by_src, count {signature.least_flows}, seconds 1800"
        parts = f'msg:"{message}";', "" if is_lone else "flow:to_server;", *options, f"threshold:{count};"
        tail = f"priority:{PRIORITIES[signature.severity]}; rev:1;"
        rules.append(
            f"alert {protocol} any any -> any {given.get('dest_port', 'any')} ({' '.join(filter(None, parts))} {tail}"
        )
    return rules


def numbered(signature: Signature, taken: set[int]) -> list[str]:
    """With sids that follow from the signature's id, unless they are taken. It adds them to `taken`."""
    rules, place = [], int(signature.id.removeprefix("sig-"), 16)
    for body in rule_bodies(signature):
        while (sid := LOCAL_SIDS[place % len(LOCAL_SIDS)]) in taken:
            place += 1
        taken.add(sid)
        rules.append(f"{body} sid:{sid};)")
    return rules
