"""All that is known before a scan: the state's, and what is given beside it."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from epitope.api.evidence import Warn, defences_for, indicators_for
from epitope.detect.baseline import Baseline
from epitope.detect.signatures import Standing
from epitope.engine import Knowledge
from epitope.errors import EpitopeError
from epitope.incidents.model import Incident
from epitope.incidents.terms import Stage
from epitope.sources.inputs import Paths
from epitope.sources.source import Source
from epitope.wording import listed

if TYPE_CHECKING:
    from epitope.api.state import State


def knowledge_for(
    state: "State | None",
    warn: Warn,
    model: str | Path | None = None,
    indicators: Paths | None = (),
    defences: Paths = (),
) -> Knowledge:
    """`model` is a baseline or a trained design. With `indicators` None, not even the state's are loaded."""
    known = replace(
        state.knowledge() if state else Knowledge(),
        indicators=None if indicators is None else indicators_for(indicators, state, warn),
        defences=defences_for(defences, state),
    )
    if not model and not known.model:
        return known
    from epitope.designs.trained import TrainedDesign, load_model
    from epitope.detect.model_stage import lacking_in_traffic

    given = load_model(model, TrainedDesign, Baseline) if model else None
    if isinstance(given, Baseline):
        known = replace(known, baseline=given)
    design = given if isinstance(given, TrainedDesign) else known.model
    if design and (lacking := lacking_in_traffic(design)):
        cause = f"traffic cannot give its columns {listed(lacking)}; for a known layout, train with --from-packets"
        if design is given:
            raise EpitopeError(f"{model}: {cause}")
        warn(f"the state's model was left out: {cause}")
        design = None
    return replace(known, model=design)


def host_findings(
    source: Source, state: "State | None", known: Knowledge, only: Collection[Stage], host: str | None
) -> list[tuple[Incident, pl.DataFrame]]:
    """From a scan's system-call traces, each with its windows of calls."""
    if not source.traces:
        return []
    from epitope.api.host import state_model
    from epitope.host.findings import find_incidents

    model = state_model(state.folder) if state and Stage.BASELINE in only else None
    active = (each for each in known.signatures if each.subject == "calls" and each.standing == Standing.ACTIVE)
    signatures = {each.id: each.matches() for each in active if Stage.LEARNED in only}
    findings = find_incidents(source.traces, source.opener, source.account, model, signatures, host)
    if state and model and findings:
        state.save_benign_calls(model.benign_windows())
    return list(findings)
