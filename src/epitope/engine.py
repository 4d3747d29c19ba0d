"""The pipeline: batches in, ranked incidents out. It reads no input or state; time comes from the records."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from epitope.detect import names, overview
from epitope.detect.alerts import RAISED, merge_alerts
from epitope.detect.anomalies import anomaly_detector, outliers
from epitope.detect.baseline import Baseline
from epitope.detect.behaviours import BEHAVIOURS
from epitope.detect.detector import Context, Detector
from epitope.detect.indicators import LISTED, Indicators
from epitope.detect.rule_matches import MATCHES
from epitope.detect.samples import FlowSamples
from epitope.detect.signatures import Signature, hits, signature_detector
from epitope.detect.windows import Tally, Window, count_all
from epitope.flows.schema import Batch
from epitope.incidents.grouping import group
from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.network import Site
from epitope.incidents.ranking import rank
from epitope.incidents.suppression import Suppression, suppress
from epitope.incidents.terms import Stage
from epitope.settings import Settings
from epitope.wording import listed

if TYPE_CHECKING:
    from epitope.detect.defences.coverage import Defences

NEEDS = {"slices": "flow records", "flows": "flow records", "dns": "DNS records", "login": "login records"}
LEAST_FAMILIAR = 0.2  # the share of flows that must touch a host that the baseline knows


@dataclass(frozen=True)
class Knowledge:
    """What was learned or decided before this traffic."""

    signatures: Sequence[Signature] = ()
    baseline: Baseline | None = None
    suppressions: Sequence[Suppression] = ()
    indicators: Indicators | None = None
    defences: "Defences | None" = None


@dataclass
class StageCounts:
    flows: int = 0
    hits: int = 0
    findings: int = 0
    seconds: float = 0.0


@dataclass
class Verdict:
    incidents: list[Incident]
    suppressed: list[tuple[str, str]]
    notices: list[str] = field(default_factory=list)


class Engine(ExitStack):
    """Use it as a context manager, so that its temporary files are closed."""

    def __init__(self, settings: Settings, knowledge: Knowledge, stages: Collection[Stage] = tuple(Stage)) -> None:
        super().__init__()
        self._settings, self._knowledge = settings, knowledge
        self._detectors: dict[Stage, Sequence[Detector]] = {}
        if Stage.BEHAVIOURS in stages:
            self._detectors[Stage.BEHAVIOURS] = BEHAVIOURS
        if Stage.LEARNED in stages and knowledge.signatures:
            self._detectors[Stage.LEARNED] = [signature_detector(knowledge.signatures)]
        if Stage.RULES in stages:
            self._detectors[Stage.RULES] = [MATCHES]
        if Stage.INDICATORS in stages and knowledge.indicators:
            self._detectors[Stage.INDICATORS] = [LISTED]
        if Stage.BASELINE in stages and knowledge.baseline:
            self._detectors[Stage.BASELINE] = [anomaly_detector(knowledge.baseline)]
        tallies = [detector.tally for detectors in self._detectors.values() for detector in detectors]
        tallies += [RAISED] if Stage.RULES in stages else []
        self.windows = {
            tally: Window(tally, self) for tally in (*tallies, *names.TALLIES, overview.TIMELINE, *overview.HOSTS)
        }
        self.samples = FlowSamples(self)
        self.rows: Counter[str] = Counter()
        self.stages = {stage: StageCounts() for stage in self._detectors}
        self.site = Site(
            settings.home_net,
            lambda hosts: names.names_of(hosts, self.windows, settings.assets),
            lambda: self.rows["dns_answer"] + self.rows["tls"] > 0,
        )
        self._familiar = 0

    def add(self, batch: Batch) -> None:
        self.rows.update({name: len(frame) for name, frame in batch.frames.items()})
        flows, frames = batch.flows, dict(batch.frames)
        if Stage.RULES in self.stages and "match" in frames:
            self.stages[Stage.RULES].hits += len(frames["match"])
        self.samples.add(flows)
        if Stage.INDICATORS in self.stages and (indicators := self._knowledge.indicators):
            with self._timed(Stage.INDICATORS, len(flows)) as counts:
                if (listed_traffic := indicators.hits(batch.frames)) is not None:
                    frames["indicator"] = listed_traffic
                    counts.hits += len(listed_traffic)
        if Stage.LEARNED in self.stages:
            with self._timed(Stage.LEARNED, len(flows)) as counts:
                frames["hits"], flows = hits(flows, self._knowledge.signatures)
                counts.hits += len(frames["hits"])
        if Stage.BASELINE in self.stages and (baseline := self._knowledge.baseline):
            with self._timed(Stage.BASELINE, len(flows)) as counts:
                self._familiar += batch.flows.select(baseline.familiar().sum()).item()
                frames["outliers"] = outliers(flows, baseline)
                counts.hits += len(frames["outliers"])
        with self._timed(Stage.BEHAVIOURS, len(batch.flows)):
            count_all(self.windows.values(), Batch(frames))

    def conclude(self, gives: Collection[str] | None = None) -> Verdict:
        """`gives` names what the input could give, so that a notice can say what was not looked for."""
        notices, findings = [], []
        if gives is not None and Stage.BEHAVIOURS in self.stages:
            lacking = {each.finds: need for each in BEHAVIOURS if (need := each.needs or each.tally.frame) not in gives}
            if lacking:
                unseen = listed(list(lacking), most=len(lacking))
                needs = list(dict.fromkeys(NEEDS.get(need, "packets") for need in lacking.values()))
                notices.append(f"Not looked for: {unseen}. The input has no {', no '.join(needs)}.")
        if Stage.BASELINE in self.stages and self._familiar < LEAST_FAMILIAR * self.rows["flows"]:
            notices.append("The baseline describes another network, so it was left out.")
            del self.stages[Stage.BASELINE]
        for stage in self.stages:
            with self._timed(stage, 0) as counts:
                found = list(self._judge(self._detectors[stage]))
                counts.findings = len(found)
                findings += found
        incidents, suppressed = suppress(group(sorted(findings, key=by_urgency)), self._knowledge.suppressions)
        if Stage.RULES in self.stages and (alerts := list(self.windows[RAISED].read())):
            others, silenced = suppress(merge_alerts(pl.concat(alerts), incidents), self._knowledge.suppressions)
            self.stages[Stage.RULES].findings += len(others) + len(silenced)
            incidents, suppressed = incidents + others, suppressed + silenced
        if self._knowledge.defences:
            self._knowledge.defences.mark(incidents, self.samples)
        incidents = rank(incidents, self.site)
        known = self.site.names_of({host for each in incidents for host in (*each.actors, *each.targets)})
        for incident in incidents:
            incident.names = {host: known[host] for host in (*incident.actors, *incident.targets) if host in known}
        return Verdict(incidents, suppressed, notices)

    def _judge(self, detectors: Sequence[Detector]) -> Iterator[Incident]:
        context = Context(self._settings.thresholds, self.site)
        sharing: dict[Tally, list[Detector]] = defaultdict(list)
        for detector in detectors:
            sharing[detector.tally].append(detector)
        for tally, judges in sharing.items():
            for counts in self.windows[tally].read():
                for detector in judges:
                    yield from detector.judge(counts, context)

    @contextmanager
    def _timed(self, stage: Stage, flows: int) -> Iterator[StageCounts]:
        counts, started = self.stages.get(stage, StageCounts()), time.perf_counter()
        yield counts
        counts.flows += flows
        counts.seconds += time.perf_counter() - started
