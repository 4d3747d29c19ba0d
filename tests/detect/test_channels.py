import base64
from random import Random

import pytest

import epitope
from epitope.capture.packets import SYN
from epitope.synthetic.payloads import dns_answer, dns_query, tls_hello, tls_record
from epitope.synthetic.story import port_scan
from epitope.synthetic.wire import Wire, ip, mac_of, packed, tcp, udp
from tests.support import CLIENT, FAMILIES, SERVER, incidents, only

OUTSIDE, RESOLVER = "203.0.113.7", "10.0.0.1"
ENCODINGS = {"hex": base64.b16encode, "base32": base64.b32encode, "base64": base64.urlsafe_b64encode}


def encoded(chance, encoding, size):
    text = ENCODINGS[encoding](chance.randbytes(size)).decode().rstrip("=")
    return ".".join(text[at : at + 60] for at in range(0, len(text), 60))


def lookups(names, kind=1, gap=1.0):
    wire = Wire()
    for number, name in enumerate(names):
        wire.exchange(number * gap, CLIENT, RESOLVER, 53, dns_query(name, kind), dns_answer(name, OUTSIDE))
    return wire


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("size", "kind", "count", "gap"), [(60, 1, 30, 120), (8, 16, 30, 1), (15, 1, 300, 0.2)])
def test_dns_tunnels(encoding, size, kind, count, gap):
    chance = Random(1)
    tunnel = only(
        incidents(lookups([f"{encoded(chance, encoding, size)}.t.example.co.uk" for _ in range(count)], kind, gap)),
        "dns_tunnel",
    )
    assert (tunnel.actors, tunnel.domain) == ([CLIENT], "example.co.uk")


def test_a_dns_tunnel_without_a_common_parent():
    chance = Random(1)
    assert only(incidents(lookups([f"x.{encoded(chance, 'hex', 55)}" for _ in range(40)])), "dns_tunnel").domain is None


def test_the_resolver_that_forwards_a_tunnel_is_not_blamed():
    chance = Random(1)
    names = [f"{encoded(chance, 'hex', 40)}.example.net" for _ in range(40)]
    wire = lookups(names)
    for number, name in enumerate(names):
        wire.exchange(number + 0.001, RESOLVER, OUTSIDE, 53, dns_query(name), None)
    assert only(incidents(wire), "dns_tunnel").actors == [CLIENT]


@pytest.mark.parametrize(
    ("pattern", "kind"),
    [
        ("{n}.2.0.192.in-addr.arpa", 12),
        ("{n}.2.0.192.list.example.org", 16),
        ("s{n}._domainkey.example.com", 16),
        ("r{n}---sn-4g5e6nz7.video.example.com", 1),
        ("app-load-balancer-{n}-1234567890-production-blue.eu-west-1.example.com", 1),
    ],
)
def test_machine_made_names_are_not_tunnels(pattern, kind):
    assert incidents(lookups([pattern.format(n=n) for n in range(250)], kind)) == []


@pytest.mark.parametrize("hosts", FAMILIES)
@pytest.mark.parametrize("manner", ["mirrored", "commands", "ip"])
def test_icmp_tunnels(hosts, manner):
    wire, chance = Wire(), Random(1)
    for number in range(30):
        data = chance.randbytes(12 if manner == "commands" else 200)
        request = {"mirrored": data, "commands": b"", "ip": ip(CLIENT, SERVER, 6, data)}[manner]
        wire.ping(number, *hosts, request, request if manner == "mirrored" else data, number)
    assert only(incidents(wire), "icmp_tunnel").actors == [hosts[0]]


def test_ordinary_pings_of_any_size_are_not_tunnels():
    wire, chance = Wire(), Random(1)
    for number in range(300):
        payload = (
            chance.randbytes(16) + (bytes(range(256)) * 2)[: 40 + number]
            if number % 2
            else b"abcdefghijklmnopqrstuvwabcdefghi"
        )
        wire.ping(number, CLIENT, OUTSIDE, payload, payload, number)
    assert incidents(wire) == []


def calls(manner, period, jitter, port=8443, wire=None, client=CLIENT):
    wire, chance, time = wire or Wire(), Random(1), 0
    held = wire.connect(0, client, OUTSIDE, port) if manner == "inside" else None
    for _ in range(60):
        gap = period * chance.uniform(1 - jitter, 1 + jitter) if jitter < 1 else chance.expovariate(1 / period)
        time += gap
        if held:
            held.wait(gap).ask(tls_record(bytes(300)), tls_record(bytes(50)))
        elif manner == "unanswered":
            own = wire.port()
            for retry in (0, 1, 3):
                wire.send(time + retry, client, OUTSIDE, 6, tcp((own, port), SYN))
        elif manner == "udp":
            wire.exchange(time, client, OUTSIDE, port, b"\x23" + bytes(47), bytes(48))
        else:
            wire.connect(time, client, OUTSIDE, port).ask(
                tls_hello(manner) if "." in manner else bytes(200), bytes(50)
            ).close()
    return wire


@pytest.mark.parametrize("manner", ["new", "inside", "unanswered", "udp"])
@pytest.mark.parametrize(("period", "jitter"), [(10, 0), (60, 0.2), (300, 0.45)])
def test_beacons(manner, period, jitter):
    beacon = only(incidents(calls(manner, period, jitter)), "beacon")
    assert beacon.evidence["period_seconds"] == pytest.approx(period, rel=0.15)
    assert (beacon.targets, beacon.severity) == ([OUTSIDE], "low" if period == 10 else "medium")


def test_random_visits_time_and_updaters_are_not_beacons():
    shared = Wire()
    for host in range(5):
        calls("agent.example.com", 60, 0, 443, shared, f"10.0.0.{20 + host}")
    for wire in (
        calls("new", 60, 1),
        calls("udp", 64, 0, 123),
        calls("connectivity-check.ubuntu.com", 300, 0, 443),
        shared,
    ):
        assert incidents(wire) == []


def test_independent_evidence_raises_severity():
    wire = calls("new", 60, 0.1)
    port_scan(wire, 50, CLIENT, SERVER, 100)
    assert {(incident.kind, incident.severity) for incident in incidents(wire)} == {
        ("beacon", "high"),
        ("port_scan", "high"),
    }


@pytest.mark.parametrize(
    ("server", "side", "found"), [(OUTSIDE, 0, ["exfiltration"]), (OUTSIDE, 1, []), (SERVER, 0, [])]
)
def test_only_uploads_to_the_outside_count(server, side, found):
    wire = Wire()
    wire.connect(0, CLIENT, server, 443).ask(b"x", b"y").say(side, bytes(60_000_000), segment=60_000).close()
    assert [incident.kind for incident in incidents(wire)] == found


def test_names_come_from_assets_dhcp_and_dns():
    wire = calls("new", 10, 0)
    wire.exchange(0, CLIENT, RESOLVER, 53, dns_query("c2.example"), dns_answer("c2.example", OUTSIDE))
    for opcode, address, options in ((1, bytes(4), b"\x0c\x04desk"), (2, packed(CLIENT), b"")):
        message = (
            bytes([opcode])
            + bytes(15)
            + address
            + bytes(8)
            + mac_of(CLIENT)
            + bytes(202)
            + b"\x63\x82\x53\x63"
            + options
            + b"\xff"
        )
        wire.send(0, "0.0.0.0", "255.255.255.255", 17, udp((68, 67), message))
    assert incidents(wire)[0].names == {CLIENT: "desk", OUTSIDE: "c2.example"}
    assert incidents(wire, settings=epitope.Settings(assets={CLIENT: "Reception"}))[0].names[CLIENT] == "Reception"
