"""The local scan, with a source and an engine that leave the work to the executors."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from epitope.api import scan as local
from epitope.api.evidence import with_stored
from epitope.engine import Knowledge
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.flows.schema import Batch
from epitope.incidents.terms import Stage
from epitope.outputs.result import ScanResult
from epitope.settings import Settings
from epitope.sources.inputs import Paths, Progress
from epitope.sources.source import Source
from epitope.sources.tables.flow_rows import looks_across_flows
from epitope.spark.cluster import Cluster, Sizes, connected, fresh_folder, refuse_standard_input
from epitope.spark.engines import Counted, CountingEngine, DriverEngine, Recipe
from epitope.spark.flows import Parts, publishing
from epitope.spark.shares import Reading, consume_shares
from epitope.spark.urls import taking_urls

if TYPE_CHECKING:
    from epitope.api.state import State


def _shared(paths: Sequence[str | Path], scratch: Path) -> Iterator[Path]:
    """Copies, since a state is on the driver alone."""
    for path in map(Path, paths):
        copy = fresh_folder(scratch) / path.resolve().name
        with naming_errors(path):
            yield Path(shutil.copytree(path, copy) if path.is_dir() else shutil.copyfile(path, copy))


def _refuse_context(knowledge: Knowledge, stages: Collection[Stage]) -> None:
    model = knowledge.model
    if model and Stage.MODEL in stages and (model.needs or looks_across_flows(model.layout)):
        raise EpitopeError(
            f"the {model.title} model judges a flow by those around it, which Spark divides among tasks; leave `model` "
            "out with --only, or scan the output of `flows --spark` without --spark"
        )


def _count(
    recipe: Recipe, scratch: Path, piles: int, flows: Path | None, share: int, batches: Iterator[Batch]
) -> tuple[Counted, dict[Path, int]]:
    parts = Parts(flows, share) if flows else None
    with CountingEngine(recipe) as engine:
        return engine.count(parts.passing(batches) if parts else batches, scratch, piles), parts.files if parts else {}


@taking_urls("out", "flows")
def scan(
    master: str,
    inputs: Paths,
    *,
    state: "State | None" = None,
    flows: str | Path | None = None,
    rules: Paths = (),
    netflow: bool = False,
    workers: int = 1,
    progress: Progress | None = None,
    sizes: Sizes | None = None,
    **options: Any,
) -> ScanResult:
    """As `epitope.scan`, whose other options it takes. `flows` names a folder of Parquet files."""
    refuse_standard_input(inputs)
    rule_paths, limits, stack = with_stored(rules, state, "rules"), sizes or Sizes(), ExitStack()
    cluster: Cluster
    engine: DriverEngine

    def start_engine(settings: Settings, knowledge: Knowledge, stages: Collection[Stage]) -> DriverEngine:
        nonlocal cluster, engine
        _refuse_context(knowledge, stages)
        cluster = stack.enter_context(connected(master))  # only now, so that bad input is refused at once
        engine = DriverEngine(Recipe(settings, knowledge, stages), cluster, limits.driver_rows)
        return engine

    class ClusterSource(Source):
        def batches(self, *_: Any, rules: object = None, **__: Any) -> Iterator[Batch]:
            """Only the rules' matches come back, for the alerts file."""
            recipe, scratch, piles = engine.recipe, cluster.scratch, engine.piles
            shared_rules = list(_shared(rule_paths, scratch)) if rules else []
            reading = Reading(recipe.settings, workers, netflow, rules=shared_rules)
            with ExitStack() as output:
                folder, kept = output.enter_context(publishing(Path(flows))) if flows else (None, {})
                done = consume_shares(
                    cluster, self, reading, limits, lambda *its: _count(recipe, scratch, piles, folder, *its), progress
                )
                for _counted, files in done:
                    kept |= files
            engine.gather([counted for counted, _files in done])
            yield from engine.matches() if options.get("out") else ()

    with stack:
        parts = ClusterSource, start_engine
        return local.scan(inputs, state=state, rules=rules, netflow=netflow, parts=parts, **options)
