"""Finding incidents a page at a time, with work that does not grow with the number stored."""

import ipaddress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, exists, func, select

from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity, Status
from epitope.store import suppressions
from epitope.store.filing import label, severity_key
from epitope.store.incidents import LABELLED_ID, with_ids
from epitope.store.rows import ids_starting
from epitope.store.tables import incidents, labels
from epitope.wording import printable

MOST_EXAMINED = 10_000  # for one page, where the indexes cannot answer alone
MOST_ROWS = 2**31 - 1  # PostgreSQL is sent a limit as 32 bits
MOST_WORDS = 8
SHORTEST_ID = 6


class View(StrEnum):
    OPEN = "open"
    CONFIRMED = "confirmed"
    DISMISSED = "dismissed"
    SUPPRESSED = "suppressed"
    ALL = "all"


class Order(StrEnum):
    URGENT = "urgent"
    NEWEST = "newest"


@dataclass(frozen=True)
class Query:
    view: View = View.OPEN
    search: str = ""  # words that must all match
    severity: Severity = Severity.LOW  # at least
    kind: Kind | None = None
    order: Order = Order.URGENT
    after: str = ""  # the `next` of the page before
    limit: int = 50


@dataclass(frozen=True)
class Page:
    incidents: list[Incident]
    next: str | None  # a search can have a next page after a short one, having stopped at `MOST_EXAMINED`


def shelves(db: Connection) -> dict[View, list[str]]:
    silent = [each.id for each in suppressions.in_force(db)]
    expired = [each.id for each in suppressions.every(db) if each.id not in silent]
    return {
        View.OPEN: [Status.OPEN, *expired],
        View.CONFIRMED: [Status.CONFIRMED],
        View.DISMISSED: [Status.DISMISSED],
        View.SUPPRESSED: silent,
        View.ALL: [*Status, *silent, *expired],
    }


def _bearers(db: Connection, wanted: str) -> int:
    """How many incidents have a label, up to `MOST_EXAMINED`."""
    some = select(labels.c.label).where(labels.c.label == wanted).limit(MOST_EXAMINED).subquery()
    return db.scalar(select(func.count()).select_from(some)) or 0


def _is_address(word: str) -> bool:
    try:
        return bool(ipaddress.ip_address(word))
    except ValueError:
        return False


def _terms(db: Connection, query: Query) -> tuple[list[str], list[str]]:
    """The labels to look up, rarest first; and the words to look for in the text."""
    counts, words = {str(query.kind): MOST_EXAMINED + 1} if query.kind else {}, []
    for word in printable(query.search.lower()).split()[:MOST_WORDS]:
        count = 0 if word.isalpha() else _bearers(db, label(word))  # "flood" or "com" may be any part of the text
        if count or _is_address(word):
            counts[label(word)] = count
        else:
            words.append(word)
    return sorted(counts, key=counts.__getitem__), words


def _has_label(wanted: str) -> ColumnElement[bool]:
    other = labels.alias()
    return exists().where(
        other.c.label == wanted, other.c.shelf == incidents.c.shelf, other.c.urgency == incidents.c.urgency
    )


def find(db: Connection, query: Query) -> Page:
    start = printable(query.search.strip().lower())
    if len(start) >= SHORTEST_ID and (named := ids_starting(db, incidents, start, query.limit)):
        return Page(list(with_ids(db, named)), None)
    wanted, words = _terms(db, query)
    by_label = bool(wanted) and query.order == Order.URGENT
    index = labels if by_label else incidents
    key = index.c.urgency if query.order == Order.URGENT else incidents.c.recency
    walk: Select[Any] = select(key).where(index.c.shelf.in_(shelves(db)[query.view]), key > printable(query.after))
    if by_label:
        walk = walk.where(labels.c.label == wanted.pop(0))
    checks = [*map(_has_label, wanted), *(incidents.c.words.contains(word, autoescape=True) for word in words)]
    if query.severity != Severity.LOW:
        severe = index.c.urgency < str(severity_key(query.severity) + 1)
        if query.order == Order.URGENT:
            walk = walk.where(severe)
        else:
            checks.append(severe)
    edge = db.scalar(walk.order_by(key).offset(MOST_EXAMINED - 1).limit(1)) if checks else None
    if edge:
        walk = walk.where(key <= edge)
    if by_label and checks:
        checks = [exists().where(incidents.c.id == LABELLED_ID, *checks)]
    chosen = walk.add_columns(LABELLED_ID if by_label else incidents.c.id).where(*checks)
    rows = db.execute(chosen.order_by(key).limit(min(query.limit + 1, MOST_ROWS))).all()
    found = list(with_ids(db, [row[1] for row in rows[: query.limit]]))
    return Page(found, rows[query.limit - 1][0] if len(rows) > query.limit else edge)
