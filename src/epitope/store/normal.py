"""What is known to be normal: the benign pool, and the baseline that is fitted to it."""

import polars as pl
from sqlalchemy import Connection, select

from epitope.detect.baseline import LEAST_FLOWS, Baseline
from epitope.detect.samples import POOL_FLOWS, drawn
from epitope.incidents.terms import Status
from epitope.store import incidents
from epitope.store.rows import packed, put, unpacked
from epitope.store.tables import learned

IDENTITY = ("start", "src_ip", "src_port", "dest_ip", "dest_port", "proto")


def _content(db: Connection, name: str) -> bytes | None:
    return db.scalar(select(learned.c.content).where(learned.c.name == name))


def baseline(db: Connection) -> Baseline | None:
    content = _content(db, "baseline")
    return Baseline.from_bytes(content, "the state's baseline") if content else None


def benign_flows(db: Connection, instead: pl.DataFrame | None = None) -> pl.DataFrame:
    """The pool, or `instead` if nothing was ever learned: with dismissed incidents' flows, and without the others'."""
    content = _content(db, "pool")
    pool = instead if instead is not None and not content else unpacked(content)
    accused = [each.traffic.flows() for each in incidents.with_status(db, Status.OPEN, Status.CONFIRMED)]
    cleared = [incidents.flows_of(db, each) for each in incidents.with_status(db, Status.DISMISSED)]
    return pl.concat([pool.filter(~pl.any_horizontal(False, *accused)), *cleared]).unique(IDENTITY, maintain_order=True)


def add(db: Connection, flows: pl.DataFrame, afresh: bool) -> Baseline:
    pool = flows if afresh else pl.concat([unpacked(_content(db, "pool")), flows])
    put(db, learned, name="pool", content=packed(drawn(pool.unique(IDENTITY, maintain_order=True), POOL_FLOWS)))
    return _fit(db, benign_flows(db))


def refit(db: Connection) -> None:
    """After a verdict, which changes what counts as benign."""
    if _content(db, "baseline") and len(flows := benign_flows(db)) >= LEAST_FLOWS:
        _fit(db, flows)


def _fit(db: Connection, flows: pl.DataFrame) -> Baseline:
    fitted = Baseline.learn(flows)
    put(db, learned, name="baseline", content=fitted.to_bytes())
    return fitted
