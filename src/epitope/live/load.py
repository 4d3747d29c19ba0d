"""Shedding the costly stages while the sensor cannot keep up with a source that will not wait."""

from epitope.incidents.terms import Stage

SHED_IN_TURN = (Stage.MODEL, Stage.BASELINE, Stage.RULES)
BEHIND_SECONDS = 2
CALM_SECONDS = 30  # before each stage comes back


class Load:
    def __init__(self) -> None:
        self.shed: tuple[Stage, ...] = ()
        self._dropped = 0
        self._changed = self._strained = float("-inf")

    def judge(self, now: float, behind: float, dropped: int, running: set[Stage]) -> None:
        """`behind` is how long a feed has had a backlog. One stage goes, or comes back, at a time."""
        is_strained, self._dropped = behind >= BEHIND_SECONDS or dropped > self._dropped, dropped
        if is_strained:
            self._strained = now
            left = [stage for stage in SHED_IN_TURN if stage in running and stage not in self.shed]
            if left and now - self._changed >= BEHIND_SECONDS:
                self.shed, self._changed = (*self.shed, left[0]), now
        elif self.shed and now - max(self._strained, self._changed) >= CALM_SECONDS:
            self.shed, self._changed = self.shed[:-1], now
