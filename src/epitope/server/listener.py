"""The socket that the console listens on, and the rule that only loopback may go without TLS."""

import ipaddress
import socket
import ssl
from collections.abc import Collection
from pathlib import Path

import uvicorn
from cryptography import x509

from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.fleet.identity import Identity
from epitope.fleet.sensor import is_enrolled
from epitope.server.app import create_app

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
SHUTDOWN_SECONDS = 10


def _certified_names(certificate: Path, key: Path) -> list[str]:
    with naming_errors(key):
        key.open("rb").close()
    with naming_errors(certificate):
        content = certificate.read_bytes()
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        names = x509.load_pem_x509_certificate(content).extensions.get_extension_for_class(x509.SubjectAlternativeName)
    except x509.ExtensionNotFound:
        return []
    except (ssl.SSLError, ValueError):
        raise EpitopeError(f"{certificate} and {key}: not a certificate and its unencrypted key, in PEM") from None
    return [str(each.value) for each in names.value if isinstance(each, x509.DNSName | x509.IPAddress)]


class Listener:
    """It is bound once made, so that `url` has the real port."""

    def __init__(
        self,
        state: State,
        address: str,
        port: int,
        certificate: Path | None,
        key: Path | None,
        names: Collection[str],
        largest_upload: int,
        is_hub: bool = False,
    ) -> None:
        try:
            host = ipaddress.ip_address("127.0.0.1" if address == "localhost" else address)
        except ValueError:
            raise EpitopeError(f"--host {address}: not an IP address") from None
        if bool(certificate) != bool(key):
            raise EpitopeError("--tls-cert and --tls-key are needed together")
        own = [*([] if host.is_unspecified else [str(host)]), *LOOPBACK_NAMES]
        if is_hub and is_enrolled(state):
            raise EpitopeError(f"{state.folder}: it is a sensor of a hub, so it cannot be one")
        if is_hub and (made := Identity(state.folder).establish([*names, *own], needs_certificate=not certificate)):
            certificate = key = made
        if not host.is_loopback and not certificate:
            raise EpitopeError(f"--host {address}: any address but loopback needs --tls-cert and --tls-key")
        certified = _certified_names(certificate, key) if certificate and key else []
        known = [*names, *certified, *own]
        app = create_app(state, known, largest_upload, is_hub)
        with naming_errors(f"{host} port {port}"):
            family = socket.AF_INET6 if host.version == 6 else socket.AF_INET
            self._socket = socket.create_server((str(host), port), family=family)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or small answers wait for an ACK
        shown = next(name for name in known if "*" not in name)
        shown = f"[{shown}]" if ":" in shown else shown
        self.url = f"{'https' if certificate else 'http'}://{shown}:{self._socket.getsockname()[1]}"
        token = app.state.door.setup_token
        self.setup_url = f"{self.url}/login#{token}" if token else None  # a fragment reaches no log
        config = uvicorn.Config(
            app,
            ssl_certfile=certificate,
            ssl_keyfile=key,
            ssl_ciphers="ECDHE+AESGCM:ECDHE+CHACHA20",
            log_level="warning",
            ws="none",
            lifespan="off",
            proxy_headers=False,  # or a client could choose the address that its logins are counted under
            server_header=False,
            timeout_graceful_shutdown=SHUTDOWN_SECONDS,
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True
