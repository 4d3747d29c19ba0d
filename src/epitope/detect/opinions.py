"""The baseline's costly models. They are asked only about flows that its ranges have already picked out."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import polars as pl

from epitope.models.storage import Stored

if TYPE_CHECKING:
    from epitope.designs.trained import TrainedDesign

LEAST_FLOWS = 10_000
FALSE_ALARMS = 0.02  # of each alone; an incident needs most of its flows flagged
NOVELTY = {"part": "blend", "members": [{"part": "contrast", "rounds": 100}, {"part": "distance"}]}
SEQUENCE = {"part": "lstm", "layers": 1, "width": 64, "epochs": 3, "rate": 0.01}
LEFT_OUT = ("dest_port",)  # a new service is judged apart


@dataclass(frozen=True)
class Opinions(Stored):
    novelty: "TrainedDesign"
    sequence: "TrainedDesign"
    until: int  # the latest start of a flow that they learned from, in seconds since 1970

    @classmethod
    def learn(cls, flows: pl.DataFrame) -> Self | None:
        """None if there are too few flows."""
        if len(flows) < LEAST_FLOWS:
            return None
        from epitope.designs.columns import Choice
        from epitope.designs.design import Design
        from epitope.designs.training import train
        from epitope.models.base import Run
        from epitope.sources.tables.families import NORMAL
        from epitope.sources.tables.flow_rows import native_rows
        from epitope.sources.tables.layouts import NATIVE

        rows = native_rows(flows).with_columns(_label=pl.lit(NORMAL))
        novelty, sequence = (
            train(
                rows, NATIVE, Design.of("baseline", {"detect": part}), Choice(drop=LEFT_OUT), Run(0, FALSE_ALARMS), {}
            )
            for part in (NOVELTY, SEQUENCE)
        )
        return cls(novelty, sequence, flows.select(pl.col("start").max().dt.epoch("s")).item())

    def on(self, flows: pl.DataFrame) -> pl.DataFrame:
        """`flow_id`, and whether each flow is `novel` in itself and `out_of_order` among its host's."""
        from epitope.sources.tables.flow_rows import native_rows

        rows = native_rows(flows)
        novel, out_of_order = (each.judge(rows, explain=False)["attack"] for each in (self.novelty, self.sequence))
        return flows.select("flow_id", novel=novel, out_of_order=out_of_order)
