"""What requests and answers look like."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import Depends
from fastapi import Query as Parameter
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Kind, Severity
from epitope.store.queue import Order, Query, View

Json = dict[str, Any]
Text = Annotated[str, Field(max_length=1000)]
Blank = BeforeValidator(lambda value: value or None)  # as a form sends a field that was left empty
EntryNumber = Annotated[int | None, Parameter(ge=1, lt=2**31, description="Only entries before this one.")]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Reason(Body):
    reason: Text = ""


class NewSuppression(Body):
    reason: Text
    kind: Annotated[Kind | None, Blank] = None
    signature: Annotated[Text | None, Blank] = None
    network: Annotated[Text | None, Blank] = None
    domain: Annotated[Text | None, Blank] = None
    days: Annotated[Annotated[int, Field(ge=1, le=36500)] | None, Blank] = None
    preview: bool = False


class Call(BaseModel):
    method: str = "POST"
    path: str


class Outcome(BaseModel):
    message: str
    undo: Annotated[Call | None, Field(description="The request that takes it back.")] = None
    signatures: Annotated[list[Json], Field(description="Those that it learned or changed.")] = []
    incidents: Annotated[list[Json], Field(description="The most severe of those that it found or matched.")] = []


class IncidentPage(BaseModel):
    incidents: Annotated[list[Json], Field(description="Each as in incidents.jsonl.")]
    next: Annotated[str | None, Field(description="Send it as `after` for the next page. Null on the last.")]


def _query(
    view: View = View.OPEN,
    search: Annotated[str, Parameter(max_length=300)] = "",
    severity: Annotated[Severity, Parameter(description="At least this severe.")] = Severity.LOW,
    kind: Annotated[Kind | None, Blank] = None,
    order: Order = Order.URGENT,
    after: Annotated[str, Parameter(max_length=200)] = "",
    limit: Annotated[int, Parameter(ge=1, le=500)] = 50,
) -> Query:
    return Query(view, search, severity, kind, order, after, limit)


Wanted = Annotated[Query, Depends(_query)]


def suppression_json(suppression: Suppression) -> Json:
    return {"id": suppression.id, **asdict(suppression)}
