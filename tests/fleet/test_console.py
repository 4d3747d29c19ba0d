import json

import httpx
import pytest

from epitope.api.accounts import Accounts
from epitope.fleet.identity import Identity
from epitope.fleet.link import _trust
from epitope.fleet.pushing import incident_body
from epitope.store.accounts import Role
from tests.fleet.support import on_both_databases, rounds, send
from tests.server.support import PASSWORD, log_in
from tests.store.made_up import incident, record

MARKUP = "<script>alert(1)</script>"


@pytest.fixture
def analyst(hub, url):
    Accounts(hub).add("ana", Role.ANALYST, PASSWORD)
    trust = _trust(Identity(hub.folder).pin(), "")
    with httpx.Client(base_url=url, verify=trust, timeout=300, trust_env=False) as client:
        yield log_in(client, "ana")


@on_both_databases
def test_an_analyst_sees_the_fleet_as_text_and_answers_it(hub, join, analyst):
    for name in ("east", "west"):
        sensor = join(name)
        [found] = record(sensor, incident(1, title=MARKUP))
        sensor.acting_as(MARKUP).dismiss(found.id, MARKUP)
        sensor.report_health("eth0", {MARKUP: MARKUP})
        rounds(sensor)
    east, west = analyst.get("/api/fleet").json()["requests"]
    for path in ("/fleet", "/fleet?sensor=east", "/", "/hosts/10.0.0.7", f"/incidents/{east['subject']}"):
        page = analyst.get(path).raise_for_status().text
        assert ("east" in page, "&lt;script&gt;" in page, MARKUP in page) == (True, True, False)
    analyst.post(f"/api/fleet/requests/{east['id']}/approve").raise_for_status()
    analyst.post(f"/api/fleet/requests/{west['id']}/reject").raise_for_status()
    assert analyst.post(f"/api/fleet/requests/{west['id']}/approve").status_code == 404
    assert [hub.incident(each["subject"]).status for each in (east, west)] == ["dismissed", "open"]
    analyst.post("/api/fleet/sensors/west/revoke").raise_for_status()
    assert [each["standing"] for each in analyst.get("/api/fleet").json()["sensors"]] == ["reporting", "revoked"]


@pytest.mark.parametrize(
    "columns", [{"src_ip": [MARKUP, None]}, {"start": [-(2**62), 2**62], "duration": [1e308, 0.0]}]
)
def test_an_odd_sample_breaks_no_page(hub, join, analyst, columns):
    send(
        join("edge"),
        "incident",
        incident_body(incident(1), json.dumps({"proto": ["TCP"] * 2, "start": [0, 0], "end": [0, 0]} | columns)),
    )
    [told] = hub.incidents()
    assert len(analyst.get(f"/api/incidents/{told.id}/flows").json()) == 2
    for path in (f"/incidents/{told.id}", f"/incidents/{told.id}/proposal"):
        assert MARKUP not in analyst.get(path).raise_for_status().text
