"""A trained design as a stage: its alarms, grouped by client and family."""

import logging
from collections.abc import Iterator

import polars as pl

from epitope.designs.trained import UNKNOWN, TrainedDesign
from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.sources.tables.flow_rows import looks_across_flows, rows_for
from epitope.wording import counted, listed

col = pl.col
log = logging.getLogger(__name__)
LEAST_ALARMS, MEDIUM_ALARMS = 5, 20
ABOVE_CHANCE = 10  # times the false alarms that the model allows itself
MOST_HELD = 1_000_000
DETAILS = ("family", "because", "dest_ip", "proto", "dest_port")
ALARMS = Tally(
    "judged",
    1800,
    ["src_ip"],
    DETAILS,
    columns={name: pl.when("attack").then(name) for name in DETAILS},
    most_details=4096,
)


def lacking_in_traffic(model: TrainedDesign) -> list[str]:
    return model.lacking(rows_for(FLOW_SCHEMA.to_frame(), model.layout))


class ModelStage:
    """A model that looks across flows gets them a million at a time; any other, as they come."""

    def __init__(self, model: TrainedDesign) -> None:
        self._model, self._held = model, list[pl.DataFrame]()
        self._waits = bool(model.needs) or looks_across_flows(model.layout)
        self._has_warned = False
        self.detector = Detector(ALARMS, self._judge)

    def judged(self, flows: pl.DataFrame | None) -> pl.DataFrame | None:
        """Given None, it judges what it still holds."""
        self._held += [flows] if flows is not None and len(flows) else []
        if not self._held or (self._waits and flows is not None and sum(map(len, self._held)) < MOST_HELD):
            return None
        held, most = pl.concat(self._held), MOST_HELD if self._waits and flows is not None else None
        flows, self._held = held[:most], [held[most:]] if most and len(held) > most else []
        rows = rows_for(flows, self._model.layout)
        if not self._has_warned and (warning := self._model.blindness(rows)):
            self._has_warned = True
            log.warning("%s", warning)
        verdicts = self._model.judge(rows, "traffic")
        return flows.select("src_ip", "dest_ip", "proto", "dest_port", "start", "end").hstack(verdicts)

    def _judge(self, counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
        alarms = col("count").filter(col("family").is_not_null()).sum()
        chance = min(ABOVE_CHANCE * self._model.false_alarms, 0.5) * col("count").sum()
        own = having(counts, ["src_ip", "bucket"], alarms > chance).drop_nulls("family")
        enough = col("count").sum() >= LEAST_ALARMS
        for group in having(with_episodes(own, ["src_ip", "family"]), ["episode"], enough).partition_by("episode"):
            actor, family, targets, flows = (
                group["src_ip"][0],
                group["family"][0],
                busiest(group, "dest_ip"),
                total(group),
            )
            likeness = "is unlike what the model was trained on" if family == UNKNOWN else f"looks like {family}"
            yield Incident(
                Kind.ANOMALY,
                Severity.MEDIUM if flows >= MEDIUM_ALARMS and family != UNKNOWN else Severity.LOW,
                f"Traffic from {actor} {likeness}",
                f"The {self._model.title} model flagged {counted(flows, 'flow')} from {actor} to {listed(targets)} in "
                f"{lasting(group)}, most of them for their {busiest(group, 'because')[0]}.",
                [actor],
                targets,
                traffic_of(group),
                flows,
                stages=[Stage.MODEL],
                evidence={"family": family},
            )
