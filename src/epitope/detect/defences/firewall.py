"""A packet filter, reduced to what decides the fate of a new connection."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from epitope.rules.ranges import ALL_ADDRESSES, ALL_PORTS, Bounds, holds, outside

HOOKS = ("input", "forward", "output")
ACCEPT, DROP, RETURN, JUMP, GOTO = "accept", "drop", "return", "jump", "goto"
MOST_DEPTH = 16


class Connection(NamedTuple):
    """A part is None where there are too many to list."""

    src: int | None
    dest: int | None
    proto: int | None
    port: int | None

    @property
    def family(self) -> int | None:
        """Either address."""
        return self.dest if self.src is None else self.src


@dataclass
class FilterRule:
    name: str
    verdict: str = ""  # none for a rule that only counts or logs
    chain: str = ""  # to jump to
    tests: list[tuple[str, Bounds]] = field(default_factory=list)  # on the parts of a connection
    is_certain: bool = True  # it has no condition that we cannot judge
    is_possible: bool = True  # it can match a new connection

    @property
    def names_traffic(self) -> bool:
        return any(part in ("src", "dest", "port") for part, _ in self.tests)

    def require(self, part: str, bounds: Bounds, negated: bool) -> None:
        everything = ALL_ADDRESSES if part in ("src", "dest") else ALL_PORTS
        self.tests.append((part, outside(bounds, everything) if negated else bounds))

    def matches(self, connection: Connection) -> bool | None:
        """None if it may."""
        values = [(getattr(connection, part), bounds) for part, bounds in self.tests]
        if not self.is_possible or any(value is not None and not holds(bounds, value) for value, bounds in values):
            return False
        return True if self.is_certain and all(value is not None for value, _ in values) else None


@dataclass
class Chain:
    rules: list[FilterRule] = field(default_factory=list)
    hook: str = ""
    policy: str = ACCEPT
    addresses: Bounds = ALL_ADDRESSES  # of its family


class _Fate(NamedTuple):
    verdict: str
    rule: FilterRule | None


@dataclass
class Firewall:
    origin: str
    chains: dict[str, Chain]

    def blocker(self, connection: Connection) -> str | None:
        """What surely drops a connection, in words.

        We cannot tell whether the firewall is an end of the connection or lies on its way. So a rule that names an
        address or a port counts wherever it stands, but a policy only if both incoming and forwarded traffic get it.
        """
        general = set()
        for name, chain in self.chains.items():
            if chain.hook not in HOOKS or connection.family is None or not holds(chain.addresses, connection.family):
                continue
            fates = [
                each for each in self._fates(name, connection, 0) if each.verdict != RETURN or chain.policy != DROP
            ]
            if all(fate.verdict == DROP for fate in fates):
                rule = fates[-1].rule if fates else None
                if rule and rule.names_traffic:
                    return f"{self.origin}, {rule.name}"
                general.add(chain.hook)
        return f"{self.origin}, by default" if general >= {"input", "forward"} else None

    def _fates(self, name: str, connection: Connection, depth: int) -> Iterator[_Fate]:
        """Every way that a chain can end for a connection."""
        if name not in self.chains or depth > MOST_DEPTH:
            yield _Fate(ACCEPT, None)
            return
        for rule in self.chains[name].rules:
            matches = rule.matches(connection) if rule.verdict else False
            if matches is False:
                continue
            fates = [_Fate(rule.verdict, rule)]
            if rule.verdict in (JUMP, GOTO):
                # A jump that names the traffic stands for the plain drop that it leads to.
                inner = self._fates(rule.chain, connection, depth + 1)
                fates = [each if each.rule and each.rule.names_traffic else _Fate(each.verdict, rule) for each in inner]
            goes_on = [fate for fate in fates if rule.verdict == JUMP and fate.verdict == RETURN]
            yield from (fate for fate in fates if fate not in goes_on and (matches or fate.verdict != DROP))
            if matches and not goes_on:
                return
        yield _Fate(RETURN, None)
