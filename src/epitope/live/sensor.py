"""The running sensor: its feeds, its one thread of detection, and its chores."""

import logging
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from queue import Empty, Queue
from threading import Thread

import polars as pl

from epitope.api.state import State
from epitope.engine import Verdict
from epitope.errors import EpitopeError
from epitope.fleet.sensor import sync
from epitope.flows.schema import Batch
from epitope.incidents.model import Incident
from epitope.incidents.terms import Stage
from epitope.live import figures
from epitope.live.announcer import Announcer
from epitope.live.chores import Chore
from epitope.live.feed import POLL_SECONDS, Controls, Delivery, Feed
from epitope.live.files import FileFeed
from epitope.live.flow_files import FILE_SECONDS, FlowFiles
from epitope.live.load import Load
from epitope.live.recorder import Recorder, Unwritten
from epitope.live.tails import Position
from epitope.live.updates import Given, Updates
from epitope.live.watcher import Watcher
from epitope.outputs.metrics import Measure
from epitope.wording import duration, listed

log = logging.getLogger(__name__)
DELIVERIES_WAITING = 8
REVIEW_SECONDS = 0.25  # between the end of one review and the next, at least
REST = 2  # times as long as a review took, so that most of the time goes to counting
STRETCHES_WAITING = 16
PATIENCE_SECONDS = 20  # at the end, for a chore that waits on something outside

Report = Callable[[Incident, bool], None]  # a new or worse incident, and whether it is stored


class Sensor:
    def __init__(
        self,
        state: State,
        feeds: Sequence[Feed],
        given: Given | None = None,
        *,
        name: str | None = None,
        heal: bool = True,
        flows: Path | None = None,
        report: Report = lambda incident, is_stored: None,
    ) -> None:
        """The feeds stay the caller's to close. Sensors that share a state need different names."""
        self.state, self.feeds, self.name = state, feeds, name or socket.gethostname()
        self.heals, self._report = heal, report
        self.updates, self.announcer = Updates(state, given or Given()), Announcer(self.name)
        self.recorder = Recorder(state, self.name, self._announce)
        self.watcher, self.load = Watcher(self.updates.current, self.recorder.earlier_incidents()), Load()
        self.review_seconds = 0.0
        self._deliveries: Queue[Delivery | Exception | None] = Queue(DELIVERIES_WAITING)
        self.controls = Controls(self._deliveries.put, self.updates.current.settings.flows)
        self.controls.rules = self.updates.current.rules
        self._stretches: deque[tuple[Verdict, pl.DataFrame]] = deque(maxlen=STRETCHES_WAITING)
        self._dismissed: set[str] = set()
        self._wants_everything = self._wants_to_stop = self._is_healing = False
        self._recording = Chore("recording", 1, self._record, runs_last=True)
        self._healing = Chore("healing", 1, self._heal, runs_last=True)
        self._flow_files = FlowFiles(flows) if flows else None
        self._writing_flows = Chore("writing flows", FILE_SECONDS, self._write_flows, runs_last=True)
        # In the order in which they stop.
        self.chores = [
            Chore("reloading", 1, self._reload),
            self._recording,
            self._healing,
            *([self._writing_flows] if flows else []),
            Chore("announcing", POLL_SECONDS, lambda: self.recorder.tell_early() if self._is_healing else None),
            Chore("syslog", POLL_SECONDS, lambda: self.announcer.log(self.updates.current.audience), True),
            Chore("notifying", 0.5, lambda: self.announcer.notify(self.updates.current.audience), True),
            Chore("syncing with the hub", 2, lambda: sync(state), runs_last=True),
            Chore("retention", 300, self._prune),
            Chore("reporting health", 10, lambda: state.report_health(self.name, figures.health(self.measure())), True),
        ]

    def stop(self) -> None:
        """Finish what was read, and return from `run`. A signal handler may call it."""
        self._wants_to_stop = True

    def reload(self) -> None:
        """Read every file again, changed or not. A signal handler may call it."""
        self._wants_everything = True

    def measure(self) -> list[Measure]:
        return figures.measures(self.feeds, self.watcher, self._own_measures())

    def run(self) -> None:
        """Until `stop`, or until every feed has ended. A feed that fails stops the others, and its error is raised."""
        log.info("watching %s", listed([feed.name for feed in self.feeds]))
        if self.heals and not self.watcher.loaded.has_pool:
            warm_up = duration(60 * self.watcher.loaded.settings.watch.warm_up_minutes)
            log.info("learning a baseline from the first %s of traffic; known attacks are found meanwhile", warm_up)
        for chore in self.chores:
            chore.start()
        for feed in self.feeds:
            if isinstance(feed, FileFeed):
                feed.tails.resume(self.recorder.positions)
            Thread(target=self._run_feed, args=[feed], name=feed.name, daemon=True).start()
        try:
            with self.watcher.engine:
                faults = self._detect()
        finally:
            self.controls.stopping.set()
            for _ in range(len(self._stretches) - 1):  # a backlog of healing must not hold up the end
                with suppress(IndexError):
                    self._stretches.popleft()
            for chore in self.chores:
                chore.stop(None if chore in (self._recording, self._healing) else PATIENCE_SECONDS)
        if faults:
            raise faults[0]
        if self._recording.fault:
            raise EpitopeError(f"the last findings could not be stored: {self._recording.fault}")

    def _run_feed(self, feed: Feed) -> None:
        try:
            feed.run(self.controls)
        except Exception as error:
            self._deliveries.put(error)
        else:
            self._deliveries.put(None)

    def _detect(self) -> list[Exception]:
        running, faults, due = len(self.feeds), list[Exception](), 0.0
        has_news, positions = False, None
        while running:
            if self._wants_to_stop or faults:
                self.controls.stopping.set()
            self._judge_load()
            with suppress(Empty):
                delivery = self._deliveries.get(timeout=POLL_SECONDS)
                self.watcher.follow(self.updates.current)
                if isinstance(delivery, Delivery):
                    positions = positions if delivery.positions is None else delivery.positions
                    if delivery.batch.frames:
                        self._add(delivery.batch)
                        has_news = True
                else:
                    running, faults = running - 1, faults + ([delivery] if delivery else [])
            if has_news and (self.watcher.engine.is_crowded or time.monotonic() >= due):
                self._review(positions)
                has_news, positions = False, None
                due = time.monotonic() + max(REVIEW_SECONDS, REST * self.review_seconds)
            elif positions is not None and not has_news:
                self.recorder.add(Unwritten(positions=positions))
                positions = None
        self._review(positions, is_last=True)
        return faults

    def _add(self, batch: Batch) -> None:
        self.watcher.add(batch)
        if self._flow_files:
            self._flow_files.add(batch.flows)
            if self._flow_files.is_due:
                self._writing_flows.wake()

    def _review(self, positions: list[Position] | None, is_last: bool = False) -> None:
        started = time.monotonic()
        work = self.watcher.review(self._dismissed, is_last)
        work.positions = positions
        self.recorder.add(work)
        if work.news:
            self._recording.wake()
        if self.heals and (stretch := self.watcher.stretch(is_last)):
            self._stretches.append(stretch)
        self.review_seconds = time.monotonic() - started

    def _judge_load(self) -> None:
        now, before, engine = time.monotonic(), self.load.shed, self.watcher.engine
        behind = max((now - feed.caught_up for feed in self.feeds if feed.caught_up), default=0)
        running = {stage for stage in engine.stages if stage != Stage.RULES or self.controls.rules}
        self.load.judge(now, behind, sum(feed.dropped for feed in self.feeds), running)
        engine.shed, self.controls.sheds_rules = self.load.shed, Stage.RULES in self.load.shed
        if self.load.shed != before:
            log.warning(
                f"overloaded: leaving out {listed(self.load.shed)}" if self.load.shed else "all stages run again"
            )

    def _announce(self, incidents: Sequence[Incident], is_stored: bool) -> None:
        self.announcer.add(incidents)
        for incident in incidents:
            self._report(incident, is_stored)

    def _reload(self) -> None:
        everything, self._wants_everything = self._wants_everything, False
        try:
            self.updates.check(everything)
        finally:
            self.controls.rules = self.updates.current.rules
        self._dismissed = self.state.dismissed_among(list(self.watcher.ledger.incidents))

    def _record(self) -> None:
        if not self._is_healing or self.controls.stopping.is_set():  # or it would wait for the lock, with the news
            self.recorder.write()

    def _heal(self) -> None:
        while self._stretches:
            verdict, benign = self._stretches.popleft()
            self.recorder.write()  # lessons are drawn from the stored incidents
            verdict.incidents = self.recorder.stored([each.id for each in verdict.incidents])
            self._is_healing = True
            try:
                for news in self.state.heal(verdict, benign, self.updates.current.settings):
                    log.info("%s", news)
            finally:
                self._is_healing = False

    def _write_flows(self) -> None:
        assert self._flow_files
        self._flow_files.prune(self.updates.current.settings.watch)
        self._flow_files.write()

    def _prune(self) -> None:
        watch = self.updates.current.settings.watch
        self.state.prune(timedelta(days=watch.keep_days) if watch.keep_days else None, int(watch.keep_megabytes * 1e6))

    def _own_measures(self) -> list[Measure]:
        faults = {chore.name: chore.fault for chore in self.chores} | self.updates.faults
        is_warming = self.heals and not self.watcher.loaded.has_pool
        warm_up = self.watcher.healer.warm_up_left(self.watcher.loaded.settings.watch) if is_warming else 0
        lost_flows = self._flow_files.lost if self._flow_files else 0
        return [
            Measure("failing", "Whether a chore's last try failed", {n: bool(f) for n, f in faults.items()}, "chore"),
            Measure("failures_total", "Tries that failed", {each.name: each.failures for each in self.chores}, "chore"),
            Measure("incidents_lost_total", "Incidents that could neither be stored nor wait", self.recorder.lost),
            Measure("flows_lost_total", "Flows that could neither be written nor wait", lost_flows),
            Measure("notifications_total", "Messages to people", dict(self.announcer.counts), "outcome"),
            Measure("reloads_total", "Times that new settings or knowledge were taken", self.updates.reloads),
            Measure("review_seconds", "How long the last review took", self.review_seconds),
            Measure("warm_up_seconds", "Traffic still to be seen before there is a baseline", warm_up),
        ]
