"""What every live source of traffic is made of."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from threading import Event
from typing import TYPE_CHECKING, NamedTuple

from epitope.flows.schema import Batch
from epitope.live.tails import Position
from epitope.settings import FlowSettings
from epitope.sources.account import Account, log

if TYPE_CHECKING:
    from epitope.rules.compiled import RuleSet

POLL_SECONDS = 0.1
DELIVERY_SECONDS = 0.4
WARNINGS_PER_MINUTE = 10


class Delivery(NamedTuple):
    batch: Batch
    positions: list[Position] | None = None  # how far files have been read, with this batch and those before it


@dataclass
class Controls:
    """What the sensor tells its feeds. They look before each block."""

    deliver: Callable[[Delivery], None]
    flows: FlowSettings
    stopping: Event = field(default_factory=Event)
    rules: "RuleSet | None" = None
    sheds_rules: bool = False


@dataclass
class EndlessAccount(Account):
    """It keeps only this minute's warnings, and says only a few. The counts tell the rest."""

    minute: float = 0

    def warn(self, warning: str) -> None:
        if (minute := time.monotonic() // 60) != self.minute:
            self.minute, self.warnings = minute, []
        if len(self.warnings) < WARNINGS_PER_MINUTE:
            self.warnings.append(warning)
            log.warning("%s", warning)


class Feed(ExitStack, ABC):
    """It opens its source on creation, so that a bad one is refused before anything starts."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.accounts: list[Account] = []
        self.dropped = 0  # records that were lost before they could be read
        self.caught_up: float | None = None  # when it last had nothing to read; None if its source can wait

    def new_account(self) -> Account:
        self.accounts.append(EndlessAccount())
        return self.accounts[-1]

    @abstractmethod
    def run(self, controls: Controls) -> None:
        """Until the source ends or `controls.stopping` is set. All that it holds is delivered before it returns."""
