"""Incidents that no traffic is needed for."""

from datetime import UTC, datetime, timedelta

import pytest

from epitope import Incident, Kind, Severity
from epitope.engine import Verdict
from epitope.flows.schema import FLOW_SCHEMA
from epitope.incidents.traffic import Traffic

only_sqlite = pytest.mark.parametrize("state", ["sqlite"], indirect=True)
START = datetime(2024, 3, 1, tzinfo=UTC)


def incident(number, actor="10.0.0.7", target="10.0.0.8", hours=None, **fields):
    start = START + timedelta(hours=number if hours is None else hours)
    usual = {"kind": Kind.PORT_SCAN, "severity": Severity.MEDIUM, "title": f"Case {number}", "explanation": "Made up."}
    traffic = Traffic(start, start + timedelta(minutes=1), (actor,), (target,))
    return Incident(**usual | {"actors": [actor], "targets": [target], "traffic": traffic, "flows": 1} | fields)


def record(state, *found, scan="made-up"):
    state.record(scan, [], Verdict(list(found), []), {}, FLOW_SCHEMA.to_frame())
    return found
