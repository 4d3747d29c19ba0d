import polars as pl
import pytest

import epitope
from epitope.api.blocklist import blocklist
from epitope.outputs.blocklist import gateways, in_order, nftables_sets
from epitope.synthetic.story import RESOLVER, office, port_scan
from tests.protocols.dialogues import ftp, play
from tests.support import SERVER, incidents


def guessing(wire, actor, target):
    for number in range(12):
        play(wire.connect(number, actor, target, 21), ftp("root", f"guess{number}", False)).close()


def test_only_confirmed_attackers_that_cannot_be_forged_or_needed_are_listed(state):
    wire = office(0, 100)
    for number, actor in enumerate(("203.0.113.9", "203.0.113.10", RESOLVER, "192.0.2.1")):
        guessing(wire, actor, f"10.0.1.{number + 1}")
    port_scan(wire, 50, "198.51.100.200", SERVER, 100)
    found = {each.actors[0]: each.id for each in incidents(wire, state=state)}
    for actor in found.keys() - {"192.0.2.1"}:
        state.confirm(found[actor])
    listed = blocklist(state)
    assert list(map(str, listed.addresses)) == ["203.0.113.9", "203.0.113.10"]
    assert ("resolvers" in listed.left_out[RESOLVER], "forged" in listed.left_out["198.51.100.200"]) == (True, True)
    state.reopen(found["203.0.113.9"])
    assert blocklist(state, ["203.0.113.10/31"]).addresses == []
    with pytest.raises(epitope.EpitopeError, match="nowhere"):
        blocklist(state, ["nowhere"])


def test_a_gateway_is_known_by_the_outside_traffic_that_its_mac_carries():
    rows = [
        ("10.0.0.5", "desk", 64, "192.0.2.1", "router", 50, "TCP", 50000),
        ("10.0.0.5", "desk", 64, "10.0.0.254", "router", 64, "TCP", 50000),
        ("10.0.7.7", "router", 63, "10.0.0.5", "desk", 64, "TCP", 50000),
        ("10.0.0.2", "dhcp", 64, "10.0.0.5", "desk", 64, "UDP", 67),
    ]
    columns = ["src_ip", "src_mac", "ttl_toserver", "dest_ip", "dest_mac", "ttl_toclient", "proto", "src_port"]
    assert gateways(pl.DataFrame(rows, columns, orient="row"), ["10.0.0.0/8"]) == {"10.0.0.254", "10.0.0.2"}


def test_the_nftables_script_holds_only_addresses():
    script = nftables_sets(in_order(["2001:db8::1", "192.0.2.1", "127.0.0.1", "2001:db8::2%} flush ruleset", "; x"]))
    assert [line for line in script.splitlines() if "element" in line] == [
        "add element inet epitope attackers_v4 { 192.0.2.1 }",
        "add element inet epitope attackers_v6 { 2001:db8::1 }",
    ]
