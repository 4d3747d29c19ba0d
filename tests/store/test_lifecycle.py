import getpass
from dataclasses import replace

import pytest

import epitope
from epitope import Kind, Suppression
from epitope.detect.signatures import Standing
from epitope.incidents.traffic import Traffic
from epitope.store import normal
from epitope.store.database import FILE_NAME, reading
from tests.store.made_up import incident, record


def benign(state):
    with reading(state.folder) as db:
        return normal.benign_flows(db)


def trail(state, subject):
    return [(each.who, each.before, each.after) for each in reversed(state.audit(subject))]


def repeat_of(state, days):
    return next(each for each in epitope.scan(days / "wednesday.pcap", state=state).incidents if each.kind == "learned")


def test_a_preview_stores_nothing_and_is_what_confirm_learns(state, anomaly):
    before = (state.folder / FILE_NAME).read_bytes()
    [proposal] = state.preview(anomaly.id)
    assert (state.folder / FILE_NAME).read_bytes() == before
    assert (proposal.is_new, len(proposal.benign_matches)) == (True, 0)
    assert state.confirm(anomaly.id) == [proposal.signature]
    assert not state.preview(anomaly.id)[0].is_new


def test_withdrawing_a_confirmation_withdraws_its_signature_and_the_trail_says_who(state, anomaly):
    [signature] = state.acting_as("ana").confirm(anomaly.id, "seen on the host")
    assert [each.standing for each in state.reopen(anomaly.id)] == ["retired"]
    assert (state.signatures(), anomaly in state.incidents()) == ([], True)
    assert trail(state, anomaly.id) == [("ana", "open", "confirmed"), (getpass.getuser(), "confirmed", "open")]
    assert state.audit(anomaly.id)[-1].why == "seen on the host"
    assert state.acting_as().confirm(anomaly.id) == [signature]
    assert [step[::2] for step in trail(state, signature.id)[::2]] == [("ana", "active"), ("epitope", "active")]


@pytest.mark.parametrize("found_before_it_was_learned", [False, True])
def test_a_signature_stays_while_any_confirmed_incident_relies_on_it(state, anomaly, days, found_before_it_was_learned):
    if found_before_it_was_learned:
        [second] = epitope.scan(days / "wednesday.pcap", state=state).incidents
    [signature] = state.confirm(anomaly.id)
    if not found_before_it_was_learned:
        second = repeat_of(state, days)
    state.confirm(second.id)
    assert state.reopen(anomaly.id) == []
    assert [(each.id, each.learned_from) for each in state.signatures()] == [(signature.id, second.id)]
    assert [each.standing for each in state.reopen(second.id)] == ["retired"]


def test_withdrawing_a_dismissal_unlearns_its_flows(state, anomaly, days):
    before = len(benign(state))
    state.dismiss(anomaly.id)
    assert len(benign(state)) == before + 40
    state.reopen(anomaly.id)
    assert len(benign(state)) == before
    assert [each.kind for each in epitope.scan(days / "wednesday.pcap", state=state).incidents] == ["anomaly"]
    with pytest.raises(epitope.EpitopeError, match="no verdict to withdraw"):
        state.reopen(anomaly.id)


@pytest.mark.parametrize("withdraw", ["reopen", "confirm"])
def test_a_signature_comes_back_when_its_last_dismissal_is_withdrawn(state, anomaly, days, withdraw):
    [signature] = state.confirm(anomaly.id)
    first = repeat_of(state, days)
    [second] = record(state, replace(first, id="", title="Again"))
    for each in (first, second):
        state.dismiss(each.id)
    assert (state.reopen(second.id), state.signatures()) == ([], [])
    getattr(state, withdraw)(first.id)
    assert state.signatures() == [signature]


def test_a_signature_stays_retired_once_its_source_is_not_confirmed(state, anomaly, days):
    state.confirm(anomaly.id)
    repeat = repeat_of(state, days)
    state.dismiss(repeat.id)
    state.dismiss(anomaly.id)
    state.reopen(anomaly.id)
    state.reopen(repeat.id)
    assert state.signatures() == []


def test_approve_and_rollback_move_between_standings(state, anomaly):
    proposed = state.preview(anomaly.id)[0].signature
    candidate = state.save_signature(replace(proposed, standing=Standing.CANDIDATE, note="too few flows"), "imported")
    with pytest.raises(epitope.EpitopeError, match="nothing to roll back"):
        state.rollback(candidate.id)
    state.approve(candidate.id)
    state.approve(candidate.id)
    assert [each.id for each in state.knowledge().signatures] == [candidate.id]
    assert state.rollback(candidate.id) == candidate
    assert [step[2] for step in trail(state, candidate.id)] == ["candidate", "active", "candidate"]


def test_suppressions_are_audited(state):
    suppression = Suppression("our scanner", Kind.PORT_SCAN)
    state.suppress(suppression)
    state.unsuppress(suppression.id, "it was sold")
    assert [(each.after, each.why) for each in state.audit()] == [
        ("removed", "it was sold"),
        ("in force", "our scanner"),
    ]


@pytest.mark.parametrize("learned_again", [False, True])
def test_the_pool_loses_a_later_incidents_flows_until_it_is_dismissed(state, anomaly, learned_again):
    before = benign(state)
    traffic = Traffic(before["start"].min(), before["end"].max(), ("10.0.0.20",))
    [accusation] = record(state, incident(0, traffic=traffic))
    if learned_again:
        state.add_normal(before, afresh=True)
    assert "10.0.0.20" in before["src_ip"]
    assert "10.0.0.20" not in benign(state)["src_ip"]
    state.dismiss(accusation.id)
    assert len(benign(state)) == len(before)
