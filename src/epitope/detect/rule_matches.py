"""Rule matches as incidents.

A host of the site's own gets one incident for all its serious matches. Outside addresses are many, so they share one
for each rule. Informational and policy rules share a low one for each category.
"""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest
from epitope.incidents.model import MOST_LISTED, Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import counted, listed

col = pl.col
MINOR_CLASSES = ["policy-violation", "inappropriate-content", "external-ip-check", "not-suspicious"]
MINOR_TITLES = r"^(ET|ETPRO|GPL) (\w*INFO|POLICY|HUNTING|CHAT|GAMES|P2P|FILE_SHARING|INAPPROPRIATE|JA3|TOR)\b"
DEFAULT_PRIORITY = 3


def _metadata(name: str) -> pl.Expr:
    return col("metadata").str.json_path_match(f"$.{name}[0]")


_IS_MINOR = (
    col("classtype").is_in(MINOR_CLASSES)
    | col("rule").str.contains(MINOR_TITLES)
    | _metadata("signature_severity").is_in(["Informational", "Minor"]).fill_null(False) & (col("priority") > 1)
)
_IS_UNRANKED = (col("classtype") == "") & (col("priority") == DEFAULT_PRIORITY)  # as a site's own rules often are
_SEVERITY = (
    pl.when(_IS_MINOR)
    .then(pl.lit(Severity.LOW.value))
    .when(col("priority") <= 1)
    .then(pl.lit(Severity.HIGH.value))
    .when((col("priority") == 2) | _IS_UNRANKED)
    .then(pl.lit(Severity.MEDIUM.value))
    .otherwise(pl.lit(Severity.LOW.value))
)
# The client acts, unless the rule's `target` says that it is the victim.
_SERVER_ACTS = (col("target") != "") & ((col("target") == "dest_ip") == col("to_client"))

_MATCHED = Tally(
    "match",
    seconds=86400,
    columns={
        "severity": _SEVERITY,
        "actor": pl.when(_SERVER_ACTS).then("dest_ip").otherwise("src_ip"),
        "victim": pl.when(_SERVER_ACTS).then("src_ip").otherwise("dest_ip"),
        "technique": _metadata("mitre_technique_id"),
        "is_low": _SEVERITY == Severity.LOW.value,
    },
    by=["is_low", "severity", "sid", "rule", "category", "technique"],
    each=["actor", "victim", "src_ip", "dest_ip", "proto", "dest_port", "flow_id"],
)


def _incident(matches: pl.DataFrame, is_low: bool) -> Incident:
    severity = max(map(Severity, matches["severity"].unique()), key=lambda each: each.rank)
    named = matches.with_columns(
        rule=pl.when(col("rule") == "").then(pl.format("Rule {}", "sid")).otherwise("rule"),
        weight=col("count") + (col("severity") == severity.value) * total(matches),
    )
    rules, sids = busiest(named, "rule", "weight"), busiest(named, "sid", "weight")
    actors, targets = busiest(matches, "actor"), busiest(matches, "victim")
    title = f"{counted(len(sids), 'minor rule')}: {matches['category'][0] or 'unclassified'}" if is_low else rules[0]
    return Incident(
        Kind.RULE,
        severity,
        rules[0] if len(sids) == 1 else title if is_low else f"{title}, and {counted(len(sids) - 1, 'other rule')}",
        f"{counted(total(matches), 'match', 'matches')} on traffic from {listed(actors)} to {listed(targets)} in "
        f"{lasting(matches)}: {listed(rules)} (sid {listed(sids)}).",
        actors,
        targets,
        traffic_of(matches),
        max(matches["flow_id"].n_unique(), 1),
        techniques=sorted(matches["technique"].drop_nulls().unique()),
        stages=[Stage.RULES],
        evidence={"alerts": total(matches), "rules": len(sids), "sids": " ".join(map(str, sids[:MOST_LISTED]))},
        focus=col("flow_id").is_in(matches["flow_id"].drop_nulls().unique().implode()),
    )


def _judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    at_home = [actor for actor in counts["actor"].drop_nulls().unique() if context.site.is_home(actor)]
    key = pl.when("is_low").then("category").when(col("actor").is_in(at_home)).then("actor").otherwise("sid")
    for matches in counts.with_columns(key=key).partition_by("is_low", "key"):
        yield _incident(matches, matches["is_low"][0])


MATCHES = Detector(_MATCHED, _judge)
