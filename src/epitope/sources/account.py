"""What became of every record."""

import logging
from collections import Counter
from dataclasses import dataclass, field

log = logging.getLogger(__name__)


@dataclass
class Account:
    read: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    bytes: int = 0
    limits: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    gives: set[str] = field(default_factory=set)  # the frames that the inputs could give, and "packets"

    @property
    def analysed(self) -> int:
        return self.read - self.skipped.total()

    def warn(self, warning: str) -> None:
        self.warnings.append(warning)
        log.warning("%s", warning)
