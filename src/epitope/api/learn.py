"""Learning what is normal from ordinary traffic, or from a table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from epitope.api.evidence import indicators_for, rules_for
from epitope.detect.baseline import Baseline
from epitope.detect.opinions import Opinions
from epitope.detect.samples import POOL_FLOWS
from epitope.engine import Engine, Knowledge
from epitope.files import write_file
from epitope.incidents.model import Incident
from epitope.incidents.terms import Stage
from epitope.models import storage
from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.tables.rows import Rows

if TYPE_CHECKING:
    from epitope.api.state import State


@dataclass(frozen=True)
class Learned:
    flows: int  # or rows, in the input
    baseline: Baseline | None  # None for a table
    left_out: list[Incident]  # attacks in the input, whose flows were not learned


def learn(
    inputs: Paths,
    into: "State | str | Path",
    *,
    afresh: bool = False,
    netflow: bool = False,
    settings: Settings | None = None,
    workers: int = 1,
    progress: Progress | None = None,
) -> Learned:
    """Add ordinary traffic to a state's benign pool and refit its baseline; or write a baseline to a path."""
    rows, state = Rows(inputs, progress), None if isinstance(into, str | Path) else into
    rows.protect(None if state else into)
    if not rows.is_traffic:
        from epitope.api.models import learn_table

        return Learned(sum(learn_table(rows, into).provenance["rows"].values()), None, [])
    source, settings = rows.as_traffic(netflow), settings or (state.settings() if state else Settings())
    known = replace(state.knowledge(), model=None) if state else Knowledge()
    known = replace(known, indicators=indicators_for((), state, source.account.warn))
    with Engine(settings, known, set(Stage) - {Stage.BASELINE}) as engine:
        for batch in source.batches(settings.flows, workers, rules=rules_for((), state, settings, source.account.warn)):
            engine.add(batch)
        found = [each for each in engine.conclude().incidents if not each.is_aside]
        cleared = state.dismissed_among(each.id for each in found) if state else set()
        attacks = [each for each in found if each.id not in cleared]
        benign = engine.samples.outside(attacks, POOL_FLOWS)
    if isinstance(into, str | Path):
        baseline = Baseline.learn(benign, Opinions.learn(benign))
        write_file(Path(into), storage.to_bytes(baseline))
    else:
        baseline = into.add_normal(benign, afresh)
    return Learned(engine.rows["flows"], baseline, attacks)
