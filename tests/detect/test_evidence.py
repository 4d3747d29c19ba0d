import json

import pytest

import epitope
from epitope.detect.defences.coverage import Defences
from epitope.detect.defences.firewall import Connection
from epitope.kernels import caches
from epitope.rules.ranges import address_span
from epitope.sources import indicator_lists
from epitope.synthetic.payloads import dns_query, http_request, http_response, tls_hello
from epitope.synthetic.wire import Wire, tcp
from tests.rules.running import rule
from tests.support import CLIENT, SERVER, flows, incidents, only, saved

BAD, BAD6 = "203.0.113.7", "2001:db8::7"


@pytest.fixture
def write(tmp_path):
    def write(text, name="given"):
        (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text))
        return tmp_path / name

    return write


def browsing():
    wire = Wire()
    wire.exchange(0, CLIENT, SERVER, 53, dns_query("a.b.Evil.test"), None)
    wire.exchange(0, CLIENT, SERVER, 53, dns_query("notevil.test"), None)
    wire.connect(1, CLIENT, BAD, 80).ask(http_request("web.test:80"), http_response()).close()
    wire.connect(2, "fd00::5", BAD6, 443).say(0, tls_hello("secure.test")).close()
    return wire


def matched(found):
    assert {each.kind for each in found} <= {"indicator"}
    return sorted((each.evidence["matched"], each.flows) for each in found)


STIX = [
    {"type": "indicator", "pattern": f"[ipv4-addr:value = '{BAD}/32' OR domain-name:value = 'evil.test']"},
    {"type": "indicator", "pattern": "[domain-name:value = 'web.test']", "revoked": True},
    {"type": "indicator", "pattern": "[domain-name:value = 'web.test' AND file:name = 'a']"},
]
MISP = [
    {"type": "domain|ip", "value": f"evil.test|{BAD}", "to_ids": True},
    {"type": "hostname", "value": "web.test", "to_ids": False},
]


@pytest.mark.parametrize(
    "text",
    [
        f"# a list\n{BAD} ; why\n\n*.evil.test\nnonsense",
        "203.0.0.0/16\n203.0.1.0/24\nhxxp://EVIL[.]test/\nhttp://web.test/one/page",
        f"0.0.0.0 evil.test\n{BAD}:443",
        f'reporter,ioc,note\nweb.test,{BAD},"a,\nb"\nweb.test,"evil.test",c',
        f"2024-01-01;{BAD}\n2024-01-01;evil.test",
        {"type": "bundle", "objects": STIX},
        {"response": [{"Event": {"Object": [{"Attribute": MISP}]}}]},
    ],
)
def test_each_form_of_list_finds_the_same(text, write):
    assert matched(incidents(browsing(), indicators=write(text))) == [("address", 1), ("domain", 1)]


def test_ipv6_hosts_server_names_and_fingerprints(write):
    secure = flows(browsing())[-1]
    listed = write("\n".join(["2001:DB8:0::/32", "web.test", "secure.test", secure["ja3"], secure["ja4"]]))
    expected = [("address", 1), ("domain", 1), ("domain", 1), ("fingerprint", 1)]
    assert matched(incidents(browsing(), indicators=listed)) == expected


def test_lists_work_on_flow_files_and_listed_strangers_stay_low(write, tmp_path):
    wire = browsing()
    wire.connect(3, "198.51.100.1", SERVER, 22).close()
    with saved(wire) as paths:
        epitope.write_flows(paths, tmp_path / "flows.csv")
    found = epitope.scan(tmp_path / "flows.csv", indicators=write("evil.test\n198.51.100.0/24"))
    assert [(each.severity, each.actors) for each in found.incidents] == [("high", [CLIENT]), ("low", ["198.51.100.1"])]
    assert found.samples[found.incidents[0].id]["dns_name"].to_list() == ["a.b.evil.test"]


def test_a_cached_list_gives_the_same_matches_and_warnings(write, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(caches, "private_cache", lambda name: tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    listed = write("\n".join(["nonsense", BAD, *(f"name{number}.test" for number in range(10_000))]))
    first = incidents(browsing(), indicators=listed)
    (stored,) = tmp_path.glob("cache/*")
    stored.write_bytes(stored.read_bytes()[:999])
    assert incidents(browsing(), indicators=listed) == first
    monkeypatch.delattr(indicator_lists, "read_list")
    assert incidents(browsing(), indicators=listed) == first
    assert (matched(first), caplog.text.count("such as nonsense")) == ([("address", 1)], 3)


@pytest.mark.parametrize(("text", "cause"), [("just words", "no addresses"), ('{"objects": [', "cannot be read")])
def test_a_useless_list_is_an_error(text, cause, write):
    with pytest.raises(epitope.EpitopeError, match=f"given: {cause}"):
        incidents(browsing(), indicators=write(text))


def iptables(*lines, policies=("ACCEPT", "ACCEPT")):
    return "\n".join(["*filter", f":INPUT {policies[0]} [0:0]", f":FORWARD {policies[1]}", ":own -", *lines, "COMMIT"])


def nftables(*expressions):
    place = {"family": "inet", "table": "t"}
    members = [{"prefix": {"addr": "203.0.113.0", "len": 24}}]
    items = [
        {"set": place | {"name": "bad", "elem": members}},
        {"chain": place | {"name": "in", "type": "filter", "hook": "input", "policy": "accept"}},
        *({"rule": place | {"chain": "in", "expr": each}} for each in expressions),
    ]
    return json.dumps({"nftables": items})


def match(protocol, field, right, op="=="):
    return {"match": {"op": op, "left": {"payload": {"protocol": protocol, "field": field}}, "right": right}}


DROP_BAD, NFT_DROP = f"-A INPUT -s {BAD}/32 -j DROP", [match("ip", "saddr", "@bad"), {"counter": {}}, {"drop": None}]


@pytest.mark.parametrize(
    ("text", "blocked"),
    [
        (iptables(DROP_BAD), True),
        (iptables("-A INPUT -m conntrack --ctstate ESTABLISHED -j ACCEPT", "-A INPUT -i lo -j ACCEPT", DROP_BAD), True),
        (iptables("-A INPUT -p tcp -m multiport --dports 20:25,80 -j own", "-A own -j LOG", "-A own -j REJECT"), True),
        (iptables(f"-A FORWARD -s {BAD} -j own", "-A own -p tcp -j DROP"), True),
        (iptables("-A INPUT -j own", "-A own -j RETURN", "-A own -j DROP"), False),
        (iptables("-A INPUT -p tcp --dport 22 -j ACCEPT", DROP_BAD), False),
        (iptables("-A INPUT -i eth0 -j ACCEPT", DROP_BAD), False),
        (iptables(f"-A INPUT -s {BAD} -m limit --limit 1/s -j DROP"), False),
        (iptables(f"-A INPUT ! -s {BAD} -j DROP"), False),
        (iptables(policies=("DROP", "DROP")), True),
        (iptables(policies=("ACCEPT", "DROP")), False),
        (nftables(NFT_DROP), True),
        (nftables([match("tcp", "dport", {"set": [{"range": [20, 25]}]}), {"accept": None}], NFT_DROP), False),
        (nftables([match("udp", "dport", 22), {"accept": None}], NFT_DROP), True),
        (nftables([match("ip6", "saddr", "::1", "!="), {"drop": None}]), False),
    ],
)
def test_only_a_sure_drop_blocks(text, blocked):
    (firewall,) = Defences.read([("f", text)]).firewalls
    assert bool(firewall.blocker(Connection(address_span(BAD)[0], address_span(SERVER)[0], 6, 22))) == blocked


def probing():
    wire = Wire()
    for port in range(1, 100):
        wire.send(port / 100, BAD, SERVER, 6, tcp((40000, port), 2))
    return wire


def test_blocked_traffic_is_covered_lower_and_still_there(write, state):
    assert only(incidents(probing()), "port_scan").severity == "medium"
    found = only(incidents(probing(), defences=write(iptables(DROP_BAD)), state=state), "port_scan")
    assert (found.severity, found.covered_by[-13:]) == ("low", "given, line 5")
    assert state.incident(found.id).covered_by == found.covered_by


def test_traffic_that_was_answered_is_not_covered(write):
    wire = probing()
    wire.connect(0.5, BAD, SERVER, 22).close()
    found = only(incidents(wire, defences=write(iptables(DROP_BAD))), "port_scan")
    assert (found.severity, found.covered_by) == ("medium", None)
    assert "a firewall should block it" in found.explanation


@pytest.mark.parametrize(("action", "covered_by"), [("drop", "ips.rules, sid 1"), ("alert", None)])
def test_a_rule_that_another_ids_drops_on_is_covered(action, covered_by, write):
    ours, theirs = write(rule('http.host; content:"web";')), write(rule("", action=action), "ips.rules")
    assert only(incidents(browsing(), rules=ours, defences=theirs), "rule").covered_by == covered_by


@pytest.mark.parametrize(("action", "severity"), [("allowed", "medium"), ("blocked", "low")])
def test_another_idss_alerts_join_our_incident(action, severity, write):
    event = {"timestamp": "2026-01-05T09:00:00.500000+0000", "event_type": "alert", "proto": "TCP", "src_port": 40000}
    event |= {"src_ip": BAD, "dest_ip": SERVER, "alert": {"signature": "ET SCAN", "severity": 2, "action": action}}
    log = write("\n".join(json.dumps(event | {"dest_port": port}) for port in range(1, 100)))
    with saved(probing()) as paths:
        found = only(epitope.scan([*paths, log]).incidents, "port_scan")
    assert (found.severity, found.stages, found.evidence["other_ids_alerts"]) == (severity, ["behaviours", "rules"], 99)
    assert bool(found.covered_by) == (action == "blocked")


@pytest.mark.parametrize("text", ["hello", '{"nftables": [{"rule": {}}]}', iptables("-A INPUT -s nowhere -j DROP")])
def test_an_unreadable_defence_is_an_error(text, write):
    with pytest.raises(epitope.EpitopeError, match=r"given.*not"):
        incidents(probing(), defences=write(text))
