import json

import pytest

from epitope.fleet.enrolment import enrolment_of
from epitope.fleet.link import linked
from epitope.fleet.sensor import exchange
from epitope.healing.exchange import from_table
from epitope.store import outbox
from epitope.store.database import reading

on_both_databases = pytest.mark.parametrize("hub", ["sqlite", "postgresql"], indirect=True)
TABLE = {"conditions": [["proto", "is", "TCP"], ["http_path", "contains", "gate"]]}
SIGNATURE = from_table(TABLE, "a test")


def anomaly_of(state):
    return next(each for each in state.incidents(everything=True) if each.kind == "anomaly")


def standings(state):
    return [str(each.standing) for each in state.signatures(everything=True)]


def backlog(state):
    with reading(state.folder) as db:
        return outbox.size(db)


def rounds(*sensors):
    for each in sensors:
        exchange(each)


def ask(sensor, route, body=None):
    with linked(enrolment_of(sensor)) as link:
        return link.ask(route, body, largest=10**8)


def send(sensor, topic, *bodies, first=1):
    """Entries as they are, which no outbox made."""
    entries = [{"number": number, "topic": topic, "body": body} for number, body in enumerate(bodies, first)]
    return json.loads(ask(sensor, "push", json.dumps({"entries": entries}).encode()))
