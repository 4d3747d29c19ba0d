"""Scanning traffic and traces for incidents."""

import hashlib
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epitope import host as traces
from epitope.api.evidence import rules_for
from epitope.api.knowledge import host_findings, knowledge_for
from epitope.detect import overview
from epitope.detect.samples import POOL_FLOWS
from epitope.detect.spill import Spill
from epitope.engine import Engine, Verdict
from epitope.errors import EpitopeError
from epitope.files import naming_errors, refuse_url
from epitope.flows.files import flow_writer
from epitope.flows.schema import Batch
from epitope.incidents.model import Incident
from epitope.incidents.terms import Severity, Stage, Status
from epitope.outputs.result import ScanResult
from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.source import Source

if TYPE_CHECKING:
    from epitope.api.state import State

BENIGN_SAMPLE = 5000
HEALING_SAMPLE = POOL_FLOWS // 5  # so that no one input replaces the pool
MOST_SAMPLED = 1000  # incidents


def _run(
    engine: Engine, source: Source, batches: Iterable[Batch], flows: Path | None = None, matches: Spill | None = None
) -> None:
    with ExitStack() as stack:
        write = stack.enter_context(flow_writer(flows)) if flows else None
        for batch in batches:
            engine.add(batch)
            if matches is not None and "match" in batch.frames:
                matches.put(0, batch.frames["match"])
            if write:
                write(batch.flows)


def _summary(engine: Engine, source: Source, verdict: Verdict, shown: list[Incident]) -> dict[str, Any]:
    account, severities = source.account, Counter(incident.severity for incident in shown)
    limits = account.limits | {"windows_capped": sum(window.was_capped for window in engine.windows.values())}
    other_messages = {
        kind: count for kind, count in sorted(engine.rows.items()) if kind not in ("flows", "slices", "match")
    }
    return {
        "inputs": [str(each) for each in source.inputs],
        "records": {"read": account.read, "analysed": account.analysed, "skipped": dict(account.skipped)},
        "record": "packet" if "packets" in account.gives and source.captures == source.inputs else "record",
        "bytes": account.bytes,
        "flows": engine.rows["flows"],
        "messages": {"dns": 0, "http": 0, "tls": 0} | other_messages,
        "stages": {
            str(stage): asdict(counts) | {"seconds": round(counts.seconds, 3)}
            for stage, counts in engine.stages.items()
        },
        "incidents": {str(severity): severities[severity] for severity in reversed(Severity)},
        "suppressed": len({finding for _, finding in verdict.suppressed}),
        "dismissed": len(verdict.incidents) - len(shown),
        "limits": {name: count for name, count in limits.items() if count},
        "warnings": account.warnings,
        "notices": verdict.notices + ([] if account.read else ["The input holds no packets or rows."]),
    }


def scan(
    inputs: Paths,
    *,
    state: "State | None" = None,
    out: str | Path | None = None,
    flows: str | Path | None = None,
    model: str | Path | None = None,
    rules: Paths = (),
    indicators: Paths = (),
    defences: Paths = (),
    only: Collection[Stage] = tuple(Stage),
    heal: bool = False,
    host: str | None = None,
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
    parts: tuple[Callable[..., Source], Callable[..., Engine]] = (Source, Engine),
) -> ScanResult:
    """Find the incidents in some traffic. With a state, use what it has learned and record them there.

    `parts` make the source and the engine, which a cluster replaces.
    """
    started, source = time.perf_counter(), parts[0](inputs, progress, netflow=netflow, is_trace=traces.recognise)
    if heal and not state:
        raise EpitopeError("healing needs a state")
    settings = settings or (state.settings() if state else Settings())
    source.protect(flows)
    source.protect(out and Path(out) / "eve.json")
    rule_set = rules_for(rules, state, settings, source.account.warn) if Stage.RULES in only else None
    # Under way while the state and the report's templates load.
    batches = source.batches(settings.flows, workers, rules=rule_set)
    from epitope.outputs.folder import write_folder

    knowledge = knowledge_for(
        state, source.account.warn, model, indicators if Stage.INDICATORS in only else None, defences
    )
    if out:
        refuse_url(out)
        with naming_errors(out):
            Path(out).mkdir(parents=True, exist_ok=True)
    with parts[1](settings, knowledge, only) as engine:
        stages, matches = set(engine.stages), Spill(engine)
        _run(engine, source, batches, Path(flows) if flows else None, matches if out else None)
        of_hosts = host_findings(source, state, knowledge, only, host)
        gives = None if source.traces == source.inputs else source.account.gives
        verdict = engine.conclude(gives, [incident for incident, _ in of_hosts])
        if rule_set and (netflow or source.captures != source.inputs):
            verdict.notices.append("Rules need packets, so they were not tried on the flow records.")
        if set(only) != set(Stage) and not source.traces:
            verdict.notices += [
                f"The {stage} stage has nothing to work with yet." for stage in only if stage not in stages
            ]
        samples = engine.samples.of_incidents(verdict.incidents[:MOST_SAMPLED])
        suspect = [each for each in verdict.incidents if not each.is_aside]
        if state and (verdict.incidents or verdict.suppressed):
            content = (source.account.read, source.account.bytes, *(each.first_seen for each in verdict.incidents[:1]))
            files = [each.path for each in source.captures if each.can_reopen and not netflow]
            benign, kept = (
                engine.samples.outside(suspect, BENIGN_SAMPLE),
                samples | {each.id: calls for each, calls in of_hosts},
            )
            state.record(hashlib.sha256(repr(content).encode()).hexdigest()[:16], files, verdict, kept, benign)
        if state and heal:
            # With a stage left out, an attack could pass for benign.
            benign = engine.samples.outside(suspect, HEALING_SAMPLE if set(only) == set(Stage) else 0)
            verdict.notices += state.heal(verdict, benign, settings)
        shown = [incident for incident in verdict.incidents if incident.status != Status.DISMISSED]
        clients, servers = (overview.top_hosts(engine.windows[tally].read()) for tally in overview.HOSTS)
        seconds = verdict.stretch.last - verdict.stretch.first if verdict.stretch else 0
        timeline = overview.timeline(engine.windows[overview.TIMELINE].read(), seconds)
        summary = _summary(engine, source, verdict, shown) | {"seconds": round(time.perf_counter() - started, 3)}
        names = engine.site.names_of({*clients["host"], *servers["host"]})
        if rule_set:
            summary["rules"] = {"loaded": len(rule_set), "refused": len(rule_set.index.refusals)}
        result = ScanResult(shown, summary, samples, timeline, clients, servers, names)
        if out:
            write_folder(result, Path(out), (part.collect() for part in matches.get(0)))
    return result
