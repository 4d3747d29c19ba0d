"""Incidents as syslog datagrams. The message is the incident's EVE alert, whose JSON escapes all foreign text."""

import json
import os
import socket
from typing import Any

from epitope.files import naming_errors
from epitope.incidents.model import Incident
from epitope.incidents.terms import Severity
from epitope.outputs.endpoints import endpoint
from epitope.outputs.eve import eve_alert

PORT = 514
DAEMON = 3 << 3
LEVELS = {Severity.CRITICAL: 2, Severity.HIGH: 3, Severity.MEDIUM: 4, Severity.LOW: 5}
PATIENCE_SECONDS = 1


class Syslog:
    def __init__(self, address: str) -> None:
        """`address` is a socket's path, or a host with an optional UDP port."""
        self._address = address
        self._endpoint = None if address.startswith("/") else endpoint(address, PORT)

    def send(self, incident: Incident) -> None:
        message = f"<{DAEMON | LEVELS[incident.severity]}>epitope[{os.getpid()}]: {json.dumps(eve_alert(incident))}"
        with naming_errors(f"syslog at {self._address}"):
            place: Any = self._address
            family = socket.AF_UNIX
            if self._endpoint:
                family, _, _, _, place = socket.getaddrinfo(*self._endpoint, type=socket.SOCK_DGRAM)[0]
            with socket.socket(family, socket.SOCK_DGRAM) as channel:
                channel.settimeout(PATIENCE_SECONDS)
                channel.sendto(message.encode(), place)
