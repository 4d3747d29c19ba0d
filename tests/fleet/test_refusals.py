import json
import logging
import subprocess
import sys
from datetime import timedelta

import httpx
import pytest

import epitope
from epitope import Kind, Suppression
from epitope.fleet import publishing
from epitope.fleet.enrolment import enrol, enrolment_of
from epitope.fleet.hub import Hub
from epitope.fleet.identity import SIGNATURE_BYTES, Identity
from epitope.fleet.link import Link, _trust
from epitope.fleet.messages import LARGEST_PUSH
from epitope.fleet.pushing import incident_body
from epitope.fleet.sensor import ENROLMENT_FILE, exchange, sync
from epitope.store.database import FILE_NAME
from tests.fleet.support import TABLE, ask, backlog, on_both_databases, rounds, send
from tests.server.support import serving
from tests.store.made_up import incident, record

REFUSED = epitope.EpitopeError
FLOODS = Suppression("expected", Kind.FLOOD)


def test_a_token_works_once_and_no_secret_lies_open(hub, url, state, tmp_path):
    token, late = Hub(hub).invite("edge"), Hub(hub).invite("late", timedelta(seconds=-1))
    enrol(state, url, token)
    for given, cause in ((token, "used or expired"), (late, "used or expired"), (token[:-40], "not a whole token")):
        with pytest.raises(REFUSED, match=cause):
            enrol(epitope.State(tmp_path / "other"), url, given)
    with pytest.raises(REFUSED, match="revoke it first"):
        Hub(hub).invite("edge")
    with pytest.raises(REFUSED, match="https://HOST"):
        enrol(epitope.State(tmp_path / "other"), url.replace("https", "http"), token)
    assert enrolment_of(state).key.encode() not in (hub.folder / FILE_NAME).read_bytes()
    secrets = state.folder / ENROLMENT_FILE, *(hub.folder / "hub").iterdir()
    assert {path.stat().st_mode & 0o077 for path in secrets} == {0}


def test_a_server_that_is_not_the_hub_is_told_nothing(hub, url, state, tmp_path):
    token = Hub(hub).invite("edge")
    with serving(epitope.State(tmp_path / "impostor"), is_hub=True) as impostor:  # noqa: SIM117
        with pytest.raises(REFUSED, match="CERTIFICATE_VERIFY_FAILED"):
            enrol(state, impostor.url, token)
    assert enrol(state, url, token) == "edge"


def test_a_certificate_that_the_hub_was_given_needs_someone_to_vouch_for_it(hub, state, tmp_path):
    given = Identity(tmp_path / "issuer").establish(["127.0.0.1"], needs_certificate=True)
    with serving(hub, given, given, is_hub=True) as listener:
        token = Hub(hub).invite("edge")
        with pytest.raises(REFUSED, match="CERTIFICATE_VERIFY_FAILED"):
            enrol(state, listener.url, token)
        assert enrol(state, listener.url, token, given.with_name("pin.pem")) == "edge"
        assert exchange(state) == 0


def test_a_revoked_key_is_refused_and_the_outbox_keeps_all(hub, join):
    sensor = join("edge")
    record(sensor, incident(1))
    Hub(hub).revoke("edge")
    for attempt in (lambda: exchange(sensor), lambda: ask(sensor, "bundle"), lambda: ask(sensor, "model")):
        with pytest.raises(REFUSED, match=r"401.*revoked"):
            attempt()
    assert (hub.incidents(), backlog(sensor)) == ([], 1)


def test_an_oversized_body_is_refused_and_a_key_opens_nothing_else(url, join):
    own = enrolment_of(join("edge"))
    headers = {"Authorization": f"Bearer {own.key}"}
    with httpx.Client(base_url=url, verify=_trust(own.pinned, ""), headers=headers, trust_env=False) as client:
        for content in (b" " * (LARGEST_PUSH + 1), iter([b" " * LARGEST_PUSH, b" "])):
            assert client.post("/api/sensor/push", content=content).status_code == 413
        for content in (b"\xff", b"[" * 100_000, b'{"entries": [{}]}'):
            assert "push cannot be read" in client.post("/api/sensor/push", content=content).json()["error"]
        assert client.get("/api/incidents").status_code == 401


@pytest.mark.parametrize("forgery", ["altered", "another key", "another sensor"])
def test_a_forged_bundle_is_refused(hub, join, tmp_path, monkeypatch, forgery):
    sensor = join("edge")
    hub.suppress(FLOODS)
    genuine, forger = ask(sensor, "bundle"), Identity(tmp_path / "forger")
    forger.establish([], needs_certificate=False)
    forged = {
        "altered": genuine.replace(b"flood", b"beacon"),
        "another key": forger.signed(genuine[SIGNATURE_BYTES:]),
        "another sensor": publishing.signed_bundle(hub.folder, "other", 0),
    }
    monkeypatch.setattr(publishing, "signed_bundle", lambda *_: forged[forgery])
    with pytest.raises(REFUSED, match="another sensor" if forgery == "another sensor" else "did not sign it"):
        exchange(sensor)
    assert sensor.suppressions() == []


def test_a_replayed_bundle_is_refused(hub, join, monkeypatch):
    sensor = join("edge")
    hub.suppress(FLOODS)
    old = ask(sensor, "bundle")
    hub.unsuppress(FLOODS.id)
    rounds(sensor)
    hub.suppress(Suppression("to make it ask", Kind.BEACON))
    monkeypatch.setattr(publishing, "signed_bundle", lambda *_: old)
    with pytest.raises(REFUSED, match="no newer"):
        exchange(sensor)
    assert sensor.suppressions() == []


@on_both_databases
def test_a_bad_entry_is_counted_and_holds_up_no_other(hub, join):
    sensor, good = join("edge"), incident_body(incident(1, title="\x00<b>"), "")
    own = good["incident"]
    faults = [
        {"kind": "nonsense"},
        {"flows": -1},
        {"actors": [1]},
        {"title": "x" * 9000},
        {"id": "../x"},
        {"signatures": {"changes": 5}},
        {"focus": "x"},
        {"names": dict.fromkeys(map(str, range(1000)), "x")},
        {"traffic": own["traffic"] | {"end": "9999-12-31T23:59:59+00:00"}},
        {"traffic": own["traffic"] | {"end": "2024-01-01T00:00:00"}},
    ]
    send(sensor, "incident", *({"incident": own | each} for each in faults), {}, good)
    tables = {}, TABLE | {"subject": []}, TABLE | {"severity": {}}, {"conditions": [["dest_port", "is", 80]]}
    send(sensor, "signature", *({"signature": e, "standing": "active", "who": "", "why": ""} for e in tables), first=99)
    assert ([each.title for each in hub.incidents()], hub.signatures()) == (["\x00<b>"], [])
    assert Hub(hub).sensors()[0].refused == len(faults) + 1 + len(tables)


@pytest.mark.parametrize(
    "columns",
    [
        "{",
        {"src_ip": 1},
        {"src_ip": [1]},
        {"proto": ["x"]},
        {"src_port": [2**70]},
        {"src_ip": ["a"], "dest_ip": []},
        {},
    ],
)
def test_a_sample_that_is_not_flows_reads_as_none(hub, join, columns):
    send(join("edge"), "incident", incident_body(incident(1), columns if columns == "{" else json.dumps(columns)))
    assert hub.flows(hub.incidents()[0]).is_empty()
    assert hub.purge("10.0.0.1") == 0


@on_both_databases
def test_a_push_whose_answer_was_lost_is_stored_once(hub, join, monkeypatch):
    sensor, pushes, genuine = join("edge"), [], Link.ask
    [found] = record(sensor, incident(1, signatures={"sig-00000000": 3}))
    sensor.dismiss(found.id)

    def lose_answer(link, route, body):
        pushes.append(body)
        genuine(link, route, body)
        raise REFUSED("the answer was lost")

    with monkeypatch.context() as patch:
        patch.setattr(Link, "ask", lose_answer)
        sync(sensor)
    assert (len(hub.incidents()), backlog(sensor)) == (1, 2)
    found.flows = 9
    record(sensor, found)
    rounds(sensor)
    ask(sensor, "push", pushes[0])
    assert ([each.flows for each in hub.incidents()], hub.totals().views["all"], backlog(sensor)) == ([9], 1, 0)


def test_a_hub_that_is_down_is_logged_once(hub, state, caplog):
    with serving(hub, is_hub=True) as listener:
        enrol(state, listener.url, Hub(hub).invite("edge"))
    record(state, incident(1))
    with caplog.at_level(logging.INFO, "epitope"):
        sync(state), sync(state)
    assert (["cannot be reached" in each for each in caplog.messages], backlog(state)) == ([True], 1)


def test_a_state_that_is_not_enrolled_queues_nothing_and_loads_nothing(state):
    record(state, incident(1))
    code = "import sys, epitope; from epitope.fleet.sensor import sync; sync(epitope.State()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert (backlog(state), {"httpx", "cryptography", "epitope.fleet.messages"} & set(loaded)) == (0, set())


def test_no_signature_that_the_hub_takes_can_stop_a_sensor(join, monday_state):
    bad, good = join("bad"), join("good", monday_state)
    odd = [[name, test, "(["] for name in ("proto", "flags_toserver", "sni") for test in ("is", "contains")]
    tables = ({"conditions": [each, ["http_path", "contains", "gate"]]} for each in odd)
    receipt = send(bad, "signature", *({"signature": e, "standing": "active", "who": "", "why": ""} for e in tables))
    rounds(good)
    assert len(receipt["refusals"]) + len(good.signatures()) == len(odd)
