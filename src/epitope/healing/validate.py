"""From a confirmed incident to signatures, each tested on benign flows that did not shape it."""

import polars as pl

from epitope.detect.samples import LOT
from epitope.detect.signatures import Condition, Signature, Standing, Validation
from epitope.flows.features import SERVICE, feature
from epitope.healing.generate import find_conditions
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity

col = pl.col
LEAST_TEST_FLOWS = 1000
MOST_FALSE_ALARMS = 0.0005
MOST_SIGNATURES = 3
LEAST_UNCOVERED = 0.15  # of the attack's flows, to be worth another signature
MOST_FLOWS_ASKED = 20
SHAPE = (
    "proto",
    "app_proto",
    pl.col("data_pkts_toserver") > 0,
    pl.when(col("data_pkts_toserver") == 0).then("flags_toserver"),
)


def _unanswered(benign: pl.DataFrame) -> pl.DataFrame:
    """Ordinary connections as they would look with their server down, which a quiet day's pool may never show."""
    opened = benign.filter(col("flags_toserver").cast(pl.String).str.contains("S"))
    kept = ("proto", "dest_port", "window_toserver", "tcp_options")
    nothing = (
        "payload_toserver",
        "data_pkts_toserver",
        "size_max_toserver",
        "size_mean_toserver",
        "dns_queries",
        "http_requests",
    )
    common = opened.select(*kept, *(pl.lit(0).alias(name) for name in nothing), flags_toserver=pl.lit("S")).unique(
        maintain_order=True
    )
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


def _count(flows: pl.DataFrame, conditions: tuple[Condition, ...]) -> int:
    return len(flows.filter(condition.holds() for condition in conditions))


def _able_to_match(flows: pl.DataFrame, conditions: tuple[Condition, ...]) -> pl.DataFrame:
    """A row is no test of a signature if its source could not have given every column used."""
    known = (feature(each.feature).is_not_null().any().over("source") for each in conditions)
    return flows.filter((col("source") == "packets") | pl.all_horizontal(known))


def _objection(validation: Validation, shaping_hits: int, shaping_flows: int) -> str:
    hits, flows = validation.benign_hits + shaping_hits, validation.benign_flows + shaping_flows
    if hits > MOST_FALSE_ALARMS * flows or validation.benign_hits > MOST_FALSE_ALARMS * validation.benign_flows:
        return f"it also matches {hits:,} of {flows:,} ordinary flows"
    if validation.benign_flows < LEAST_TEST_FLOWS:
        return (
            f"only {validation.benign_flows:,} ordinary flows were there to test it on, and it needs "
            f"{LEAST_TEST_FLOWS:,}; "
            "run `epitope learn` on more traffic, then confirm again"
        )
    return ""


def signatures_for(incident: Incident, attack: pl.DataFrame, benign: pl.DataFrame) -> list[Signature]:
    benign = benign.sort(LOT)
    cut = min(len(benign) // 2, max(len(benign) - LEAST_TEST_FLOWS, len(benign) // 4))
    shaping, test = benign[:cut], benign[cut:]
    failed = _unanswered(benign)
    signatures: list[Signature] = []
    uncovered = attack
    for _ in range(MOST_SIGNATURES):
        if uncovered.is_empty() or len(uncovered) < LEAST_UNCOVERED * len(attack):
            break
        size = pl.len().over(SHAPE)
        shape = pl.struct(SHAPE)
        commonest = shape.eq_missing(shape.filter(size == size.max()).first())
        alike = uncovered.filter(commonest)
        conditions = find_conditions(alike, pl.concat([shaping, failed]))
        if not conditions:
            uncovered = uncovered.filter(~commonest)
            continue
        services = alike.select(SERVICE.unique()).to_series().implode()
        caught, able = _count(attack, conditions), _able_to_match(test, conditions)
        validation = Validation(
            len(attack), caught, len(able), _count(able, conditions), len(able.filter(SERVICE.is_in(services)))
        )
        objection = _objection(validation, _count(shaping, conditions), len(shaping))
        if not objection and _count(failed, conditions):
            objection = "it also matches ordinary connections to a server that is down"
        signature = Signature(
            conditions,
            Standing.CANDIDATE if objection else Standing.ACTIVE,
            validation,
            least_flows=min(max(caught // 3, 1), MOST_FLOWS_ASKED),
            learned_from=incident.id,
            describes="unknown attack" if incident.kind in (Kind.ANOMALY, Kind.LEARNED) else incident.kind.words,
            severity=Severity.HIGH,
            techniques=tuple(incident.techniques),
            note=objection,
        )
        signatures.append(signature)
        uncovered = uncovered.filter(~signature.matches())
    return signatures
