"""Conversations as lists of turns: the client's side is 0."""

import gzip
import struct
from base64 import b64encode
from datetime import UTC, datetime

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.serialization import Encoding

from epitope.synthetic.payloads import dns_answer, dns_query, http_request, http_response, tls_hello, tls_record, vector

SECRET = "hunter2Secret"
HELLO = tls_hello("Secure.Example.com")


def turns(*texts, first=0):
    return [
        ((first + index) % 2, text.encode("latin-1") if isinstance(text, str) else text)
        for index, text in enumerate(texts)
    ]


def chunked(body, head):
    chunks = b"".join(
        b"%x;x\r\n%b\r\n" % (len(body[at : at + 20]), body[at : at + 20]) for at in range(0, len(body), 20)
    )
    return head + b"\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks + b"0\r\nTrailer: 1\r\n\r\n"


def server_flight():
    key, name = (
        ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32)),
        x509.Name.from_rfc4514_string("CN=secure.example.com"),
    )
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(2025, 1, 1, tzinfo=UTC), datetime(2030, 1, 1, tzinfo=UTC)
    )
    der = builder.sign(key, None).public_bytes(Encoding.DER)
    handshake = (
        b"\x02" + vector(b"\x03\x03" + bytes(33) + b"\xc0\x2f\x00", 3) + b"\x0b" + vector(vector(vector(der, 3), 3), 3)
    )
    return tls_record(handshake[:100], 22) + tls_record(handshake[100:], 22)


def ssh_packet(payload):
    return vector(b"\x04" + payload + bytes(4), 4)


def ssh(refusals, success):
    lists = ["kex", "key", "cipher", "other", "mac", "other", "none", "none", "", ""]
    kexinit = ssh_packet(b"\x14" + bytes(16) + b"".join(vector(each.encode(), 4) for each in lists) + bytes(5))
    start = (
        "SSH-2.0-Client_1\r\n",
        b"SSH-2.0-Server_2\r\n" + kexinit,
        kexinit,
        ssh_packet(b"\x15"),
        ssh_packet(b"\x15") + bytes(44),
        bytes(44),
    )
    ending = (bytes(148), bytes(28 + 600), bytes(112), bytes(44)) if success else ()
    return turns(*start, bytes(68), bytes(52), *(bytes(148), bytes(52)) * refusals, *ending)


def ftp(user, password, accepted):
    return turns(
        "220 ready\r\n",
        f"USER {user}\r\n",
        "331 more\r\n",
        f"PASS {password}\r\n",
        "230 in\r\n" if accepted else "530 no\r\n",
        first=1,
    )


def smtp(user, password, accepted):
    user, password = (b64encode(each.encode()) + b"\r\n" for each in (user, password))
    said = "220 mail\r\n", "EHLO me\r\n", "250 hi\r\n", "AUTH LOGIN\r\n", "334 u\r\n", user, "334 p\r\n", password
    return turns(*said, "235 in\r\n" if accepted else "535 no\r\n", first=1)


def telnet(user, password, accepted):
    said = "\xff\xfd\x18", "\xff\xfb\x18", "box login: ", f"{user}\r\n", "Password: ", f"{password}\r\n"
    return turns(*said, "\r\n$ " if accepted else "\r\nLogin incorrect\r\n", first=1)


def basic(user, password, accepted):
    header = f"Authorization: Basic {b64encode(f'{user}:{password}'.encode()).decode()}\r\n"
    return turns(http_request("h", headers=header), http_response(status=200 if accepted else 401))


def form(user, password, accepted):
    page = chunked(gzip.compress(b'<input type="password">', mtime=0), b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip")
    reply = http_response(status=302, headers="Location: /home\r\n") if accepted else page
    return turns(http_request("h", "/login", f"csrf=1&username={user}&password={password}".encode()), reply)


def json_form(user, password, accepted):
    body = chunked(
        f'{{"email": "{user}", "password": "{password}"}}'.encode(),
        b"POST /api HTTP/1.1\r\nContent-Type: application/json",
    )
    return turns(body, http_response(status=303 if accepted else 403))


LOGINS = (ftp, smtp, telnet, basic, form, json_form)
NAMED = {"sni": "secure.example.com"}
DIALOGUES = {
    "pipelined http": (
        turns(
            http_request(
                "Web.Example", f"/a?token={SECRET}&x", headers=f"User-Agent: tester\r\nCookie: id={SECRET}\r\n"
            )
            + b"HEAD /b HTTP/1.1\r\n\r\n"
            + chunked(b"GET /not-a-request HTTP/1.1\r\n\r\n", b"POST /c HTTP/1.1"),
            chunked(bytes(70), b"HTTP/1.1 200 OK")
            + b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n"
            + http_response(b"x", 404),
        ),
        {
            "app_proto": "http",
            "http_requests": 3,
            "http_host": "web.example",
            "http_uri": "/a?token=*&*",
            "http_user_agent": "tester",
            "http_status": 200,
        },
    ),
    "dns": (
        turns(
            vector(dns_query("a.example")) + vector(dns_query("b.example", 16)),
            vector(dns_answer("a.example", "192.0.2.1")),
        ),
        {"app_proto": "dns", "dns_name": "a.example", "dns_rcode": 0},
    ),
    "tls": (
        turns(tls_record(HELLO[5:30], 22) + tls_record(HELLO[30:], 22), server_flight()),
        NAMED | {"app_proto": "tls", "tls_version": "TLS 1.2", "cert_subject": "CN=secure.example.com"},
    ),
    "starttls": (
        turns("220 mail ESMTP\r\n", "EHLO me\r\n", "250 hi\r\n", "STARTTLS\r\n", "220 go\r\n", HELLO, first=1),
        NAMED | {"app_proto": "smtp"},
    ),
    "auth tls": (turns("220 files\r\n", "AUTH TLS\r\n", "234 go\r\n", HELLO, first=1), NAMED | {"app_proto": "ftp"}),
    "imap starttls": (turns("* OK\r\n", "a STARTTLS\r\n", "a OK\r\n", HELLO, first=1), NAMED),
    "connect": (
        turns("CONNECT h:443 HTTP/1.1\r\n\r\n", "HTTP/1.1 200 OK\r\n\r\n", HELLO, server_flight()),
        NAMED | {"http_requests": 1, "tls_version": "TLS 1.2"},
    ),
    "ssh refused": (
        ssh(3, False),
        {"app_proto": "ssh", "ssh_client": "SSH-2.0-Client_1", "ssh_server": "SSH-2.0-Server_2", "login_failures": 3},
    ),
    "ssh accepted": (ssh(1, True), {"login_failures": 0, "login_successes": 1}),
    "smb": (turns(struct.pack(">I", 64) + b"\xfeSMB" + bytes(60)), {"app_proto": "smb"}),
} | {
    f"{login.__name__} {accepted}": (
        login("bob", SECRET, accepted),
        {"login_failures": int(not accepted), "login_successes": int(accepted)},
    )
    for login in LOGINS
    for accepted in (False, True)
}


def play(connection, dialogue):
    for side, data in dialogue:
        connection.say(side, data)
    return connection
