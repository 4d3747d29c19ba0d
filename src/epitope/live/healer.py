"""Cutting endless traffic into stretches for healing, the first of which is the warm-up."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl

from epitope.detect.draws import drawn
from epitope.detect.samples import POOL_FLOWS, innocent
from epitope.detect.spill import detached
from epitope.engine import Verdict
from epitope.flows.schema import FLOW_SCHEMA
from epitope.healing.lifecycle import Stretch
from epitope.live.ledger import Ledger
from epitope.settings import Watch

WARM_UP_FLOWS = POOL_FLOWS // 5
POOL_SPAN = timedelta(days=1)  # of traffic, at least, so that the night's habits are still known by day
MOST_PARTS = 32


class Healer:
    def __init__(self) -> None:
        self._flows: list[pl.DataFrame] = []
        self._count = 0
        self._hits: Counter[str] = Counter()
        self._since: datetime | None = None
        self._warm_up = timedelta()  # how much of it has passed

    def add(self, flows: pl.DataFrame, now: datetime | None, is_trusted: bool) -> None:
        """Flows that a stage was not run on are not trusted: an attack could pass for benign."""
        self._count, self._since = self._count + len(flows), self._since or now
        if is_trusted and len(flows):
            self._flows.append(flows)
            if len(self._flows) > MOST_PARTS or sum(map(len, self._flows)) > 2 * WARM_UP_FLOWS:
                self._flows = [detached(drawn(pl.concat(self._flows), WARM_UP_FLOWS)).rechunk()]

    def warm_up_left(self, settings: Watch) -> float:
        """In seconds of traffic."""
        return max(60 * settings.warm_up_minutes - self._warm_up.total_seconds(), 0)

    def stretch(
        self, verdict: Verdict, ledger: Ledger, now: datetime, settings: Watch, pooled: int, is_last: bool = False
    ) -> tuple[Verdict, pl.DataFrame] | None:
        """What `State.heal` needs, if a stretch has ended. `pooled` is the number of flows learned so far."""
        since = self._since = min(self._since or now, now)
        passed, least = now - since, timedelta(minutes=min(settings.heal_minutes, settings.warm_up_minutes))
        if not self._count or (passed < least and not is_last):
            return None
        self._warm_up += passed
        suspect = [each for each in ledger.incidents.values() if not each.is_aside]
        benign = innocent(pl.concat([FLOW_SCHEMA.to_frame(), *self._flows]), suspect)
        if pooled:
            share = int(POOL_FLOWS * passed / POOL_SPAN)
            benign, self._flows = drawn(benign, min(max(share, WARM_UP_FLOWS - pooled, 1), WARM_UP_FLOWS)), []
        elif self.warm_up_left(settings):
            benign, self._flows = benign.clear(), [benign]
        else:  # they are offered until the state has a baseline
            self._flows = [benign]
        stretch = Stretch(since.timestamp(), now.timestamp(), self._count, ledger.suspects())
        hits = Counter({name: max(count - self._hits[name], 0) for name, count in verdict.signature_hits.items()})
        self._since, self._count, self._hits = now, 0, verdict.signature_hits
        return replace(verdict, stretch=stretch, signature_hits=hits), benign
