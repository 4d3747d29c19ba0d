"""The loop with no person."""

from dataclasses import replace

import pytest

import epitope
from epitope.detect.signatures import Service, Standing
from epitope.healing.cover import blank
from epitope.healing.lifecycle import Stretch, after
from epitope.settings import Healing, Settings
from epitope.synthetic.story import office
from tests.support import only, saved

QUICK = Settings(healing=Healing(shadow_hours=1, shadow_flows=1000))
DAY = 86400


def with_implant(day, client, server, count=30):
    """Uploads to a web port, at no steady rhythm, so that no behaviour takes them for anything."""
    wire = office(day, 700)
    for number in range(count):
        wire.connect(number // 5 * 3 ** (number // 10) * 20 + number % 5 * 0.2, client, server, 80).ask(
            b"POST /gate HTTP/1.1\r\nContent-Length: 9000\r\n\r\n" + bytes(9000), b"HTTP/1.1 204 OK\r\n\r\n"
        ).close()
    return wire


@pytest.fixture
def heal(state, days, tmp_path):
    epitope.learn(days / "monday.pcap", state)
    (tmp_path / "listed.txt").write_text("203.0.113.66\n")

    def scan(*wires, **options):
        with saved(*wires) as paths:
            return epitope.scan(
                paths, state=state, heal=True, settings=QUICK, indicators=tmp_path / "listed.txt", **options
            )

    return scan


def standings(state):
    return [each.standing for each in state.signatures()]


def test_an_attack_is_corroborated_shadowed_activated_and_then_caught_first(heal, state):
    first = heal(with_implant(1, "10.0.0.21", "203.0.113.66"))
    assert sorted(each.kind for each in first.incidents) == ["anomaly", "indicator"]
    assert standings(state) == ["shadow"]
    for _ in range(2):
        heal(office(2, 400))
    assert standings(state) == ["shadow"]  # the same day twice is not enough flows
    heal(office(3, 400))
    assert standings(state) == ["active"]
    again = heal(with_implant(4, "10.0.0.24", "198.51.100.7"))
    assert only(again.incidents, "learned").actors == ["10.0.0.24"]
    assert again.summary["stages"]["baseline"]["hits"] < 5
    assert {entry.who for entry in state.audit()} == {"epitope"}


def test_an_anomaly_alone_teaches_nothing(heal, state):
    only(heal(with_implant(1, "10.0.0.21", "198.51.100.7")).incidents, "anomaly")
    assert standings(state) == []


def test_a_stray_hit_in_shadow_stops_the_promotion(heal, state):
    heal(with_implant(1, "10.0.0.21", "203.0.113.66"))
    heal(with_implant(2, "10.0.0.25", "198.51.100.7", count=3))
    [signature] = state.signatures()
    assert (signature.standing, "10.0.0.25" in signature.note) == ("candidate", True)


def test_a_new_nightly_backup_never_becomes_a_signature(heal, state):
    for night in range(1, 4):
        wire = office(night, 600)
        for number in range(25):
            wire.connect(number * 3, "10.0.0.21", "198.51.100.9", 8873).ask(bytes(60_000), b"ok").close()
        with saved(wire) as paths:
            eager = replace(QUICK, thresholds=replace(QUICK.thresholds, upload_megabytes=1))
            found = epitope.scan(paths, state=state, heal=True, settings=eager).incidents
        assert any({"behaviours", "baseline"} <= set(each.stages) for each in found)
    assert state.signatures(everything=True) == []


def test_a_scan_changes_nothing_unless_it_heals(heal, state, tmp_path):
    before = len(state.benign_rows())
    with saved(with_implant(1, "10.0.0.21", "203.0.113.66")) as paths:
        epitope.scan(paths, state=state, indicators=tmp_path / "listed.txt")
    assert (standings(state), len(state.benign_rows())) == ([], before)
    heal(with_implant(1, "10.0.0.21", "203.0.113.66"))
    pool = state.benign_rows()
    assert len(pool) > before and "203.0.113.66" not in pool["dest_ip"]


def test_disuse_retires_and_a_spike_only_asks_for_review():
    served = Service(until=100 * DAY, seconds=100 * DAY, hits=50, idle_seconds=100 * DAY)
    signature = replace(blank("x"), standing=Standing.ACTIVE, service=served)
    assert after(signature, Stretch(100 * DAY, 200 * DAY, 9, ()), 0, (), Healing()).standing == "retired"
    assert after(signature, Stretch(900 * DAY, 901 * DAY, 9, ()), 0, (), Healing()).standing == "active"
    spiked = after(signature, Stretch(100 * DAY, 101 * DAY, 9000, ()), 5000, (), Healing())
    assert (spiked.standing, spiked.note[:6], spiked.service.idle_seconds) == ("active", "review", 0)
