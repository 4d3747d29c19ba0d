from random import Random

import pytest

from epitope.capture.packets import ACK, FIN, PSH, RST, SYN, URG
from epitope.synthetic.payloads import dns_query, http_request, http_response
from epitope.synthetic.story import office, port_scan
from epitope.synthetic.wire import Wire, mac_of, packed, tcp, udp
from tests.support import CLIENT, FAMILIES, SERVER, incidents, only


def arp(wire, time, mac, claimed, target, reply):
    header = (
        (mac_of(target) if reply and claimed != target else b"\xff" * 6) + mac + bytes.fromhex("0806 0001 0800 0604")
    )
    wire.frames.append((time, header + (1 + reply).to_bytes(2) + mac + packed(claimed) + bytes(6) + packed(target)))


@pytest.mark.parametrize("hosts", FAMILIES)
@pytest.mark.parametrize(
    ("flags", "style"), [(SYN, "SYN"), (FIN, "FIN"), (0, "NULL"), (FIN | PSH | URG, "Xmas"), (ACK, "ACK")]
)
@pytest.mark.parametrize(("ports", "gap"), [(5000, 0.0001), (40, 300)])
def test_port_scans_fast_and_slow(hosts, flags, style, ports, gap):
    wire = Wire()
    port_scan(wire, 0, *hosts, ports, gap, flags)
    scan = only(incidents(wire), "port_scan")
    assert (scan.actors, scan.targets, scan.evidence["ports"], scan.techniques) == (
        [hosts[0]],
        [hosts[1]],
        ports,
        ["T1046"],
    )
    assert f"{style} probes" in scan.explanation


def test_a_udp_scan_and_its_icmp_errors_are_one_incident():
    wire = Wire()
    for port in range(1, 3000):
        wire.exchange(port / 5000, CLIENT, SERVER, port, b"", None)
        wire.send(port / 5000, SERVER, CLIENT, 1, b"\x03\x03" + bytes(34))
    assert only(incidents(wire), "port_scan").actors == [CLIENT]


@pytest.mark.parametrize("way", ["icmp", "arp", "tcp", "udp"])
@pytest.mark.parametrize("gap", [0.01, 20])
def test_sweeps(way, gap):
    wire = Wire()
    for number in range(1, 250):
        time, host = number * gap, f"10.0.7.{number}"
        if way == "icmp":
            wire.ping(time, CLIENT, host, b"", b"" if number % 9 == 0 else None)
        elif way == "arp":
            arp(wire, time, mac_of(CLIENT), CLIENT, host, reply=False)
        else:
            wire.send(
                time, CLIENT, host, *((6, tcp((40000, 445), SYN)) if way == "tcp" else (17, udp((40000, 161), b"x")))
            )
    sweep = only(incidents(wire), "host_sweep")
    assert (sweep.actors, sweep.target_count) == ([CLIENT], 249)


@pytest.mark.parametrize("port", [22, 445, 3389, 5985])
def test_fanning_out(port):
    wire = Wire()
    for number in range(12):
        wire.connect(number * 9, CLIENT, f"10.0.{number}.4", port).ask(bytes(300), bytes(300)).close()
    assert only(incidents(wire), "host_sweep").techniques[0].startswith("T1021")


def strangers(count, seed=1):
    chance = Random(seed)
    return [".".join(str(chance.randrange(11, 100)) for _ in range(4)) for _ in range(count)]


@pytest.mark.parametrize(
    ("sources", "proto", "packet", "title"),
    [
        (4000, 6, lambda n: tcp((1024 + n, 443), SYN), "SYN flood"),
        (1, 6, lambda n: tcp((1024 + n, 80), SYN), "SYN flood"),
        (1, 6, lambda n: tcp((1024 + n, 80), ACK), "TCP flood"),
        (300, 6, lambda n: tcp((80, 1024 + n), SYN | ACK), "Reflected SYN-ACK flood"),
        (50, 17, lambda n: udp((123, 40000), bytes(440)), "Reflected UDP flood"),
        (1, 17, lambda n: udp((40000, 1 + n * 7), bytes(1000)), "UDP flood"),
        (1, 1, lambda n: b"\x08" + bytes(63), "ICMP flood"),
    ],
)
def test_floods(sources, proto, packet, title):
    wire, hosts = Wire(), strangers(sources)
    for number in range(4000):
        wire.send(number / 1000, hosts[number % sources], SERVER, proto, packet(number))
        if proto == 6 and sources == 1:
            wire.send(number / 1000, SERVER, hosts[0], 6, tcp((80, 1024 + number), RST | ACK))
    flood = only(incidents(wire), "flood")
    assert (flood.title, flood.evidence["packets"]) == (f"{title} against {SERVER}", 4000)


def test_an_http_flood():
    wire = Wire()
    for number in range(1500):
        wire.connect(number / 300, CLIENT, SERVER, 80).ask(http_request("h"), http_response()).close()
    assert only(incidents(wire), "flood").techniques == ["T1499"]


def test_a_scan_hidden_in_a_flood_is_still_found():
    wire = Wire()
    for number, host in enumerate(strangers(20000)):
        wire.send(number / 4000, host, SERVER, 6, tcp((1024 + number, 80), SYN))
    port_scan(wire, 1, CLIENT, SERVER, 100)
    assert sorted(incident.kind for incident in incidents(wire)) == ["flood", "port_scan"]


def test_the_internets_probing_folds_into_one_low_incident_but_a_big_scan_stands_out():
    wire, hosts = Wire(), strangers(30)
    for number, host in enumerate(hosts):
        port_scan(wire, number * 600, host, SERVER, 30 if number else 3000)
    big, background = incidents(wire)
    assert (big.severity, big.actors, big.techniques) == ("medium", hosts[:1], ["T1595"])
    assert (background.severity, background.actor_count) == ("low", 29)


def test_ordinary_traffic_is_not_probing():
    wire = office(0, 300)
    for number, host in enumerate(strangers(150)):
        wire.send(number, CLIENT, host, 6, tcp((wire.port(), 443), SYN))  # browsing while the line is down
        wire.exchange(number, "10.0.0.6", host, 20000 + number, b"d1:ad2:id" + bytes(40), None)
        wire.exchange(number / 9, "10.0.0.7", "192.0.2.1", 33434 + number, bytes(32), None)  # traceroute
        wire.connect(number / 3, "10.0.0.8", SERVER, 2000 + number).say(1, bytes(900)).close()  # passive FTP
        wire.ping(number // 30 * 60, "10.0.0.2", f"10.0.0.{100 + number % 30}", bytes(56), bytes(56))  # a monitor
        wire.exchange(number / 50, "10.0.0.3", "10.0.0.1", 53, dns_query(f"www.site{number}.example"), None)
    for number in range(5000):
        wire.send(number / 1000, "10.0.0.4", SERVER, 17, udp((5004, 5004), bytes(1200)))  # one-way video
    assert incidents(wire) == []


ATTACKER, GATEWAY = bytes.fromhex("0a1b2c3d4e5f"), "10.0.0.1"


@pytest.mark.parametrize("manner", ["both ways", "one way", "announced", "in requests"])
def test_arp_spoofing_names_the_attacker_and_not_the_owner(manner):
    wire = Wire()
    for time in range(0, 60, 2):
        if time % 20 == 0 and manner != "both ways":
            arp(wire, time + 1, mac_of(GATEWAY), GATEWAY, SERVER, reply=False)
        arp(wire, time, ATTACKER, GATEWAY, GATEWAY if manner == "announced" else CLIENT, reply=manner != "in requests")
        if manner == "both ways":
            arp(wire, time, ATTACKER, CLIENT, GATEWAY, reply=True)
    arp(wire, 0, ATTACKER, "10.0.0.66", CLIENT, reply=False)
    spoof = only(incidents(wire), "arp_spoof")
    assert spoof.actors == ["0a:1b:2c:3d:4e:5f"]
    assert GATEWAY in spoof.targets


def test_failover_and_proxy_arp_are_not_spoofing():
    wire = Wire()
    for number in range(10):
        arp(wire, number * 10, mac_of(GATEWAY), GATEWAY, CLIENT, reply=False)
        arp(wire, 100 + number % 5, mac_of(SERVER), GATEWAY, GATEWAY, reply=True)
        arp(wire, number, mac_of(CLIENT), CLIENT, f"10.0.1.{number % 2}", reply=False)
        arp(wire, number + 0.1, ATTACKER, f"10.0.1.{number % 2}", CLIENT, reply=True)
    assert incidents(wire) == []


def test_decoys_are_one_incident_but_not_background():
    wire = Wire()
    for host in strangers(6):
        port_scan(wire, 0, host, SERVER, 200)
    scan = only(incidents(wire), "port_scan")
    assert (scan.severity, scan.actor_count) == ("medium", 6)
