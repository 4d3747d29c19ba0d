"""What passes between a hub and a sensor, with the limits on it."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from epitope.errors import EpitopeError
from epitope.incidents.model import MOST_LISTED, Incident
from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Status
from epitope.store.columnar import LONGEST_TEXT
from epitope.wording import printable

ROUTES = "/api/sensor"
LARGEST_PUSH, MOST_ENTRIES = 4_000_000, 500
LARGEST_BUNDLE, LARGEST_MODEL = 128_000_000, 512_000_000
MOST_FIGURES, MOST_PARTS, LONGEST_NAME, LONGEST_REASON = 40, 8 * MOST_LISTED, 255, 1000
LARGEST_COUNT = 10**12
EARLIEST, LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)

Number = Annotated[int, Field(ge=0, lt=2**62)]
Name = Annotated[str, Field(max_length=LONGEST_NAME)]
Reason = Annotated[str, Field(max_length=LONGEST_REASON), AfterValidator(printable)]
SignatureId = Annotated[str, Field(pattern=r"^sig-[0-9a-f]{8}$")]
Kind = TypeVar("Kind", bound=BaseModel)


class Message(BaseModel):
    """Unknown fields are ignored, so that a hub and its sensors can be upgraded one by one."""

    model_config = ConfigDict(str_max_length=8000, allow_inf_nan=False, arbitrary_types_allowed=True)


def parsed(kind: type[Kind], given: bytes | dict[str, Any], noun: str) -> Kind:
    try:
        return kind.model_validate_json(given) if isinstance(given, bytes) else kind.model_validate(given)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        place = printable(".".join(map(str, fault["loc"])))[:LONGEST_NAME]
        raise EpitopeError(": ".join(filter(None, (f"{noun} cannot be read", place, fault["msg"])))) from None


class Invitation(Message):
    secret: Name
    hub_key: Name  # Ed25519, in hex: it signs bundles
    certificate: str  # in PEM, if the hub made its own


class Welcome(Message):
    name: Name
    key: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{32,128}$")]


def _within_limits(incident: Incident) -> Incident:
    if not all(time.tzinfo and EARLIEST <= time < LATEST for time in (incident.first_seen, incident.last_seen)):
        raise ValueError("its times need a zone, and to lie between the years 1970 and 9000")
    counts = incident.flows, incident.actor_count, incident.target_count, *incident.signatures.values()
    if not all(0 <= count <= LARGEST_COUNT for count in counts):
        raise ValueError("a count is out of range")
    parts = incident.techniques, incident.evidence, incident.signatures, incident.names
    if max(map(len, parts)) > MOST_PARTS or len(incident.domain or "") > 4 * LONGEST_NAME:
        raise ValueError("it has too many parts")
    if not (incident.id.isascii() and incident.id.isalnum() and len(incident.id) <= LONGEST_NAME):
        raise ValueError("its id is not letters and digits")
    if not all(name.startswith("sig-") and name[4:].isalnum() and len(name) <= 12 for name in incident.signatures):
        raise ValueError("it names a signature by something that is no id")
    incident.stages = list(dict.fromkeys(incident.stages))
    return incident


class Decision(Message):
    who: Reason
    why: Reason


class IncidentEntry(Message):
    incident: Annotated[Incident, AfterValidator(_within_limits)]
    sample: Annotated[str, Field(max_length=LONGEST_TEXT, pattern=r"^(\{|$)")] = ""
    verdict: Decision | None = None  # if its status is news


class SignatureEntry(Decision):
    signature: dict[str, Any]
    standing: Literal["active", "retired"]
    learned_from: Name = ""


class Entry(Message):
    """Its body is checked apart, so that one bad entry does not hold up the outbox."""

    number: Number
    topic: Name
    body: dict[str, Any]


class Push(Message):
    entries: Annotated[list[Entry], Field(max_length=MOST_ENTRIES)]
    health: Annotated[dict[Name, int | float | Name | None], Field(max_length=MOST_FIGURES)] = {}
    bundle: Number = 0


class Receipt(Message):
    received: Number
    bundle: Number
    refusals: list[str] = []


class Bundle(Message):
    sensor: Name
    version: Number
    since: Number
    signatures: list[dict[str, Any]]
    retired: list[SignatureId]
    suppressions: list[Suppression]
    verdicts: dict[Name, Status]  # on this sensor's incidents, given after the version `since`
    model: Name | None  # its SHA-256
