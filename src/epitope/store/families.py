"""The families of confirmed attacks, each with a sample of its flows."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Literal

import polars as pl
from sqlalchemy import Connection

from epitope.detect.draws import LOT, drawn
from epitope.errors import EpitopeError
from epitope.flows.schema import FLOW_SCHEMA
from epitope.store.rows import learned_content, packed, put, unpacked
from epitope.store.tables import learned

col = pl.col
INDEX, FLOWS = "families", "family flows"
MARKED = pl.Schema({**FLOW_SCHEMA, "incident": pl.String()})
FLOWS_PER_INCIDENT, MOST_FLOWS = 200, 20_000


@dataclass(frozen=True)
class Family:
    name: str
    # A new one has no name from a person or a behaviour yet. A dropped one is already blocked by another defence.
    standing: Literal["known", "new", "dropped"]
    incidents: list[str]
    features: list[str]  # that set it apart


def every(db: Connection) -> list[Family]:
    return [Family(**each) for each in json.loads(learned_content(db, INDEX) or "[]")]


def _flows(db: Connection) -> pl.DataFrame:
    return unpacked(learned_content(db, FLOWS), MARKED)


def _save(db: Connection, families: list[Family], flows: pl.DataFrame) -> None:
    put(db, learned, name=INDEX, content=json.dumps([asdict(each) for each in families if each.incidents]).encode())
    put(db, learned, name=FLOWS, content=packed(flows))


def samples(db: Connection) -> dict[str, pl.DataFrame]:
    flows = _flows(db)
    own = {each.name: flows.filter(col("incident").is_in(each.incidents)).drop("incident") for each in every(db)}
    return {name: found for name, found in own.items() if len(found)}


def join(db: Connection, family: Family, flows: pl.DataFrame) -> None:
    """Add one incident to the family of this name, or to a new one."""
    [incident] = family.incidents
    leave(db, incident)
    families = {each.name: each for each in every(db)}
    old = families.get(family.name)
    if old:
        standing = family.standing if old.standing == "dropped" else old.standing
        family = replace(old, standing=standing, incidents=[*old.incidents, incident])
    kept = pl.concat([_flows(db), drawn(flows, FLOWS_PER_INCIDENT).with_columns(incident=pl.lit(incident))])
    if len(kept) > MOST_FLOWS:
        kept = kept.bottom_k(MOST_FLOWS, by=LOT.rank("ordinal").over("incident"))
    _save(db, list((families | {family.name: family}).values()), kept)


def leave(db: Connection, incident: str) -> None:
    if any(incident in each.incidents for each in every(db)):
        families = [replace(each, incidents=[own for own in each.incidents if own != incident]) for each in every(db)]
        _save(db, families, _flows(db).filter(col("incident") != incident))


def rename(db: Connection, old: str, new: str) -> Family:
    """Giving it another family's name merges the two."""
    families = {each.name: each for each in every(db)}
    if old not in families:
        raise EpitopeError(f"{old}: no family in this state has that name")
    family = families.pop(old)
    others = families[new].incidents if new in families else []
    families[new] = replace(family, name=new, standing="known", incidents=[*others, *family.incidents])
    _save(db, list(families.values()), _flows(db))
    return families[new]


def keep_only(db: Connection, kept: pl.Expr) -> None:
    if families := every(db):
        _save(db, families, _flows(db).filter(kept))
