"""The output of `nft -j list ruleset`. Reference: libnftables-json(5)."""

import json
from collections.abc import Callable
from typing import Any

from epitope.detect.defences.firewall import ACCEPT, DROP, GOTO, JUMP, RETURN, Chain, FilterRule, Firewall
from epitope.errors import EpitopeError
from epitope.rules.protocol_numbers import PROTOCOLS
from epitope.rules.ranges import ALL_ADDRESSES, IPV4, Bounds, address_span, outside, port_span, union

FAMILIES = {"ip": IPV4, "ip6": outside(IPV4, ALL_ADDRESSES), "inet": ALL_ADDRESSES, "netdev": ALL_ADDRESSES}
PARTS = {"saddr": "src", "daddr": "dest", "dport": "port", "protocol": "proto", "nexthdr": "proto", "l4proto": "proto"}
VERDICTS = {"accept": ACCEPT, "drop": DROP, "reject": DROP, "return": RETURN, "jump": JUMP, "goto": GOTO}
ONLY_NOTES = ("counter", "log", "mangle", "notrack", "comment")
HOOKS = {"prerouting": "input", "ingress": "input"}


def recognises(text: str) -> bool:
    return text.lstrip().startswith("{") and '"nftables"' in text[:200]


def _small_span(text: str) -> Bounds:
    return port_span(str(PROTOCOLS.get(text, text)))


def _bounds(value: Any, span: Callable[[str], Bounds], sets: dict[str, Any]) -> Bounds:
    match value:
        case str() if value.startswith("@"):
            return _bounds(sets[value[1:]], span, sets)
        case list(items) | {"set": list(items)}:
            return union(_bounds(item, span, sets) for item in items)
        case {"elem": {"val": inner}}:
            return _bounds(inner, span, sets)
        case {"prefix": {"addr": address, "len": length}}:
            return span(f"{address}/{length}")
        case {"range": [first, last]}:
            return span(str(first))[0], span(str(last))[1]
    return span(str(value))


def _add_match(rule: FilterRule, match: dict[str, Any], sets: dict[str, Any]) -> None:
    (kind, left), right, negated = next(iter(match["left"].items())), match["right"], match["op"] == "!="
    key = left.get("field") or left.get("key") if isinstance(left, dict) else None
    if match["op"] not in ("==", "!=", "in"):
        rule.is_certain = False
    elif (kind, key) == ("ct", "state"):
        rule.is_possible &= ('"new"' in json.dumps(right)) != negated
    elif key in ("iif", "iifname", "oif", "oifname") and right == "lo":
        rule.is_possible &= negated
    elif kind in ("payload", "meta") and key in PARTS and left.get("protocol") != "ether":
        if left.get("protocol") in FAMILIES:
            rule.require("family", FAMILIES[left["protocol"]], False)
        elif left.get("protocol") in PROTOCOLS:
            rule.require("proto", _small_span(left["protocol"]), False)
        try:
            rule.require(PARTS[key], _bounds(right, address_span if "addr" in key else _small_span, sets), negated)
        except (ValueError, KeyError):  # a service's name, say
            rule.is_certain = False
    else:
        rule.is_certain = False


def _rule(stored: dict[str, Any], table: str, sets: dict[str, Any]) -> FilterRule:
    rule = FilterRule(f"chain {stored['chain']}, handle {stored.get('handle', '?')}")
    for ((name, value),) in (statement.items() for statement in stored.get("expr", ())):
        if name == "match":
            _add_match(rule, value, sets)
        elif name in VERDICTS:
            rule.verdict = VERDICTS[name]
            rule.chain = f"{table} {value['target']}" if rule.verdict in (JUMP, GOTO) else ""
        elif name == "vmap" and value["key"] == {"ct": {"key": "state"}} and isinstance(value["data"], dict):
            for state, verdict in value["data"]["set"]:
                if '"new"' in json.dumps(state):
                    return _rule(stored | {"expr": [*stored["expr"][:-1], verdict]}, table, sets)
        elif name not in ONLY_NOTES:  # such as a rate limit, a queue or another map: it may let the traffic in
            rule.is_certain, rule.verdict = False, ACCEPT
    return rule


def read(origin: str, text: str) -> Firewall:
    chains: dict[str, Chain] = {}
    sets: dict[str, dict[str, Any]] = {}
    try:
        items = [(kind, item) for entry in json.loads(text)["nftables"] for kind, item in entry.items()]
        for kind, item in sorted(items, key=lambda pair: pair[0] == "rule"):
            table = f"{item.get('family')} {item.get('table')}"
            if kind == "set":
                sets.setdefault(table, {})[item["name"]] = item.get("elem", [])
            elif kind == "chain":
                hook = item.get("hook", "") if item.get("type") == "filter" else ""
                family = FAMILIES.get(item["family"], ())
                chains[f"{table} {item['name']}"] = Chain([], HOOKS.get(hook, hook), item.get("policy", ACCEPT), family)
            elif kind == "rule":
                chains[f"{table} {item['chain']}"].rules.append(_rule(item, table, sets.get(table, {})))
    except RecursionError:
        raise EpitopeError(f"{origin}: its JSON is nested too deeply") from None
    except (ValueError, KeyError, TypeError, AttributeError, StopIteration) as error:
        raise EpitopeError(f"{origin}: not as `nft -j list ruleset` writes it: {error!r}") from None
    return Firewall(origin, chains)
