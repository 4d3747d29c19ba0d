import shutil
from dataclasses import replace

import polars as pl
import pytest

import epitope
from epitope import Kind, Suppression
from epitope.fleet import approvals, publishing
from epitope.fleet.enrolment import enrol, leave
from epitope.fleet.hub import Hub
from epitope.fleet.sensor import exchange
from epitope.store.queue import Query
from tests.fleet.support import SIGNATURE, TABLE, anomaly_of, backlog, on_both_databases, rounds, send, standings
from tests.store.made_up import incident, record

TOLD = {"standing": "active", "who": "sam", "why": ""}


@pytest.fixture(scope="module")
def confirmed_state(tuesday_state, tmp_path_factory):
    state = epitope.State(shutil.copytree(tuesday_state.folder, tmp_path_factory.mktemp("confirmed") / "state"))
    state.confirm(anomaly_of(state).id)
    return state


@pytest.fixture
def pair(join, confirmed_state, monday_state):
    """The first has confirmed an attack, and the second has its signature."""
    first, second = join("first", confirmed_state), join("second", monday_state)
    rounds(first, second)
    assert standings(first) == standings(second) == ["active"]
    return first, second


@on_both_databases
def test_an_incident_arrives_with_its_flows_and_its_verdict_waits(hub, pair):
    first, _ = pair
    own, told = anomaly_of(first), anomaly_of(hub)
    evidence = own.evidence | {"sensor": "first", "id_at_sensor": own.id}
    assert told == replace(own, id=told.id, status="open", evidence=evidence)
    assert hub.flows(told).equals(first.flows(own))
    assert (len(hub.find(Query(search="sensor:first")).incidents), backlog(first)) == (2, 0)
    [request] = approvals.waiting(hub)
    approvals.approve(hub, request.id)
    assert (anomaly_of(hub).status, approvals.waiting(hub), standings(hub)) == ("confirmed", [], ["active"])


@on_both_databases
@pytest.mark.parametrize("verb", ["dismiss", "retire"])
def test_one_sensor_blinds_no_other_without_approval(hub, pair, verb):
    first, second = pair
    [signature] = first.signatures()
    getattr(first, verb)(signature.id if verb == "retire" else anomaly_of(first).id, "ours")
    rounds(first, second)
    assert (standings(first), standings(hub), standings(second)) == (["retired"], ["active"], ["active"])
    [request] = (each for each in approvals.waiting(hub) if each.verb == verb)
    assert (request.retires, request.why) == ([signature.id], "ours")
    approvals.approve(hub, request.id)
    rounds(first, second, second)
    assert standings(second) == ["retired"]
    assert [each.verb for each in approvals.waiting(hub)] == ["confirm"] * (verb == "retire")
    hub.rollback(signature.id)
    rounds(second)
    assert (standings(second), backlog(second)) == (["active"], 0)


def test_a_rejected_retirement_stands_on_its_own_sensor_alone(hub, pair):
    first, second = pair
    second.retire(second.signatures()[0].id)
    rounds(second)
    approvals.reject(hub, approvals.waiting(hub, "second")[0].id)
    hub.suppress(Suppression("a new bundle", Kind.FLOOD))
    rounds(first, second)
    assert (standings(first), standings(second), approvals.waiting(hub, "second")) == (["active"], ["retired"], [])


def test_a_request_that_changed_is_not_approved_and_a_judged_incident_does_not_change(hub, pair):
    _, second = pair
    [signature] = hub.signatures()
    [found] = record(second, incident(1, kind=Kind.LEARNED))
    second.dismiss(found.id)
    rounds(second)
    [harmless] = approvals.waiting(hub, "second")
    record(second, replace(found, signatures={signature.id: 1}))
    rounds(second)
    with pytest.raises(epitope.EpitopeError, match="may have changed"):
        approvals.approve(hub, harmless.id)
    assert (harmless.retires, approvals.waiting(hub, "second")[0].retires) == ([], [signature.id])
    hub.confirm(harmless.subject)
    record(second, replace(found, actors=["10.0.0.1"]))
    rounds(second)
    assert hub.incident(harmless.subject).actors == ["10.0.0.7"]


def test_confirming_at_the_hub_teaches_the_sensor_that_saw_it_and_then_the_rest(hub, join, tuesday_state, monday_state):
    first, second = join("first", tuesday_state), join("second", monday_state)
    rounds(first)
    hub.confirm(anomaly_of(hub).id)
    rounds(first, first, second)
    assert (anomaly_of(first).status, standings(second), approvals.waiting(hub)) == ("confirmed", ["active"], [])


def test_a_signature_that_matches_ordinary_traffic_stays_a_candidate(hub, join, monday_state):
    bad, good = join("bad"), join("good", monday_state)
    broad = {"conditions": [["proto", "is", "TCP"], ["payload_toserver", "at least", 10]]}
    assert send(bad, "signature", TOLD | {"signature": broad})["refusals"] == []
    rounds(good)
    [signature] = good.signatures()
    assert (signature.standing, "also matches" in signature.note) == ("candidate", True)


def test_a_hub_with_a_benign_pool_publishes_only_what_passes_on_it(hub, join, monday_state):
    hub.add_normal(monday_state.benign_rows(), afresh=True)
    bad, good = join("bad"), join("good")
    broad = {"conditions": [["proto", "is", "TCP"], ["payload_toserver", "at least", 10]]}
    send(bad, "signature", TOLD | {"signature": broad}, TOLD | {"signature": TABLE})
    rounds(good)
    assert [each.id for each in good.signatures()] == [SIGNATURE.id]


def test_a_signature_cannot_be_made_to_hide_what_it_matches(join, monday_state):
    bad, good = join("bad"), join("good", monday_state)
    send(bad, "signature", TOLD | {"signature": TABLE | {"least_flows": 10**9, "severity": "low"}})
    rounds(good)
    assert [(each.least_flows, each.severity) for each in good.signatures()] == [(20, "high")]


def test_a_signature_from_two_sensors_is_one_and_each_may_send_only_so_many(hub, join, monkeypatch):
    monkeypatch.setattr("epitope.fleet.intake.MOST_SIGNATURES", 1)
    first, second, other = join("first"), join("second"), {"conditions": [["http_path", "contains", "shell"]]}
    send(first, "signature", TOLD | {"signature": TABLE})
    send(second, "signature", TOLD | {"signature": TABLE})
    assert "from this sensor already" in send(first, "signature", TOLD | {"signature": other}, first=2)["refusals"][0]
    assert [each.origin for each in hub.signatures()] == ["sensor first"]


def test_the_hubs_suppressions_come_and_go_and_a_sensors_stay_its_own(hub, join):
    sensor, ours, theirs = join("edge"), Suppression("ours", Kind.FLOOD), Suppression("scanner", network="10.0.0.7")
    record(sensor, incident(1))
    sensor.suppress(ours)
    hub.suppress(theirs)
    rounds(sensor)
    assert (set(sensor.suppressions()), hub.suppressions(), sensor.incidents()) == ({ours, theirs}, [theirs], [])
    hub.unsuppress(theirs.id)
    rounds(sensor)
    assert (sensor.suppressions(), len(sensor.incidents())) == ([ours], 1)


def test_the_hubs_model_arrives_only_as_the_bundle_names_it(hub, join, tmp_path, monkeypatch):
    rows = pl.DataFrame({"size": range(400), "label": ["normal"] * 200 + ["attack"] * 200})
    rows.write_csv(tmp_path / "rows.csv")
    (tmp_path / "small.toml").write_text('about = "Small"\n[detect]\npart = "forest"\ntrees = 3\n')
    epitope.train(tmp_path / "rows.csv", hub, design=tmp_path / "small.toml")
    sensor, genuine = join("edge"), publishing.model
    monkeypatch.setattr(publishing, "model", lambda folder: genuine(folder) + b" ")
    with pytest.raises(epitope.EpitopeError, match="not the one that the bundle names"):
        exchange(sensor)
    assert sensor.knowledge().model is None
    monkeypatch.setattr(publishing, "model", genuine)
    exchange(sensor)
    assert sensor.knowledge().model.columns.names == hub.knowledge().model.columns.names


def test_one_actor_is_joined_across_sensors_and_health_arrives(hub, join):
    first, second = join("first"), join("second")
    record(first, incident(1), incident(2, "10.0.0.3"))
    record(second, incident(1))
    first.report_health("eth0", {"dropped": 7, "loss": float("nan")})
    rounds(first, second)
    [actor] = Hub(hub).shared_actors()
    assert (actor.address, actor.sensors, actor.incidents) == ("10.0.0.7", ["first", "second"], 2)
    assert Hub(hub).sensors()[0].health.figures == {"dropped": 7, "watching": "yes", "outbox": 0}


def test_a_restored_hub_trusts_no_old_key_and_is_refilled_by_enrolling_again(hub, url, join, tmp_path):
    sensor = join("edge")
    hub.backup(tmp_path / "backup")
    record(sensor, incident(1))
    rounds(sensor)
    hub.restore(tmp_path / "backup")
    with pytest.raises(epitope.EpitopeError, match="revoked"):
        exchange(sensor)
    leave(sensor)
    enrol(sensor, url, Hub(hub).invite("edge"))
    rounds(sensor)
    assert len(hub.incidents()) == 1


def test_a_sensor_put_back_to_an_earlier_copy_loses_nothing_new(hub, join, tmp_path):
    sensor = join("edge")
    shutil.copytree(sensor.folder, tmp_path / "copy")
    record(sensor, incident(1), incident(2))
    rounds(sensor)
    record(earlier := epitope.State(tmp_path / "copy"), incident(3))
    rounds(earlier)
    assert len(hub.incidents()) == 3


def test_a_sensor_restored_from_before_its_enrolment_still_reports(hub, join, state, tmp_path):
    record(state, incident(1))
    state.backup(tmp_path / "backup")
    sensor = join("edge")
    sensor.restore(tmp_path / "backup")
    record(sensor, incident(2))
    rounds(sensor)
    assert len(hub.incidents()) == 2
