"""The output of `iptables-save` and `ip6tables-save`."""

import re
import shlex

from epitope.detect.defences.firewall import ACCEPT, DROP, GOTO, JUMP, RETURN, Chain, FilterRule, Firewall
from epitope.errors import EpitopeError
from epitope.rules.protocol_numbers import PROTOCOLS
from epitope.rules.ranges import ALL_ADDRESSES, IPV4, Bounds, address_span, outside, port_span, union

PARTS = {
    **dict.fromkeys(("-s", "--source", "--src-range"), "src"),
    **dict.fromkeys(("-d", "--destination", "--dst-range"), "dest"),
    **dict.fromkeys(("--dport", "--dports", "--destination-port", "--destination-ports"), "port"),
}
VERDICTS = {"ACCEPT": ACCEPT, "DROP": DROP, "REJECT": DROP, "RETURN": RETURN}
ONLY_NOTES = ("LOG", "NFLOG", "ULOG", "MARK", "CONNMARK", "TCPMSS", "AUDIT", "CT", "NOTRACK", "TRACE")
HARMLESS = ("-m", "--match", "--comment", "--reject-with", "-c")
SYN_ONLY = ["FIN,SYN,RST,ACK", "SYN"]


def recognises(text: str) -> bool:
    return bool(re.search(r"(?m)^\s*\*(filter|nat|raw|mangle|security)\s*$", text))


def _options(words: list[str]) -> list[tuple[str, list[str], bool]]:
    options: list[tuple[str, list[str], bool]] = []
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-") and before != "--comment":
            options.append((word, [], before == "!"))
        elif word != "!" and options:
            options[-1][1].append(word)
    return options


def _add_option(rule: FilterRule, table: str, name: str, values: list[str], negated: bool) -> None:
    value = values[0] if values else ""
    if name in PARTS:
        span = port_span if PARTS[name] == "port" else address_span
        rule.require(PARTS[name], union(map(span, value.split(","))), negated)
    elif name in ("-p", "--protocol") and (value in PROTOCOLS or value.isdecimal()):
        rule.require("proto", port_span(str(PROTOCOLS.get(value, value))), negated)
    elif name in ("--state", "--ctstate"):
        rule.is_possible &= ("NEW" in value.split(",")) != negated
    elif name in ("-i", "-o") and value == "lo":
        rule.is_possible &= negated
    elif name in ("-j", "--jump", "-g", "--goto"):
        jump = GOTO if name in ("-g", "--goto") else JUMP
        rule.verdict, rule.chain = "" if value in ONLY_NOTES else VERDICTS.get(value, jump), f"{table} {value}"
    elif name == "--syn" or (name == "--tcp-flags" and values == SYN_ONLY):
        rule.is_possible &= not negated
    elif name not in HARMLESS and (name, value) != ("-p", "all"):
        rule.is_certain = False


def read(origin: str, text: str) -> Firewall:
    chains: dict[str, Chain] = {}
    family: Bounds = IPV4
    table = ""
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        line = re.sub(r"^\[\d+:\d+\]\s*", "", line)
        try:
            if line.startswith("#") and "tables-" in line:
                family = outside(IPV4, ALL_ADDRESSES) if "ip6tables" in line else IPV4
            elif line.startswith("*"):
                table = f"{number}{line}"
            elif line.startswith(":"):
                name, policy, *_ = line[1:].split()
                hook = "" if policy == "-" or table.endswith("nat") else name.lower().replace("prerouting", "input")
                chains[f"{table} {name}"] = Chain([], hook, VERDICTS.get(policy, ACCEPT), family)
            elif line.startswith("-A"):
                (_, (name, *_), _), *options = _options(shlex.split(line))
                rule = FilterRule(f"line {number}")
                for option in options:
                    _add_option(rule, table, *option)
                chains.setdefault(f"{table} {name}", Chain()).rules.append(rule)
        except ValueError as error:
            raise EpitopeError(f"{origin}, line {number}: not as iptables-save writes it: {error}") from None
    return Firewall(origin, chains)
