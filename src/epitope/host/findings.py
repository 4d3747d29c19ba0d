"""Incidents from traces: one for each program on a host that a signature matches, or that surprises the model."""

import hashlib
import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from epitope.host.calls import count_oddity
from epitope.host.model import HostModel
from epitope.host.stretches import stretches
from epitope.host.traces import Trace, Traces
from epitope.host.windows import WINDOW, WINDOW_SCHEMA, windows_of, with_text
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.incidents.traffic import Traffic
from epitope.sources.account import Account
from epitope.sources.inputs import Input, Opener
from epitope.wording import counted, printable

col = pl.col
SOURCE, UNNAMED_HOST = "system calls", "unnamed host"
NO_PROTOCOL = "none"  # so that an incident's traffic matches no flow
MOST_INCIDENTS, MOST_STRETCHES_KEPT, MOST_WINDOWS = 500, 8, 200
LEAST_BLAME = 0.5  # of the worst window's, for another to be part of the attack
SUBJECT = ["trace", "host", "program", "signature"]
TOTALS = (
    col("count").sum().over(SUBJECT),
    col("start").min().over(SUBJECT),
    col("end").max().over(SUBJECT),
)


class Finding(NamedTuple):
    incident: Incident
    sample: pl.DataFrame  # windows of `program` and `calls`


@dataclass
class _Suspects:
    """For each subject, its worst few rows, each with the `count`, `start` and `end` of them all."""

    account: Account
    most_rows: int
    rows: pl.DataFrame = field(default_factory=pl.DataFrame)

    def add(self, found: pl.DataFrame) -> None:
        if found.is_empty():
            return
        rows = pl.concat([self.rows, found.with_columns(count=pl.lit(1, pl.Int64))], how="diagonal")
        rows = rows.with_columns(TOTALS).sort("score", descending=True, maintain_order=True)
        place = pl.int_range(pl.len()).over(SUBJECT)
        rows = rows.with_columns(count=col("count") * (place == 0)).filter(place < self.most_rows)
        subjects = rows.select(SUBJECT).unique(maintain_order=True)
        count_oddity(self.account, "host_findings_dropped", max(len(subjects) - MOST_INCIDENTS, 0))
        self.rows = rows.join(subjects.head(MOST_INCIDENTS), SUBJECT, "semi", nulls_equal=True, maintain_order="left")

    def each(self) -> list[pl.DataFrame]:
        return self.rows.partition_by(SUBJECT) if len(self.rows) else []


def _hits(batch: pl.DataFrame, signatures: Mapping[str, pl.Expr]) -> pl.DataFrame:
    """A row for each window and signature that match."""
    windows = with_text(windows_of(batch))
    hits = pl.concat(windows.filter(test).with_columns(signature=pl.lit(name)) for name, test in signatures.items())
    return hits.with_columns(*batch.select("trace", "host", "pid", "start", "end")[hits["row"]], score=0.0)


def _actor(node: str | None, given: str | None) -> str:
    try:
        return str(ipaddress.ip_address(node or ""))
    except ValueError:
        return printable(given or node or UNNAMED_HOST)


def _incident(worst: dict[str, Any], trace: Trace, host: str | None, deed: str, story: str, **rest: Any) -> Incident:
    actor, program = _actor(worst["host"], host), worst["program"]
    process = " ".join(filter(None, (worst["pid"] and f"Process {worst['pid']}", program and f"({program})")))
    # A file's time is no part of the content, so a copy gives the same incident.
    content = (actor, program, worst["pid"], worst["signature"], worst["start"], worst["calls"])
    known = {"source": SOURCE, "trace": trace.name, "program": program, "pid": worst["pid"]}
    return Incident(
        title=f"{program or 'A process'} on {actor} {deed}",
        explanation=f"{process if worst['pid'] else f'A process {process}'.strip()} in {trace.name} {story}",
        actors=[actor],
        targets=[],
        traffic=Traffic(worst["start"] or trace.saved, worst["end"] or trace.saved, (actor,), (), (NO_PROTOCOL,)),
        flows=0,
        evidence={name: value for name, value in known.items() if value} | rest.pop("evidence"),
        id=hashlib.sha256(repr(content).encode()).hexdigest()[:12],
        **rest,
    )


def _learned(hits: pl.DataFrame, traces: Traces, host: str | None) -> Finding:
    worst = hits.row(0, named=True)
    incident = _incident(
        worst,
        traces.found[worst["trace"]],
        host,
        "repeated a confirmed attack",
        f"matched {worst['signature']} with the calls: {worst['calls'].strip()}. "
        f"{counted(worst['count'], 'window')} of calls matched in all.",
        kind=Kind.LEARNED,
        severity=Severity.HIGH,
        stages=[Stage.LEARNED],
        signatures={worst["signature"]: worst["count"]},
        evidence={"windows": worst["count"]},
    )
    return Finding(incident, hits.select(WINDOW_SCHEMA.names()))


def _surprising_windows(explained: pl.DataFrame) -> pl.DataFrame:
    """A signature should describe what was odd, and not the ordinary calls around it."""
    windows, blames = windows_of(explained), [each.to_numpy() for each in explained["blame"]]
    spans = windows.select("row", "first").iter_rows()
    blame = np.array([blames[row][first : first + WINDOW].clip(0).sum() for row, first in spans])
    windows = windows.with_columns(blame=blame).filter(col("blame") >= LEAST_BLAME * col("blame").max().over("row"))
    return with_text(windows.top_k(MOST_WINDOWS, by="blame").sort("row", "first")).select(WINDOW_SCHEMA.names())


def _anomaly(alarms: pl.DataFrame, traces: Traces, host: str | None, model: HostModel) -> Finding:
    explained = model.explain(alarms)
    worst, programs = explained.row(0, named=True), model.vocabulary.programs
    story = f"surprised the model most with the calls: {worst['run']}."
    if programs and worst["program"] and worst["program"] not in programs:
        story += " No normal trace ran this program."
    story += f" It scored {worst['score']:.2f}, and the threshold is {model.threshold:.2f}."
    if worst["count"] > 1:
        story += f" It is the worst of {worst['count']:,} unusual stretches of calls."
    incident = _incident(
        worst,
        traces.found[worst["trace"]],
        host,
        "made unusual system calls",
        story,
        kind=Kind.ANOMALY,
        severity=Severity.MEDIUM if worst["score"] > model.highest_normal else Severity.LOW,
        stages=[Stage.BASELINE],
        evidence={"run": worst["run"], "score": round(worst["score"], 4), "stretches": worst["count"]},
    )
    return Finding(incident, _surprising_windows(explained))


def find_incidents(
    inputs: Sequence[Input],
    opener: Opener,
    account: Account,
    model: HostModel | None,
    signatures: Mapping[str, pl.Expr],
    host: str | None = None,
) -> list[Finding]:
    """`signatures` are tests of windows, by id. `host` is the traced machine's address, where the traces give none."""
    traces = Traces(inputs, opener, account, model.architectures if model else ())
    known, novel = _Suspects(account, MOST_WINDOWS), _Suspects(account, MOST_STRETCHES_KEPT)
    if not model:
        account.warn("no host model, so only signatures judge the system calls; make one with `epitope host learn`")
    for batch in stretches(traces):
        if signatures:
            known.add(hits := _hits(batch, signatures))
            batch = batch.filter(~pl.int_range(pl.len()).is_in(hits["row"].implode()))
        if model:
            novel.add(model.score(batch).filter("attack").with_columns(signature=pl.lit(None, pl.String)))
    findings = [_learned(each, traces, host) for each in known.each()]
    findings += [_anomaly(each, traces, host, model) for each in novel.each() if model]
    return list({each.incident.id: each for each in findings}.values())
