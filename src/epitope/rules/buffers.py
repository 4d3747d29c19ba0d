"""Every buffer that a rule can name: whose it is, which way it travels, and when it is complete."""

from typing import NamedTuple

from epitope.rules.model import BOTH_SIDES, TO_CLIENT, TO_SERVER

REQUEST, RESPONSE = frozenset((TO_SERVER,)), frozenset((TO_CLIENT,))
EARLY, LATE = 0, 1  # a head, hello or banner; a body, certificate or key exchange
FILE_APPS = ("http", "smtp")


class Buffer(NamedTuple):
    app: str | None  # None where several protocols have it
    sides: frozenset[int] = BOTH_SIDES
    phase: int = EARLY
    repeats: bool = False  # a message may have several


def _of(prefix: str, names: str, buffer: Buffer) -> dict[str, Buffer]:
    return {f"{prefix}.{name}": buffer for name in names.split()}


HEADER_BUFFERS = {"ipv4.hdr": None, "ipv6.hdr": None, "tcp.hdr": 6, "udp.hdr": 17, "icmpv4.hdr": 1, "icmpv6.hdr": 58}
BUFFERS = {
    **_of("http", "uri uri.raw method request_line host host.raw user_agent", Buffer("http", REQUEST)),
    **_of("http", "accept accept_enc accept_lang referer", Buffer("http", REQUEST)),
    **_of("http", "response_line stat_code stat_msg server location", Buffer("http", RESPONSE)),
    **_of("http", "header header.raw header_names cookie start protocol", Buffer("http")),
    **_of("http", "connection content_len content_type", Buffer("http")),
    "http.request_header": Buffer("http", REQUEST, repeats=True),
    "http.response_header": Buffer("http", RESPONSE, repeats=True),
    "http.request_body": Buffer("http", REQUEST, LATE),
    "http.response_body": Buffer("http", RESPONSE, LATE),
    **_of("file", "data name", Buffer(None, phase=LATE, repeats=True)),
    "dns.query": Buffer("dns", REQUEST, repeats=True),
    "dns.opcode": Buffer("dns"),
    "tls.sni": Buffer("tls", REQUEST),
    **_of("tls", "version random random_time random_bytes", Buffer("tls")),
    **_of("ja3", "hash string", Buffer("tls", REQUEST)),
    **_of("ja3s", "hash string", Buffer("tls", RESPONSE)),
    "ja4.hash": Buffer("tls", REQUEST),
    **_of("tls", "cert_subject cert_issuer cert_serial cert_fingerprint cert_chain_len", Buffer("tls", phase=LATE)),
    **_of("tls", "cert_not_before cert_not_after cert_is_valid", Buffer("tls", phase=LATE)),
    "tls.certs": Buffer("tls", phase=LATE, repeats=True),
    **_of("ssh", "proto software", Buffer("ssh")),
    **_of("ssh", "hassh hassh.string", Buffer("ssh", REQUEST, LATE)),
    **_of("ssh", "hassh.server hassh.server.string", Buffer("ssh", RESPONSE, LATE)),
}
