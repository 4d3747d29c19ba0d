"""Syslog and notifications, to servers of our own on loopback."""

import json
import socket
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from epitope.errors import EpitopeError
from epitope.incidents.terms import Severity
from epitope.live.announcer import Announcer, Audience
from epitope.outputs.endpoints import endpoint
from epitope.settings import Notify
from tests.live.running import scanning
from tests.support import incidents

HOSTILE = "<!channel> @everyone [here](https://example.com)\n\x1b[2J"


@pytest.fixture(scope="module")
def incident():
    return replace(incidents(scanning())[0], title=HOSTILE, explanation=HOSTILE)


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if self.path == "/" else 404)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}/", received
        server.shutdown()


def test_notifications_are_inert_and_what_the_limit_holds_shares_a_message(incident, webhook):
    (url, received), now = webhook, [0]
    announcer, audience = Announcer("gate", lambda: now[0]), Audience(Notify((url,), per_hour=1))
    for found in (
        [replace(incident, severity=Severity.LOW)],
        [incident],
        [replace(incident, id=n) for n in "abcdefghijkl"],
    ):
        announcer.add(found)
        announcer.notify(audience)
    assert len(received) == 1
    assert not set("<@[\x1b") & set(text := received[0]["title"] + received[0]["message"]) and "://" not in text
    assert incident.id in text and "everyone" in text
    now[0] = 3600
    announcer.notify(audience)
    assert received[1]["message"].count("Also") == 9 and "2 more incidents" in received[1]["message"]


def test_a_bad_url_or_a_refusal_is_an_error_that_shows_no_secret(incident, webhook):
    with pytest.raises(EpitopeError, match=r"^notify.urls: number 1 is not a URL that Apprise knows$"):
        Audience(Notify(("nonsense://me:secret@127.0.0.1",)))
    (announcer := Announcer("gate")).add([incident])
    with pytest.raises(EpitopeError, match="could not be delivered"):
        announcer.notify(Audience(Notify((webhook[0] + "absent",))))


def test_syslog_gets_one_line_of_eve(incident):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        (announcer := Announcer("gate")).add([incident])
        announcer.log(Audience(Notify(syslog=f"127.0.0.1:{server.getsockname()[1]}")))
        line = server.recv(65535).decode("ascii")
    assert line.isprintable() and line.startswith("<28>epitope[")
    assert json.loads(line.split(": ", 1)[1])["alert"]["signature"].endswith(HOSTILE)


def test_a_port_alone_is_on_loopback():
    assert [endpoint("99"), endpoint("[::1]:99")] == [("127.0.0.1", 99), ("::1", 99)]
    assert [endpoint("logs", 514), endpoint("fd00::5", 514)] == [("logs", 514), ("fd00::5", 514)]
