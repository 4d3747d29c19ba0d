"""The flow table's output as a batch: each flow that ended, joined to what its messages said."""

import polars as pl

from epitope.flows.columns import flow_frame, slice_frame
from epitope.flows.messages import MessageReader
from epitope.flows.schema import FLOW_SCHEMA, PROTOCOL_COLUMNS, Batch
from epitope.flows.tracker import Output

col = pl.col


def _login_counts(logins: pl.DataFrame) -> pl.DataFrame:
    failures, successes = col("attempts") * (col("result") == "failure"), col("result") == "success"
    return logins.select(
        "flow_id", login_attempts="attempts", login_failures=failures, login_successes=successes
    ).with_columns(pl.exclude("flow_id").cast(pl.Int32))


class BatchAssembler:
    def __init__(self, every_message: bool) -> None:
        self._messages = MessageReader(every_message)
        self._waiting: dict[str, pl.DataFrame] = {}  # by kind: a row for each flow that is still in the table

    def assemble(self, output: Output) -> Batch:
        frames = self._messages.read(output.mail, output.flows["ends"]["flow_id"])
        for kind, messages in frames.items():
            self._remember(kind, messages)
        if len(output.flows):
            frames["flows"] = self._with_protocol_columns(flow_frame(output.flows))
        if len(output.slices):
            frames["slices"] = slice_frame(output.slices)
        return Batch(frames)

    def _remember(self, kind: str, messages: pl.DataFrame) -> None:
        if kind == "login":
            rows = _login_counts(messages)
        elif kind in PROTOCOL_COLUMNS:
            rows = messages.filter("first").select(
                "flow_id", *(col(n).cast(t) for n, t in PROTOCOL_COLUMNS[kind].items())
            )
        else:
            return
        rows = pl.concat([self._waiting[kind], rows]) if kind in self._waiting else rows
        self._waiting[kind] = rows.group_by("flow_id").sum() if kind == "login" else rows

    def _with_protocol_columns(self, flows: pl.DataFrame) -> pl.DataFrame:
        ended = flows.select("flow_id").with_row_index("row")
        waiting_ids = pl.concat(
            [ended.select("flow_id").clear(), *(each.select("flow_id") for each in self._waiting.values())]
        )
        rows = waiting_ids.join(ended, "flow_id", "left", maintain_order="left")["row"]  # one join serves all kinds
        nowhere = pl.repeat(None, len(flows), dtype=pl.UInt32, eager=True)
        for kind, waiting in self._waiting.items():
            own, rows = rows[: len(waiting)], rows[len(waiting) :]
            places = nowhere.clone().scatter(own.drop_nulls(), own.is_not_null().arg_true())
            flows = flows.hstack([column.gather(places) for column in waiting.drop("flow_id")])
            self._waiting[kind] = waiting.filter(own.is_null())
        return flows.match_to_schema(FLOW_SCHEMA, missing_columns="insert")
