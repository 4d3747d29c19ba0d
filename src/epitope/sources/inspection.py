"""Rules beside the flow table: the screen runs on the table's thread, while a batch is lent; the verdict on its own."""

from collections.abc import Iterator

import numpy as np

from epitope.capture.packets import PacketBatch
from epitope.flows.records import PLACEMENT
from epitope.flows.schema import Batch
from epitope.flows.tracker import FlowTracker, Output
from epitope.kernels.jit import Records
from epitope.rules.alerts import alert_frame
from epitope.rules.compiled import RuleSet
from epitope.rules.inspector import Alert, Inspector
from epitope.rules.screen.runner import Screen, Selection
from epitope.settings import FlowSettings

ALERTS_AT_ONCE = 20_000


class Inspection:
    def __init__(self, rules: RuleSet, settings: FlowSettings) -> None:
        self._screen, self._inspector = Screen(rules.index.plan, settings), Inspector(rules)

    def follow(self, rules: RuleSet) -> None:
        """Change the rules and keep all state. Every selection so far must have been judged."""
        self._screen.follow(rules.index.plan)
        self._inspector.follow(rules)

    @property
    def limits(self) -> dict[str, int]:
        return self._screen.limits | self._inspector.limits

    def track(self, tracker: FlowTracker, packets: PacketBatch) -> Iterator[Output | Selection]:
        placements = np.zeros(len(packets.packets), PLACEMENT)
        yield from tracker.add(packets, placements)
        yield from self._screen.add(packets, placements)

    def finish(self) -> Iterator[Selection]:
        return self._screen.finish()

    def judge(self, items: Iterator[Output | Selection]) -> Iterator[Output | Batch]:
        """Selections become batches with a `match` frame. The table's own output passes through."""
        alerts: list[Alert] = []
        views: list[Records] = []

        def taken() -> Batch:
            frame = alert_frame(alerts, np.concatenate(views), self._inspector.rule_set.tuning)
            alerts.clear()
            views.clear()
            return Batch({"match": frame})

        for item in items:
            if isinstance(item, Selection) and (raised := self._inspector.inspect(item)):
                alerts += raised
                views.append(item.views[[alert.view for alert in raised]])
            if alerts and (isinstance(item, Output) or len(alerts) > ALERTS_AT_ONCE):
                yield taken()
            if isinstance(item, Output):
                yield item
        if alerts:
            yield taken()
