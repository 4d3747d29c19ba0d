"""Sets of addresses and ports, as the sorted bounds at which membership changes. IPv4 is mapped into IPv6."""

import ipaddress
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from itertools import chain

from epitope.rules.syntax import RuleError, integer, negation, split_outside_brackets

Bounds = tuple[int, ...]
ALL_PORTS, ALL_ADDRESSES = (0, 1 << 16), (0, 1 << 128)
IPV4 = (0xFFFF << 32, 0x10000 << 32)
OTHER_FAMILY = dict.fromkeys(("ip4", "ipv4"), (0, *IPV4, 1 << 128)) | dict.fromkeys(("ip6", "ipv6"), IPV4)
MOST_NESTED = 32

_AT_HOME = ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "DC")
DEFAULT_VARIABLES = {
    "HOME_NET": "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]",
    "EXTERNAL_NET": "!$HOME_NET",
    "AIM_SERVERS": "$EXTERNAL_NET",
    **{f"{service}_SERVERS": "$HOME_NET" for service in _AT_HOME},
    **{f"{system}_{end}": "$HOME_NET" for system in ("DNP3", "MODBUS", "ENIP") for end in ("CLIENT", "SERVER")},
    "HTTP_PORTS": "80",
    "SHELLCODE_PORTS": "!80",
    "ORACLE_PORTS": "1521",
    "SSH_PORTS": "22",
    "DNP3_PORTS": "20000",
    "MODBUS_PORTS": "502",
    "FILE_DATA_PORTS": "[$HTTP_PORTS,110,143]",
    "FTP_PORTS": "21",
    "GENEVE_PORTS": "6081",
    "VXLAN_PORTS": "4789",
    "TEREDO_PORTS": "3544",
    "SIP_PORTS": "[5060,5061]",
}


def holds(bounds: Bounds, value: int) -> bool:
    return bisect_right(bounds, value) & 1 == 1


def union(sets: Iterable[Bounds]) -> Bounds:
    bounds: list[int] = []
    for start, end in sorted(chain.from_iterable(zip(each[::2], each[1::2], strict=True) for each in sets)):
        if bounds and start <= bounds[-1]:
            bounds[-1] = max(bounds[-1], end)
        else:
            bounds += start, end
    return tuple(bounds)


def outside(bounds: Bounds, everything: Bounds) -> Bounds:
    return tuple(sorted(set(bounds) ^ set(everything)))


def without(bounds: Bounds, others: Bounds, everything: Bounds) -> Bounds:
    return outside(union((outside(bounds, everything), others)), everything)


def address_span(text: str) -> Bounds:
    """An address, a network, or a range with a dash."""
    first, _, last = text.partition("-")
    try:
        low = ipaddress.ip_network(first.strip(), strict=False)
        high = ipaddress.ip_network(last.strip(), strict=False) if last else low
    except ValueError:
        raise RuleError(f"{text[:60]} is not an address") from None
    base, start = IPV4[0] if low.version == 4 else 0, int(low.network_address)
    end = int(high.network_address) + high.num_addresses
    if low.version != high.version or end <= start:
        raise RuleError(f"{text[:60]} is an empty range")
    return base + start, base + end


def port_span(text: str) -> Bounds:
    first, colon, last = text.partition(":")
    low = integer(first or "0")
    high = integer(last or "65535") if colon else low
    if not 0 <= low <= high <= 65535:
        raise RuleError(f"{text} is not a range of ports")
    return low, high + 1


class Variables:
    """Reads address and port lists, whose `$NAME`s it knows."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = {**DEFAULT_VARIABLES, **values}
        self._known: dict[tuple[str, Bounds], Bounds] = {}

    def addresses(self, text: str) -> Bounds:
        return self._whole(text, address_span, ALL_ADDRESSES)

    def ports(self, text: str) -> Bounds:
        return self._whole(text, port_span, ALL_PORTS)

    def excludes(self, text: str) -> bool:
        """Whether a list is written with a negation."""
        names = (part.strip("[] ")[1:] for part in text.split(",") if "$" in part)
        return "!" in text or any(self.excludes(self._values[name]) for name in names)

    def _whole(self, text: str, span: Callable[[str], Bounds], everything: Bounds) -> Bounds:
        if (text, everything) not in self._known:
            self._known[text, everything] = self._list(text, span, everything, 0)
        if not self._known[text, everything]:
            raise RuleError(f"{text[:60]} can never match")
        return self._known[text, everything]

    def _list(self, text: str, span: Callable[[str], Bounds], everything: Bounds, depth: int) -> Bounds:
        if depth > MOST_NESTED:
            raise RuleError("lists or variables are nested without end")
        wanted: list[Bounds] = []
        unwanted: list[Bounds] = []
        for part in split_outside_brackets(text, ","):
            negated, item = negation(part)
            if item.startswith("$"):
                if item[1:] not in self._values:
                    raise RuleError(f"the variable {item} is not defined")
                item = self._values[item[1:]].strip()
                is_exclusion = item.startswith("!") and len(split_outside_brackets(item, ",")) == 1
                negated, item = negated ^ is_exclusion, f"[{item[is_exclusion:]}]"
            if item.startswith("["):
                bounds = self._list(item[1:-1], span, everything, depth + 1)
            else:
                bounds = everything if item.lower() == "any" else span(item)
            (unwanted if negated else wanted).append(bounds)
        return without(union(wanted or [everything]), union(unwanted), everything) if unwanted else union(wanted)
