"""Addresses to listen on or send to, as people write them."""

from epitope.errors import EpitopeError

LOOPBACK = "127.0.0.1"


def endpoint(text: str, default_port: int | None = None) -> tuple[str, int]:
    """From HOST:PORT or [IPV6]:PORT. A port alone is on loopback, and a host alone has the default port."""
    host, _, port = text.rpartition(":")
    if default_port and (not port.isdigit() or (":" in host and not host.endswith("]"))):
        host, port = text, str(default_port)
    if not (port.isascii() and port.isdigit() and int(port) < 65536):
        raise EpitopeError(f"{text}: not PORT or ADDRESS:PORT")
    return host.strip("[]") or LOOPBACK, int(port)
