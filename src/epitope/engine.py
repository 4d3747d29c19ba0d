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
from epitope.detect.anomalies import LEAST_COMPARED, anomaly_detector, outliers, self_comparison
from epitope.detect.baseline import Baseline
from epitope.detect.behaviours import BEHAVIOURS
from epitope.detect.confirmation import corroborate, examine
from epitope.detect.detector import Context, Detector
from epitope.detect.indicators import LISTED, Indicators
from epitope.detect.learned import LearnedStage
from epitope.detect.rule_matches import MATCHES
from epitope.detect.samples import FlowSamples
from epitope.detect.signatures import Signature
from epitope.detect.windows import ROWS_IN_MEMORY, Tally, Window, count_all
from epitope.flows.schema import Batch
from epitope.healing.lifecycle import Stretch
from epitope.incidents.grouping import group
from epitope.incidents.model import Incident, by_urgency
from epitope.incidents.network import Site
from epitope.incidents.ranking import rank
from epitope.incidents.suppression import Suppression, suppress
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.settings import Settings
from epitope.wording import listed

if TYPE_CHECKING:
    from epitope.designs.trained import TrainedDesign
    from epitope.detect.defences.coverage import Defences

NEEDS = {"slices": "flow records", "flows": "flow records", "dns": "DNS records", "login": "login records"}
DRIFTED, LEAST_DRIFTED = 1 / 3, 5  # the share and the number of known hosts with anomalies
ROOM_FOR_LOGS = 3  # times the counts in memory, since logs need no flow table
LEAST_FAMILIAR = 0.2  # the share of flows that must touch a host that the baseline knows


@dataclass(frozen=True)
class Knowledge:
    """What was learned or decided before this traffic."""

    signatures: Sequence[Signature] = ()
    baseline: Baseline | None = None
    suppressions: Sequence[Suppression] = ()
    indicators: Indicators | None = None
    defences: "Defences | None" = None
    model: "TrainedDesign | None" = None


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
    # The rest is for healing.
    stretch: Stretch | None = None
    signature_hits: Counter[str] = field(default_factory=Counter)  # of every signature that ran
    shadow_sources: dict[str, set[str]] = field(default_factory=dict)
    is_foreign: bool = False  # the traffic is not of the baseline's network
    silenced: list[Incident] = field(default_factory=list)  # the findings in `suppressed`


class Engine(ExitStack):
    """Use it as a context manager, so that its temporary files are closed."""

    _rows_in_memory = ROWS_IN_MEMORY
    _for_reports: Sequence[Tally] = (overview.TIMELINE, *overview.HOSTS)

    def __init__(self, settings: Settings, knowledge: Knowledge, stages: Collection[Stage] = tuple(Stage)) -> None:
        super().__init__()
        self._wanted = stages
        self.windows: dict[Tally, Window] = {}
        self.samples = FlowSamples(self)
        self.rows: Counter[str] = Counter()
        self.stages: dict[Stage, StageCounts] = {}
        self.shed: Collection[Stage] = ()  # the baseline or the model, while there is no time for them
        self._hits: Counter[str] = Counter()
        self._familiar = self._compared = 0
        self._span: list[float] = []
        self._wire(settings, knowledge)

    def _wire(self, settings: Settings, knowledge: Knowledge) -> None:
        """Choose the detectors. What was counted for those that stay is kept."""
        self._settings, self._knowledge, stages = settings, knowledge, self._wanted
        self._detectors: dict[Stage, Sequence[Detector]] = {}
        if Stage.BEHAVIOURS in stages:
            self._detectors[Stage.BEHAVIOURS] = BEHAVIOURS
        signatures = [each for each in knowledge.signatures if each.subject == "flows" and Stage.LEARNED in stages]
        self._learned = LearnedStage(signatures) if signatures else None
        self._hits = Counter({each.id: self._hits[each.id] for each in signatures})
        if self._learned:
            self._detectors[Stage.LEARNED] = self._learned.detectors
        if Stage.RULES in stages:
            self._detectors[Stage.RULES] = [MATCHES]
        if Stage.INDICATORS in stages and knowledge.indicators:
            self._detectors[Stage.INDICATORS] = [LISTED]
        if Stage.BASELINE in stages and knowledge.baseline:
            self._detectors[Stage.BASELINE] = [anomaly_detector(knowledge.baseline)]
        self._compares_with_itself = Stage.BASELINE in stages and not knowledge.baseline
        self._model = None
        if Stage.MODEL in stages and knowledge.model:
            from epitope.detect.model_stage import ModelStage

            self._model = ModelStage(knowledge.model)
            self._detectors[Stage.MODEL] = [self._model.detector]
        tallies = [detector.tally for detectors in self._detectors.values() for detector in detectors]
        tallies += [RAISED] if Stage.RULES in stages else []
        self.windows = {
            tally: self.windows.get(tally) or Window(tally, self)
            for tally in (*tallies, *names.TALLIES, *self._for_reports)
        }
        self.stages = {stage: self.stages.get(stage, StageCounts()) for stage in self._detectors}
        self.site = Site(
            settings.home_net,
            lambda hosts: names.names_of(hosts, self.windows, settings.assets),
            lambda: self.rows["dns_answer"] + self.rows["tls"] > 0,
        )

    def add(self, batch: Batch) -> None:
        self.rows.update({name: len(frame) for name, frame in batch.frames.items()})
        flows, frames = batch.flows, dict(batch.frames)
        if Stage.RULES in self.stages and "match" in frames:
            self.stages[Stage.RULES].hits += len(frames["match"])
        self.samples.add(flows)
        if len(flows):
            span = [
                *self._span,
                *flows.select(pl.col("start").min(), pl.col("end").max()).select(pl.all().dt.epoch("s")).row(0),
            ]
            self._span = [min(span), max(span)]
        if Stage.INDICATORS in self.stages and (indicators := self._knowledge.indicators):
            with self._timed(Stage.INDICATORS, len(flows)) as counts:
                if (listed_traffic := indicators.hits(batch.frames)) is not None:
                    frames["indicator"] = listed_traffic
                    counts.hits += len(listed_traffic)
        if self._learned:
            with self._timed(Stage.LEARNED, len(flows)) as counts:
                frames["hits"], flows = self._learned.hits(flows)
                sure = frames["hits"].filter("active", ~pl.col("windowed"))["signature"]
                self._hits.update(dict(sure.value_counts().rows()))
                counts.hits += len(sure)
        if Stage.BASELINE in self.stages and Stage.BASELINE not in self.shed and (baseline := self._knowledge.baseline):
            with self._timed(Stage.BASELINE, len(flows)) as counts:
                self._compared += len(batch.flows)
                self._familiar += batch.flows.select(baseline.familiar().sum()).item()
                frames["outliers"] = outliers(flows, baseline)
                counts.hits += len(frames["outliers"])
        frames |= {} if Stage.MODEL in self.shed else self._judged(flows)
        with self._timed(Stage.BEHAVIOURS, len(batch.flows)):
            is_of_logs = len(batch.flows) > 0 and batch.flows["source"][0] != "packets"
            count_all(self.windows.values(), Batch(frames), self._rows_in_memory * (ROOM_FOR_LOGS if is_of_logs else 1))

    def _judged(self, flows: pl.DataFrame | None) -> dict[str, pl.DataFrame]:
        if not self._model:
            return {}
        with self._timed(Stage.MODEL, 0 if flows is None else len(flows)) as counts:
            judged = self._model.judged(flows)
            counts.hits += 0 if judged is None else int(judged["attack"].sum())
        return {} if judged is None else {"judged": judged}

    def conclude(self, gives: Collection[str] | None = None, of_hosts: Sequence[Incident] = ()) -> Verdict:
        """`gives` names what the input could give, so that a notice can say what was not looked for."""
        notices: list[str] = []
        count_all(self.windows.values(), Batch(self._judged(None)), self._rows_in_memory)
        if gives is not None and Stage.BEHAVIOURS in self.stages:
            lacking = {each.finds: need for each in BEHAVIOURS if (need := each.needs or each.tally.frame) not in gives}
            if lacking:
                unseen = listed(list(lacking), most=len(lacking))
                needs = list(dict.fromkeys(NEEDS.get(need, "packets") for need in lacking.values()))
                notices.append(f"Not looked for: {unseen}. The input has no {', no '.join(needs)}.")
        is_foreign = Stage.BASELINE in self.stages and self._familiar < LEAST_FAMILIAR * self._compared
        if is_foreign:
            notices.append("The baseline describes another network, so it was left out.")
            del self.stages[Stage.BASELINE]
        findings = group(sorted(self._findings(notices), key=by_urgency))
        incidents, suppressed = suppress([*findings, *of_hosts], self._knowledge.suppressions)
        alerted: list[Incident] = []
        if Stage.RULES in self.stages and (alerts := list(self.windows[RAISED].read())):
            alerted = merge_alerts(pl.concat(alerts), incidents)
            others, silenced = suppress(alerted, self._knowledge.suppressions)
            self.stages[Stage.RULES].findings += len(others) + len(silenced)
            incidents, suppressed = incidents + others, suppressed + silenced
        if self._knowledge.defences:
            self._knowledge.defences.mark(incidents, self.samples)
        corroborate(incidents)
        incidents = rank(incidents, self.site)
        known = self.site.names_of({host for each in incidents for host in (*each.actors, *each.targets)})
        for incident in incidents:
            incident.names = {host: known[host] for host in (*incident.actors, *incident.targets) if host in known}
        serious = (each for each in incidents if each.severity != Severity.LOW and each.kind != Kind.LEARNED)
        suspects = {host for each in serious for host in each.actors}
        stretch = Stretch(self._span[0], self._span[1], self.rows["flows"], suspects) if self._span else None
        hits = Counter(self._hits)
        for incident in findings:  # a windowed signature's hits are known only now
            hits.update({name: count for name, count in incident.signatures.items() if not self._hits[name]})
        shadow_sources = self._learned.shadow_sources if self._learned else {}
        hidden_ids = {finding for _, finding in suppressed}
        hidden = [each for each in (*findings, *alerted) if each.id in hidden_ids]
        return Verdict(incidents, suppressed, notices, stretch, hits, shadow_sources, is_foreign, hidden)

    def _findings(self, notices: list[str]) -> Iterator[Incident]:
        for stage in self.stages:
            with self._timed(stage, 0) as counts:
                found = list(self._judge(self._detectors[stage]))
                counts.findings = len(found)
                if stage == Stage.BASELINE and (baseline := self._knowledge.baseline):
                    self._examine(found, baseline)
                    odd = {each.actors[0] for each in found} & set(baseline.hosts)
                    if len(odd) >= max(LEAST_DRIFTED, DRIFTED * len(baseline.hosts)):
                        advice = "If nothing is wrong, the network has drifted: run `epitope learn` on this traffic."
                        notices.append(
                            f"{len(odd):,} of {len(baseline.hosts):,} known hosts depart from the baseline. {advice}"
                        )
            yield from found
        if self._compares_with_itself and self.rows["flows"] >= LEAST_COMPARED:
            yield from self_comparison(self.samples.uniform(), Context(self._settings.thresholds, self.site))

    def _examine(self, anomalies: list[Incident], baseline: Baseline) -> None:
        examine(anomalies, baseline, self.samples)

    def _judge(self, detectors: Sequence[Detector]) -> Iterator[Incident]:
        context = Context(self._settings.thresholds, self.site)
        sharing: dict[Tally, list[Detector]] = defaultdict(list)
        for detector in detectors:
            sharing[detector.tally].append(detector)
        for tally, judges in sharing.items():
            least_weight = min(each.least_weight(context.thresholds) for each in judges)
            for counts in self.windows[tally].read(least_weight):
                for detector in judges:
                    yield from detector.judge(counts, context)

    @contextmanager
    def _timed(self, stage: Stage, flows: int) -> Iterator[StageCounts]:
        counts, started = self.stages.get(stage, StageCounts()), time.perf_counter()
        yield counts
        counts.flows += flows
        counts.seconds += time.perf_counter() - started
