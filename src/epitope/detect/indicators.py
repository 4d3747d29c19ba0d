"""Traffic that touches a listed address, network, domain or TLS fingerprint.

Lists are sorted once, so a batch costs a binary search for each of its distinct values, however long they are.
"""

from collections.abc import Iterator, Mapping

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, traffic_of
from epitope.detect.windows import Tally, busiest
from epitope.flows.addresses import network_spans
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.wording import counted, listed

col = pl.col
FRAMES = ("flows", "dns", "http", "tls")
ROLES = {
    "dest_ip": "address",
    "src_ip": "source",
    **dict.fromkeys(("dns_name", "http_host", "sni"), "domain"),
    **dict.fromkeys(("ja3", "ja4"), "fingerprint"),
}
# Any exposed host is probed from listed addresses, and ordinary programs share fingerprints with malware.
SEVERITIES = {"address": Severity.HIGH, "domain": Severity.HIGH, "fingerprint": Severity.MEDIUM, "source": Severity.LOW}
MOST_LABELS = 12


def lookup_table(entries: pl.DataFrame) -> pl.DataFrame:
    """Addresses in order, then names by hash. `entries` has `value`, `list`, and addresses' `first` and `last`."""
    rows = entries.lazy().select("first", "last", indicator="value", list="list")
    # Networks may nest, so each start carries the entry that reaches furthest from there.
    furthest = pl.when(col("last") == col("last").cum_max()).then(col("indicator", "list")).forward_fill()
    spans = rows.drop_nulls("first").sort("first", maintain_order=True).with_columns(furthest, col("last").cum_max())
    names = rows.filter(col("first").is_null()).with_columns(first=_key(col("indicator")))
    return pl.concat([spans, names.sort("first", maintain_order=True)]).collect().rechunk()


def _key(name: pl.Expr) -> pl.Expr:
    return name.hash().cast(pl.UInt128)


class Indicators:
    def __init__(self, table: pl.DataFrame) -> None:
        """`table` comes from `lookup_table`."""
        addresses = table["last"].count()
        self._spans, self._names = table[:addresses], table[addresses:]

    def __len__(self) -> int:
        return len(self._spans) + len(self._names)

    def hits(self, frames: Mapping[str, pl.DataFrame]) -> pl.DataFrame | None:
        found = [
            self._in_column(frame, column)
            for name, frame in frames.items()
            for column in ROLES
            if name in FRAMES and column in frame.columns
        ]
        return pl.concat(some) if (some := [each for each in found if each is not None]) else None

    def _in_column(self, frame: pl.DataFrame, column: str) -> pl.DataFrame | None:
        is_address = column.endswith("_ip")
        if not len(self._spans if is_address else self._names):
            return None
        values = frame[column].drop_nulls().unique().rename("seen")
        listed = self._addresses(values) if is_address else self._named(values)
        if not len(listed):
            return None
        start, end = ("time", "time") if "time" in frame.columns else ("start", "end")
        ends = "src_ip", "dest_ip", "proto", col("dest_port").cast(pl.Int32), col("flow_id").cast(pl.Int64)
        rows = frame.select(*ends, start=start, end=end, seen=column, role=pl.lit(ROLES[column]))
        return rows.join(listed, "seen")

    def _addresses(self, values: pl.Series) -> pl.DataFrame:
        numbers = network_spans(values)["first"].fill_null(0)
        after = self._spans["first"].search_sorted(numbers, "right").cast(pl.Int64)
        nearest = self._spans[(after - 1).clip(0)]
        inside = (after > 0) & (nearest["last"] >= numbers)
        return nearest.select("indicator", "list").with_columns(values).filter(inside)

    def _named(self, values: pl.Series) -> pl.DataFrame:
        """A listed domain stands for all below it."""
        name = col("seen").str.to_lowercase().str.replace(r"\.?(:\d+)?$", "")
        level = values.to_frame().with_columns(name=name)
        labels = col("name").str.split(".")
        tails = (labels.list.tail(count).list.join(".") for count in range(2, MOST_LABELS))
        longest = level.select(labels.list.len().max()).item() or 0
        parents = [level.with_columns(name=tail) for _, tail in zip(range(2, longest), tails, strict=False)]
        tried = pl.concat([level, *reversed(parents)])
        places = self._names["first"].search_sorted(tried.select(_key(col("name"))).to_series(), "left")
        nearest = tried.hstack(self._names[places.clip(0, len(self._names) - 1)])
        found = nearest.filter(col("name") == col("indicator")).unique("seen", keep="first")
        return found.select("indicator", "list", "seen")


_LISTED = Tally(
    "indicator",
    seconds=86400,
    by=["list", "role"],
    each=["indicator", "src_ip", "dest_ip", "proto", "dest_port", "flow_id"],
)


def _incident(hits: pl.DataFrame, is_home: bool) -> Incident:
    role, source = hits["role"][0], hits["list"][0]
    actors, targets, values = busiest(hits, "src_ip"), busiest(hits, "dest_ip"), busiest(hits, "indicator")
    flows = max(hits["flow_id"].n_unique(), 1)
    title = {
        "source": f"Traffic from {counted(len(actors), 'address', 'addresses')} listed in {source}",
        "fingerprint": f"{listed(actors, most=1)} has a TLS fingerprint listed in {source}",
    }.get(role, f"{listed(actors, most=1)} sought {listed(values, most=1)}, listed in {source}")
    domain = values[0] if role == "domain" and len(values) == 1 else None
    severity = SEVERITIES[role]
    return Incident(
        Kind.INDICATOR,
        Severity.MEDIUM if (role == "source") == is_home and role != "fingerprint" else severity,
        title,
        f"{counted(flows, 'flow')} from {listed(actors)} to {listed(targets)} in {lasting(hits)} matched "
        f"{listed(values)}, which {source} lists.",
        actors,
        targets,
        traffic_of(hits),
        flows,
        stages=[Stage.INDICATORS],
        evidence={"list": source, "indicators": len(values), "matched": role},
        domain=domain,
        focus=_focus(role, values),
    )


def _focus(role: str, values: list[str]) -> pl.Expr | None:
    """A host's other lookups go to the same resolver, and are no part of it."""
    columns = [col(name).fill_null("") for name, its_role in ROLES.items() if its_role == role]
    if role not in ("domain", "fingerprint"):
        return None
    pattern = "(?:^|\\.)(?:" + "|".join(map(pl.escape_regex, values[:256])) + ")\\.?(?::\\d+)?$"
    return pl.any_horizontal(column.str.to_lowercase().str.contains(pattern) for column in columns)


def _judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    """Each of the site's own hosts gets an incident for each list. Outside hosts share one."""
    at_home = [host for host in counts["src_ip"].drop_nulls().unique() if context.site.is_home(host)]
    keyed = counts.drop_nulls("indicator").with_columns(host=pl.when(col("src_ip").is_in(at_home)).then("src_ip"))
    for hits in keyed.partition_by("list", "role", "host"):
        yield _incident(hits, hits["host"][0] is not None)


LISTED = Detector(_LISTED, _judge)
