"""Testing conditions on benign rows that did not shape them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from epitope.detect.conditions import Condition, Subject, value_of
from epitope.detect.signatures import Signature, Standing, Validation, meeting, window_of
from epitope.flows.features import SERVICE

col = pl.col
LEAST_TEST_FLOWS = 1000
MOST_FALSE_ALARMS = 0.0005
OWN_SERVICE = pl.coalesce(col("app_proto").cast(pl.String), SERVICE)


def unanswered(benign: pl.DataFrame) -> pl.DataFrame:
    """Ordinary connections as they would look with their server down, which a quiet day's pool may never show."""
    opened = benign.filter(col("flags_toserver").cast(pl.String).str.contains("S"))
    kept = ("proto", "dest_port", "window_toserver", "tcp_options")
    nothing = ("payload_toserver", "data_pkts_toserver", "size_max_toserver", "size_mean_toserver")
    zeros = (pl.lit(0).alias(name) for name in (*nothing, "dns_queries", "http_requests"))
    common = opened.select(*kept, *zeros, flags_toserver=pl.lit("S")).unique(maintain_order=True)
    tries = (
        common.with_columns(pkts_toserver=count, duration=seconds, gap_mean_toserver=gap)
        for count, seconds, gap in ((1, 0.0, None), (3, 3.0, 1.5))
    )
    return pl.concat(
        each.cast({name: benign.schema[name] for name in each.columns}).match_to_schema(
            benign.schema, missing_columns="insert"
        )
        for each in tries
    )


def _able_to_match(rows: pl.DataFrame, conditions: Sequence[Condition], subject: Subject) -> pl.Expr:
    """A row is no test of a signature if its source could not have given every column used."""
    window = window_of(conditions, subject)
    known = [value_of(each.feature, subject).is_not_null().any() for each in conditions if each is not window]
    if subject != "flows":
        return pl.all_horizontal(known)
    return (col("source") == "packets") | pl.all_horizontal(each.over("source") for each in known)


class Judge:
    """Holds benign rows, and which of them may shape a signature. The others test it."""

    def __init__(self, benign: pl.DataFrame, subject: Subject, shaping: int = 0) -> None:
        self.benign, self.subject = benign, subject
        self.shaping = benign[:shaping]
        self._failed = unanswered(benign) if subject == "flows" else benign.clear()

    @classmethod
    def for_learning(cls, benign: pl.DataFrame, subject: Subject) -> "Judge":
        benign = benign.sort(benign.select("flow_id" if subject == "flows" else pl.all()).hash_rows())
        tested = max(LEAST_TEST_FLOWS, len(benign) // 3)
        return cls(benign, subject, max(len(benign) - tested, len(benign) // 4))

    def lookalikes(self) -> pl.DataFrame:
        """All that a signature is shaped against."""
        return pl.concat([self.shaping, self._failed])

    def test(self, conditions: Sequence[Condition], attack: pl.DataFrame) -> tuple[Validation, str]:
        """The evidence, and the objection if there is one."""
        matches = meeting(conditions, self.subject)
        caught = attack.filter(matches)
        same = (
            OWN_SERVICE.is_in(caught.select(OWN_SERVICE.unique()).to_series().implode())
            if self.subject == "flows"
            else True
        )
        marks = self.benign.with_columns(
            _hit=matches, _able=_able_to_match(self.benign, conditions, self.subject), _same=same
        )
        tests = marks.select("_hit", "_able", "_same")[len(self.shaping) :].filter("_able")
        evidence = Validation(len(attack), len(caught), len(tests), int(tests["_hit"].sum()), int(tests["_same"].sum()))
        noun, hits = "flows" if self.subject == "flows" else "rows", int(marks["_hit"].sum())
        if hits > MOST_FALSE_ALARMS * len(marks) or evidence.benign_hits > math.ceil(MOST_FALSE_ALARMS * len(tests)):
            return evidence, f"it also matches {hits:,} of {len(marks):,} ordinary {noun}"
        if not window_of(conditions, self.subject) and len(self._failed.filter(matches)):
            return evidence, "it also matches ordinary connections to a server that is down"
        if len(tests) < LEAST_TEST_FLOWS:
            advice = "run `epitope learn` on more traffic, then confirm again" if noun == "flows" else "give more"
            shortage = (
                f"only {len(tests):,} ordinary {noun} were there to test it on, and it needs {LEAST_TEST_FLOWS:,}"
            )
            return evidence, f"{shortage}; {advice}"
        return evidence, ""

    def adopted(self, signature: Signature) -> Signature:
        """A signature from elsewhere, with this network's evidence: active, or a candidate that says why not."""
        evidence, objection = self.test(signature.conditions, self.benign.clear())
        theirs = signature.validation
        evidence = replace(evidence, attack_flows=theirs.attack_flows, attack_hits=theirs.attack_hits)
        standing = Standing.CANDIDATE if objection else Standing.ACTIVE
        return replace(signature, validation=evidence, standing=standing, note=objection)
