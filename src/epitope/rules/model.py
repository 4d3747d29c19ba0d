"""A rule, as its keywords build it up."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from epitope.rules.matching import Amount, Match, Scope, Step, chained
from epitope.rules.ranges import ALL_ADDRESSES, Bounds, holds, without
from epitope.rules.syntax import RuleError, integer

if TYPE_CHECKING:
    from epitope.rules.memory import Memory, Subject

PAYLOAD = "payload"
TO_SERVER, TO_CLIENT = 0, 1
BOTH_SIDES = frozenset((TO_SERVER, TO_CLIENT))
Condition = Callable[["Memory", "Subject"], bool]
Effect = Callable[["Memory", "Subject"], object]


class Transform(NamedTuple):
    name: str  # with its argument
    apply: Callable[[bytes, Scope], bytes]


@dataclass(eq=False)
class Section:
    """The conditions on one buffer."""

    buffer: str
    transforms: list[Transform] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    @cached_property
    def key(self) -> str:
        return " ".join((self.buffer, *(each.name for each in self.transforms)))

    @cached_property
    def match(self) -> Match:
        return chained(self.steps)


class Test(NamedTuple):
    """Passes if a packet has `field`, or `other`, and under the mask it is within the range (or outside it)."""

    field: int
    other: int
    mask: int
    low: int
    high: int
    negated: bool


class Ends(NamedTuple):
    src: Bounds
    src_port: Bounds
    dest: Bounds
    dest_port: Bounds

    def turned(self) -> "Ends":
        return Ends(self.dest, self.dest_port, self.src, self.src_port)

    def hold(self, src: int, src_port: int, dest: int, dest_port: int) -> bool:
        ports = holds(self.dest_port, dest_port) and holds(self.src_port, src_port)
        return ports and holds(self.src, src) and holds(self.dest, dest)


class Threshold(NamedTuple):
    kind: str
    track: str
    least: int
    seconds: int


@dataclass
class Rule:
    action: str
    ends: list[Ends]  # two for `<>`
    protos: frozenset[int] | None = None
    app: str | None = None  # from the header, or implied by a buffer
    app_tests: list[tuple[str, bool]] = field(default_factory=list)  # a protocol, and whether it is negated
    sides: frozenset[int] = BOTH_SIDES
    established: bool | None = None
    on_packets: bool = False
    on_stream: bool = False
    only_stream: bool = False
    only_packets: bool = False
    once_each_way: bool = True  # nothing but the header decides
    sections: list[Section] = field(default_factory=list)
    tests: list[Test] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    effects: list[Effect] = field(default_factory=list)
    needed_bits: list[str] = field(default_factory=list)  # one of these flow bits must be set
    on_validity: bool = False  # it needs to know whether a certificate is in date
    threshold: Threshold | None = None
    alerts: bool = True
    sid: int = 0
    gid: int = 1
    rev: int = 0
    msg: str = ""
    classtype: str = ""
    priority: int | None = None
    target: str = ""
    metadata: dict[str, list[str]] = field(default_factory=dict)
    # While the options are read: the sticky buffer, and the names of extracted numbers.
    sticky: Section | None = None
    extracted: set[str] = field(default_factory=set)

    @property
    def app_conditions(self) -> tuple[tuple[str, bool], ...]:
        return (*self.app_tests, *([(self.app, False)] if self.app else []))

    @property
    def passes_flow(self) -> bool:
        """Whether, as a `pass` rule, it spares the rest of the flow and not only one packet."""
        on_messages = self.app or any(section.buffer != PAYLOAD for section in self.sections)
        return self.once_each_way or self.on_stream or (bool(on_messages or self.app_tests) and not self.on_packets)

    def section(self, buffer: str | None = None) -> Section:
        """Where a condition goes: the named buffer untransformed, else the sticky buffer, else the payload."""
        if self.sticky and not buffer:
            return self.sticky
        for section in reversed(self.sections):
            if section.buffer == (buffer or PAYLOAD) and not section.transforms:
                return section
        self.sections.append(Section(buffer or PAYLOAD))
        return self.sections[-1]

    def add(self, step: Step, buffer: str | None = None) -> None:
        """A relative condition with no buffer of its own follows the latest one, wherever a modifier put that."""
        follows = step.relative and not buffer and not self.sticky and self.sections
        section = self.sections[-1] if follows else self.section(buffer)
        section.steps.append(step)
        self.sections.sort(key=lambda each: each is section)

    def amount(self, text: str) -> Amount:
        return text.strip() if text.strip() in self.extracted else integer(text)

    def leave_out(self, addresses: Bounds) -> None:
        self.ends = [each._replace(src=without(each.src, addresses, ALL_ADDRESSES)) for each in self.ends]

    def require_app(self, app: str) -> None:
        if self.app not in (None, app):
            raise RuleError(f"it needs {app}, but the rule is about {self.app}")
        self.app = app
