"""A hub's bundle: all that its sensors should know, signed."""

import hashlib
from dataclasses import replace
from pathlib import Path

from epitope.detect.signatures import Standing
from epitope.fleet.identity import Identity
from epitope.fleet.messages import Bundle
from epitope.healing.exchange import as_table
from epitope.incidents.terms import Status
from epitope.store import rulings, signatures, suppressions
from epitope.store.database import reading
from epitope.store.rows import learned_content
from epitope.wording import printable

MODEL = "model"


def signed_bundle(folder: Path, sensor: str, since: int) -> bytes:
    with reading(folder) as db:
        stored, content = signatures.every(db), learned_content(db, MODEL)
        bundle = Bundle(
            sensor=sensor,
            version=rulings.version(db),
            since=since,
            signatures=[as_table(each) for each in stored if each.standing == Standing.ACTIVE],
            retired=[each.id for each in stored if each.standing == Standing.RETIRED],
            suppressions=[replace(e, reason=printable(e.reason)[:1000], hits=0) for e in suppressions.in_force(db)],
            verdicts={name: Status(status) for name, status in rulings.since(db, sensor, since).items()},
            model=hashlib.sha256(content).hexdigest() if content else None,
        )
    return Identity(folder).signed(bundle.model_dump_json().encode())


def model(folder: Path) -> bytes:
    with reading(folder) as db:
        return learned_content(db, MODEL) or b""
