"""Telling syslog of every new incident, and people of the serious ones, at a rate that they can bear."""

import time
from collections import Counter, deque
from collections.abc import Callable, Sequence

from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.terms import Severity
from epitope.outputs.notifications import Notifier
from epitope.outputs.syslog import Syslog
from epitope.settings import Notify

MOST_WAITING = 10_000
MOST_IN_A_MESSAGE = 10


class Audience:
    def __init__(self, settings: Notify) -> None:
        self.least, self.per_hour = Severity(settings.severity), settings.per_hour
        self.notifier = Notifier(settings.urls) if settings.urls else None
        self.syslog = Syslog(settings.syslog) if settings.syslog else None


class Announcer:
    """`add` never waits. `log` and `notify` do the sending, each on a thread of its own."""

    def __init__(self, sensor: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._sensor, self._clock = sensor, clock
        self._for_syslog: deque[Incident] = deque(maxlen=MOST_WAITING)
        self._for_people: deque[Incident] = deque(maxlen=MOST_WAITING)
        self._held: dict[str, Incident] = {}
        self._left_out = 0
        self._sent_at: deque[float] = deque()
        self.counts: Counter[str] = Counter()

    def add(self, incidents: Sequence[Incident]) -> None:
        self._for_syslog += incidents
        self._for_people += incidents

    def log(self, audience: Audience) -> None:
        while self._for_syslog:
            incident = self._for_syslog.popleft()
            if audience.syslog:
                audience.syslog.send(incident)

    def notify(self, audience: Audience) -> None:
        """Incidents that come together, or while the limit holds, share a message."""
        while self._for_people:
            if (incident := self._for_people.popleft()).severity.rank >= audience.least.rank:
                self._held[incident.id] = incident
        ranked = sorted(self._held.values(), key=by_urgency) if audience.notifier else []
        self._held = {each.id: each for each in ranked[:MOST_IN_A_MESSAGE]}
        self._left_out += len(ranked) - len(self._held)
        while self._sent_at and self._clock() - self._sent_at[0] >= 3600:
            self._sent_at.popleft()
        if audience.notifier and self._held and len(self._sent_at) < audience.per_hour:
            # It is not tried again, or the services that did take it would have it twice.
            incidents, left_out, self._held, self._left_out = list(self._held.values()), self._left_out, {}, 0
            self._sent_at.append(self._clock())
            self.counts["tried"] += 1
            audience.notifier.send(self._sensor, incidents, left_out)
            self.counts["delivered"] += 1
