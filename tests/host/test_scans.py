"""Traces through `scan`, the store and the healing loop."""

import json

import pytest

import epitope
from epitope.synthetic.story import office
from epitope.synthetic.wire import Wire
from tests.host.made_up import BREAK_IN, START, as_audit, serving, write
from tests.support import only


@pytest.fixture
def taught(state, tmp_path):
    for seed in range(20):
        write(tmp_path / f"normal/{seed}.log", as_audit(serving(seed, 1000)))
    epitope.learn_host(tmp_path / "normal", state.folder / "host.safetensors")
    return state


def broken_into(path, seed):
    return write(path, "".join(as_audit(serving(seed + pid, 40, BREAK_IN), pid) for pid in (71, 72)))


def test_a_confirmed_host_incident_gives_a_signature_of_calls(taught, tmp_path):
    result = epitope.scan(broken_into(tmp_path / "first", 100), state=taught, out=tmp_path / "out")
    anomaly = only(result.incidents, "anomaly")
    assert result.summary["records"]["analysed"] > 300 and result.summary["notices"] == []
    assert not {"src_ip", "proto"} & set(json.loads((tmp_path / "out/eve.json").read_text()))
    learned = taught.confirm(anomaly.id)
    assert {(each.standing, each.subject, each.validation.benign_hits) for each in learned} == {("active", "calls", 0)}
    again = epitope.scan(broken_into(tmp_path / "again", 200), state=taught).incidents
    assert {each.kind for each in again} == {"learned"}
    assert epitope.scan(write(tmp_path / "quiet", as_audit(serving(300, 200))), state=taught).incidents == []


def test_a_host_finding_confirms_that_hosts_network_anomaly(taught, tmp_path):
    epitope.learn(write(tmp_path / "monday.pcap", office(0, 600).pcap()), taught)
    wire = Wire(START)
    for number in range(8):
        wire.connect(number**2, "10.0.0.21", "203.0.113.7", 7443).ask(bytes(40_000), b"k").close()
    inputs = [write(tmp_path / "today.pcap", wire.pcap()), broken_into(tmp_path / "trace", 100)]

    def network_anomaly(host):
        [found] = [each for each in epitope.scan(inputs, state=taught, host=host).incidents if not each.is_of_host]
        return found.severity != "low", "confirmed_by" in found.evidence

    assert (network_anomaly("10.0.0.22"), network_anomaly("10.0.0.21")) == ((False, False), (True, True))


def test_a_trace_with_bare_carriage_returns_is_refused_by_name(tmp_path):
    (tmp_path / "trace").write_bytes(as_audit(serving(0)).replace("\n", "\r").encode())
    with pytest.raises(epitope.EpitopeError, match="trace: its lines end in a bare carriage return"):
        epitope.learn_host(tmp_path / "trace", tmp_path / "model")
