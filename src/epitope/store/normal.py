"""What is known to be normal: the benign pool, the flows of dismissed incidents, and the baseline fitted to both.

Each flow is marked with the incidents that it is part of when either arrives, so that reading never searches for them.
"""

import json
from collections.abc import Iterable, Sequence

import polars as pl
from sqlalchemy import Connection

from epitope.detect.baseline import LEAST_FLOWS, Baseline, load_baseline
from epitope.detect.draws import LOT, drawn
from epitope.detect.opinions import Opinions
from epitope.detect.samples import POOL_FLOWS
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.model import Incident
from epitope.incidents.terms import Status
from epitope.models import storage
from epitope.store import incidents
from epitope.store.rows import in_batches, learned_content, micros, packed, put, unpacked
from epitope.store.tables import learned

col = pl.col
IDENTITY = ("start", "src_ip", "src_port", "dest_ip", "dest_port", "proto")
MARKS = pl.List(pl.String)
MARKED = pl.Schema({**FLOW_SCHEMA, "incidents": MARKS})
POOL, POOL_SPAN, CLEARED, BASELINE = "pool", "pool span", "cleared", "baseline"
CALLS = "call pool"
STALE = 0.25  # the share of newer flows at which the costly models are trained again
MOST_NEIGHBOURS = 1000  # incidents checked against a scan's own sample, which already leaves out that scan's


def _flows(db: Connection, name: str) -> pl.DataFrame:
    return unpacked(learned_content(db, name), MARKED)


def _save_pool(db: Connection, pool: pl.DataFrame) -> None:
    span = [micros(each) if each else 0 for each in pool.select(col("start").min(), col("end").max()).row(0)]
    put(db, learned, name=POOL, content=packed(pool))
    put(db, learned, name=POOL_SPAN, content=json.dumps(span).encode())


def _marked(flows: pl.DataFrame, found: Iterable[Incident]) -> pl.DataFrame:
    hosts = {*flows["src_ip"].unique(), *flows["dest_ip"].unique()}
    near = (e for e in found if all(not side or hosts & {*side} for side in (e.traffic.clients, e.traffic.servers)))
    for batch in in_batches({each.id: each for each in near}.values()):
        for mask in flows.select(each.traffic.flows().alias(each.id) for each in batch):
            if mask.any():
                marks = col("incidents").list.set_union(pl.lit([mask.name], MARKS))
                flows = flows.with_columns(incidents=pl.when(mask).then(marks).otherwise("incidents"))
    return flows


def _marked_from_store(db: Connection, flows: pl.DataFrame, most: int | None = None) -> pl.DataFrame:
    first, last = flows.select(col("start").min(), col("end").max()).row(0)
    unmarked = flows.with_columns(incidents=pl.lit([], MARKS))
    return _marked(unmarked, incidents.during(db, first, last, most)) if first and last else unmarked


def accuse(db: Connection, found: Sequence[Incident]) -> None:
    """Keep newly recorded incidents' flows out of what is benign."""
    first, last = json.loads(learned_content(db, POOL_SPAN) or "[0, -1]")
    if near := [each for each in found if micros(each.first_seen) <= last and micros(each.last_seen) >= first]:
        pool = _flows(db, POOL)
        if not (marked := _marked(pool, near))["incidents"].equals(pool["incidents"]):
            _save_pool(db, marked)


def baseline(db: Connection) -> Baseline | None:
    content = learned_content(db, BASELINE)
    return load_baseline(content, "the state's baseline") if content else None


def benign_calls(db: Connection) -> pl.DataFrame:
    return unpacked(learned_content(db, CALLS), incidents.CALL_WINDOWS)


def save_calls(db: Connection, windows: pl.DataFrame) -> None:
    put(db, learned, name=CALLS, content=packed(windows))


def cleared_flows(db: Connection) -> pl.DataFrame:
    return _flows(db, CLEARED).drop("incidents")


def cleared_incidents(db: Connection) -> list[str]:
    return _flows(db, CLEARED)["incidents"].explode().drop_nulls().unique().to_list()


def benign_flows(db: Connection, around: Incident | None = None) -> pl.DataFrame:
    """The pool with dismissed incidents' flows, and without the others'.

    If nothing was ever learned, a sample from the scan that found `around` stands in for the pool.
    """
    if around and not learned_content(db, POOL_SPAN):
        pool = _marked_from_store(db, incidents.flows_around(db, around), MOST_NEIGHBOURS)
    else:
        pool = _flows(db, POOL)
    accusers = set(pool["incidents"].explode().drop_nulls().unique())
    if accusers := accusers - incidents.dismissed_among(db, accusers):
        pool = pool.filter(~col("incidents").list.eval(pl.element().is_in(list(accusers))).list.any())
    return pl.concat([pool, _flows(db, CLEARED)]).drop("incidents").unique(IDENTITY, maintain_order=True)


def add(db: Connection, flows: pl.DataFrame, afresh: bool, healing: bool = False) -> Baseline:
    """While healing, the pool keeps its newest flows, so that it follows the network as that drifts."""
    new = _marked_from_store(db, flows)
    pool = new if afresh else pl.concat([_flows(db, POOL), new])
    pool = pool.unique(IDENTITY, maintain_order=True)
    _save_pool(db, pool.sort("start").tail(POOL_FLOWS) if healing else drawn(pool, POOL_FLOWS))
    benign, old = benign_flows(db), _opinions(db) if healing else None
    is_current = old is not None and len(benign.filter(col("start").dt.epoch("s") > old.until)) < STALE * len(benign)
    return _fit(db, benign, old if is_current else Opinions.learn(benign))


def _opinions(db: Connection) -> Opinions | None:
    fitted = baseline(db)
    return fitted.opinions if fitted else None


def follow_verdict(db: Connection, incident: Incident, earlier: Status) -> None:
    """A dismissal, or its withdrawal, changes what counts as benign."""
    if Status.DISMISSED in (earlier, incident.status):
        cleared = _flows(db, CLEARED).filter(~col("incidents").list.contains(incident.id))
        if incident.status == Status.DISMISSED:
            own = incidents.flows_of(db, incident).with_columns(incidents=pl.lit([incident.id], MARKS))
            cleared = pl.concat([cleared, own])
        if len(cleared) > POOL_FLOWS:  # the incidents with the most flows give some up
            cleared = cleared.bottom_k(POOL_FLOWS, by=LOT.rank("ordinal").over(col("incidents").list.first()))
        put(db, learned, name=CLEARED, content=packed(cleared))
    if learned_content(db, BASELINE):
        _fit_if_enough(db, _opinions(db))


def keep_only(db: Connection, kept: pl.Expr) -> None:
    """Forget all other flows. The baseline, which knows their addresses, is fitted again or else dropped."""
    if learned_content(db, POOL_SPAN):
        _save_pool(db, _flows(db, POOL).filter(kept))
    put(db, learned, name=CLEARED, content=packed(_flows(db, CLEARED).filter(kept)))
    opinions = _opinions(db)  # they hold no addresses
    if db.execute(learned.delete().where(learned.c.name == BASELINE)).rowcount:
        _fit_if_enough(db, opinions)


def _fit_if_enough(db: Connection, opinions: Opinions | None) -> None:
    if len(flows := benign_flows(db)) >= LEAST_FLOWS:
        _fit(db, flows, opinions)


def _fit(db: Connection, flows: pl.DataFrame, opinions: Opinions | None) -> Baseline:
    fitted = Baseline.learn(flows, opinions)
    put(db, learned, name=BASELINE, content=storage.to_bytes(fitted))
    return fitted
