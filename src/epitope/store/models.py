"""The state's trained design, with rows to train it again and rows to judge that by; and its baseline for tables."""

import polars as pl
from sqlalchemy import Connection

from epitope.designs.trained import TrainedDesign
from epitope.models import storage
from epitope.store import rulings
from epitope.store.rows import learned_content, packed, put
from epitope.store.tables import learned

MODEL, TABLE_BASELINE, ROWS = "model", "table baseline", "model rows"


def get(db: Connection, name: str = MODEL) -> TrainedDesign | None:
    content = learned_content(db, name)
    return storage.from_bytes(content, f"the state's {name}", TrainedDesign) if content else None


def save(db: Connection, model: TrainedDesign, name: str = MODEL) -> None:
    put(db, learned, name=name, content=storage.to_bytes(model))
    rulings.new_version(db)


def rows(db: Connection) -> pl.DataFrame:
    """`_judges` marks those that no model was trained on."""
    content = learned_content(db, ROWS)
    return pl.read_parquet(content) if content else pl.DataFrame()


def save_rows(db: Connection, kept: pl.DataFrame) -> None:
    put(db, learned, name=ROWS, content=packed(kept))
