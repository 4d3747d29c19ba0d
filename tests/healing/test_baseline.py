import epitope
from epitope.synthetic.story import DESKS, SITES, implant, office
from tests.support import incidents, only, saved

NEWS = SITES["news.example.com"]


def uploads(wire, host, count=40):
    for number in range(count):
        wire.connect(number // 8 * 3 ** (number // 16) * 30 + number % 8 / 5, host, NEWS, 443).ask(
            bytes(50_000), b"k"
        ).close()
    return wire


def learned(state, wire):
    with saved(wire) as paths:
        return epitope.learn(paths, state).baseline


def test_an_attack_in_the_learned_traffic_is_normal_for_no_other_host(state):
    learned(state, uploads(office(0), DESKS[0]))
    assert incidents(uploads(office(1, 100), DESKS[0]), state=state) == []
    assert only(incidents(uploads(office(1, 100), DESKS[1]), state=state), "anomaly").actors == [DESKS[1]]


def test_an_anomaly_is_medium_only_when_views_agree(state):
    assert learned(state, office(0, 5100)).opinions
    one_view = office(1, 300)
    for number in range(10):
        one_view.connect(number**3, DESKS[1], NEWS, 443).ask(bytes(50_000), b"k").close()
    assert only(incidents(one_view, state=state, only=[epitope.Stage.BASELINE]), "anomaly").severity == "low"
    implant(wire := office(1, 300), DESKS[3], "203.0.113.7", 7443)
    found = only(incidents(wire, state=state), "anomaly")
    assert (found.severity, found.evidence["agreeing"]) == ("medium", "rarity, sequence, volume")


def test_drift_is_reported(state):
    learned(state, office(0, 600))
    wire = office(1, 100)
    for host in DESKS[:6]:
        uploads(wire, host, 8)
    with saved(wire) as paths:
        assert "6 of 12 known hosts" in epitope.scan(paths, state=state).summary["notices"][0]


def test_with_no_baseline_a_large_input_is_compared_with_itself():
    assert incidents(office(0, 4100)) == []
    found = only(incidents(uploads(office(0, 4100), DESKS[2])), "anomaly")
    assert (found.actors, found.severity, "rest of this input" in found.explanation) == ([DESKS[2]], "low", True)
