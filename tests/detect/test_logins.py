import pytest

from epitope.capture.packets import ACK
from epitope.synthetic.payloads import http_request, http_response, tls_hello, tls_record
from epitope.synthetic.wire import Wire
from tests.protocols.dialogues import LOGINS, ftp, play, ssh
from tests.support import CLIENT, FAMILIES, SERVER, incidents, only


def attempts(dialogues, gap=2, hosts=(CLIENT, SERVER), port=2222):
    wire = Wire()
    for number, dialogue in enumerate(dialogues):
        play(wire.connect(number * gap, *hosts, port), dialogue).close()
    return wire


@pytest.mark.parametrize("login", LOGINS)
@pytest.mark.parametrize(("succeeds", "gap", "hosts"), [(False, 0.1, FAMILIES[0]), (True, 400, FAMILIES[1])])
def test_guessing_says_whether_it_succeeded(login, succeeds, gap, hosts):
    wire = attempts([login("root", f"guess{n}", succeeds and n == 14) for n in range(15)], gap, hosts)
    attack = only(incidents(wire), "password_guessing")
    assert (attack.actors, attack.evidence["attempts"]) == ([hosts[0]], 15)
    assert (attack.severity, "as root" in attack.explanation) == ("high" if succeeds else "medium", succeeds)
    assert "guess1" not in repr(attack.to_json())


@pytest.mark.parametrize("succeeds", [False, True])
def test_ssh_on_any_port(succeeds):
    attack = only(incidents(attempts([ssh(3, False)] * 5 + [ssh(1, succeeds)])), "password_guessing")
    assert attack.evidence["succeeded"] == ("yes" if succeeds else "no")


def test_spraying():
    attack = only(incidents(attempts([ftp(f"user{n}", "Winter", False) for n in range(20)])), "password_guessing")
    assert "T1110.003" in attack.techniques


@pytest.mark.parametrize("port", [445, 3389])
def test_guessing_by_shape(port):
    refused = [(0, bytes(200)), (1, bytes(300)), (0, bytes(500)), (1, bytes(80))]
    attack = only(incidents(attempts([refused] * 40 + [refused * 40], 0.5, port=port)), "password_guessing")
    assert attack.evidence == {"attempts": 40, "succeeded": "yes"}


@pytest.mark.parametrize(
    "dialogues",
    [
        [ftp("job", "stale", False)] * 40,
        [ssh(1, True)] * 40,
        [LOGINS[4](f"user{n}", f"own{n}", n % 9 > 0) for n in range(40)],
    ],
    ids=["a stale password", "automation", "many people behind one address"],
)
def test_ordinary_logins_are_not_guessing(dialogues):
    assert incidents(attempts(dialogues, 0.5)) == []


@pytest.mark.parametrize("manner", ["headers", "body", "read", "tls"])
def test_slow_http(manner):
    wire = Wire()
    for number in range(60):
        connection = wire.connect(number / 100, CLIENT, SERVER, 8081)
        opening = {
            "headers": b"GET / HTTP/1.1\r\n",
            "body": http_request("h", "/", bytes(9000))[:80],
            "read": http_request("h"),
        }
        connection.say(0, opening.get(manner, tls_hello("h")))
        for _ in range(4):
            drip = {"read": b"", "tls": tls_record(bytes(30))}.get(manner, b"X-a: 1\r\n")
            connection.wait(12).segment(0, ACK, drip, window=0 if manner == "read" else 500)
    attack = only(incidents(wire), "slow_http")
    assert (attack.actors, attack.evidence["connections"]) == ([CLIENT], 60)


def test_idle_keep_alive_connections_are_not_slow_http():
    wire = Wire()
    for number in range(100):
        wire.connect(number / 100, CLIENT, SERVER, 80).ask(http_request("h"), http_response()).wait(30).segment(
            0, ACK
        ).wait(30).close()
    assert incidents(wire) == []
