import pytest

import epitope
from epitope.capture.packets import FIN, PSH, SYN, URG
from epitope.synthetic.story import office, port_scan
from epitope.synthetic.wire import Wire, tcp
from tests.protocols.dialogues import play, ssh
from tests.support import CLIENT, SERVER, incidents, only, saved


@pytest.fixture
def taught(state, days):
    epitope.learn(days / "monday.pcap", state)
    return state


def anomaly_in(days, state, name="tuesday"):
    return next(each for each in epitope.scan(days / f"{name}.pcap", state=state).incidents if each.kind == "anomaly")


def test_an_unknown_attack_is_found_confirmed_and_then_caught_first(taught, days):
    anomaly = anomaly_in(days, taught)
    assert "payload_toserver" in anomaly.evidence["departed"]
    [signature] = taught.confirm(anomaly.id)
    assert (signature.standing, signature.validation.benign_hits) == ("active", 0)
    assert signature.validation.benign_flows >= 1000
    result = epitope.scan(days / "wednesday.pcap", state=taught)
    assert only(result.incidents, "learned").actors == ["10.0.0.28"]
    assert result.summary["stages"]["baseline"]["flows"] == result.summary["flows"] - 40
    assert incidents(office(5, 500), state=taught) == []


def test_doing_anything_twice_adds_nothing(taught, days):
    for _ in range(2):
        learned = epitope.learn(days / "monday.pcap", taught)
        anomaly = anomaly_in(days, taught)
    for _ in range(2):
        taught.confirm(anomaly.id)
        epitope.scan(days / "wednesday.pcap", state=taught)
    assert learned.baseline.flows <= learned.flows
    assert len(taught.incidents(everything=True)) == 3
    assert [signature.hits for signature in taught.signatures()] == [40]


def test_dismissing_withdraws_the_signature_and_teaches_the_baseline(taught, days):
    anomaly = anomaly_in(days, taught)
    taught.confirm(anomaly.id)
    assert len(taught.dismiss(anomaly.id)) == 1
    assert taught.signatures() == []
    assert [each.kind for each in epitope.scan(days / "tuesday.pcap", state=taught).incidents] == ["port_scan"]


def test_a_dismissed_incident_stays_dismissed(state, days):
    state.dismiss(epitope.scan(days / "tuesday.pcap", state=state).incidents[0].id)
    again = epitope.scan(days / "tuesday.pcap", state=state)
    assert (again.incidents, again.summary["dismissed"], state.incidents()) == ([], 1, [])


def scan_of(actor, flags, wire=None):
    wire = wire or Wire()
    port_scan(wire, 50, actor, SERVER, 300, flags=flags)
    return wire


def test_without_learn_the_scans_own_flows_validate(state):
    [signature] = state.confirm(incidents(scan_of(CLIENT, FIN | PSH | URG, office(0)), state=state)[0].id)
    assert signature.standing == "active"
    again = scan_of("172.16.0.1", FIN | PSH | URG)
    assert only(incidents(again, state=state, only=[epitope.Stage.LEARNED]), "learned").actors == ["172.16.0.1"]
    assert only(incidents(again, state=state), "port_scan").stages == ["behaviours", "learned"]


def test_with_too_few_benign_flows_it_stays_a_candidate_and_says_why(state, days):
    scan = incidents(scan_of(CLIENT, FIN), state=state)[0]
    [candidate] = state.confirm(scan.id)
    assert (candidate.standing, "1,000" in candidate.note) == ("candidate", True)
    assert incidents(scan_of("172.16.0.1", FIN), state=state, only=[epitope.Stage.LEARNED]) == []
    epitope.learn(days / "monday.pcap", state)
    state.confirm(scan.id)
    assert [each.standing for each in state.signatures()] == ["active"]


def test_a_signature_never_matches_mere_failed_connections(taught):
    wire = Wire()
    for port in range(1, 200):
        wire.send(port / 100, CLIENT, SERVER, 6, tcp((wire.port(), port), SYN))
    [signature] = taught.confirm(incidents(wire, state=taught)[0].id)
    assert (signature.standing, signature.window.feature) == ("active", "source_ports")
    only(incidents(wire, state=taught, only=[epitope.Stage.LEARNED]), "learned")
    retries = Wire()
    for number in range(200):
        retries.send(number / 100, CLIENT, SERVER, 6, tcp((retries.port(), 443), SYN))
    assert incidents(retries, state=taught, only=[epitope.Stage.LEARNED]) == []


def test_a_signature_from_guessing_spares_ordinary_logins(taught):
    def logins(dialogue):
        wire = Wire()
        for number in range(20):
            play(wire.connect(number, CLIENT, SERVER, 22), dialogue).close()
        return wire

    taught.confirm(incidents(logins(ssh(4, False)), state=taught)[0].id)
    assert len(incidents(logins(ssh(3, False)), state=taught, only=[epitope.Stage.LEARNED])) == 1
    assert incidents(logins(ssh(0, True)), state=taught, only=[epitope.Stage.LEARNED]) == []


def test_an_anomaly_keeps_its_severity_inside_a_low_beacon(taught):
    wire = office(3, 300)
    for number in range(40):
        wire.connect(number * 10, "10.0.0.21", "203.0.113.7", 7443).ask(bytes(40_000), b"k").close()
    beacon = only(incidents(wire, state=taught), "beacon")
    assert (beacon.severity, beacon.stages) == ("medium", ["behaviours", "baseline"])


def test_learning_leaves_out_attacks(state):
    with saved(scan_of(CLIENT, SYN, office(0, 200))) as paths:
        learned = epitope.learn(paths, state)
    assert (len(learned.left_out), learned.flows - learned.baseline.flows) == (1, 300)


def test_another_networks_baseline_is_left_out(taught):
    wire = Wire()
    for number in range(30):
        wire.connect(number**2, "192.168.1.2", "192.168.1.3", 7).ask(bytes(90_000), b"k").close()
    with saved(wire) as paths:
        result = epitope.scan(paths, state=taught)
    assert result.incidents == []
    assert "another network" in result.summary["notices"][0]


def test_a_baseline_file_works_without_a_state_and_damage_is_named(days, tmp_path):
    model = tmp_path / "normal.safetensors"
    epitope.learn(days / "monday.pcap", model)
    only(epitope.scan(days / "wednesday.pcap", model=model).incidents, "anomaly")
    content = model.read_bytes()
    for damaged, cause in ((content[:-9], "damaged"), (content.replace(b'version\\": 1', b'version\\": 9'), "newer")):
        model.write_bytes(damaged)
        with pytest.raises(epitope.EpitopeError, match=rf"normal\.safetensors: .*{cause}"):
            epitope.scan(days / "wednesday.pcap", model=model)
