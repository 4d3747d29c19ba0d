import ssl
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import epitope
from epitope.api.accounts import Accounts
from epitope.server import login, pages
from epitope.server.listener import Listener
from epitope.store.accounts import Role
from epitope.store.database import FILE_NAME
from tests.server.support import PASSWORD, log_in, routes

WRITING = ("POST", "DELETE")


def test_nothing_is_served_without_a_login(analyst):
    every, cookies = routes(analyst, "GET", *WRITING), dict(analyst.cookies)
    analyst.post("/api/logout")
    analyst.cookies = cookies
    assert {analyst.request(*route).status_code for route in every} == {401}
    assert {analyst.get(route.path).headers["location"] for route in pages.router.routes} == {"/login"}


def test_a_viewer_can_change_nothing(state, stranger):
    Accounts(state).add("vic", Role.VIEWER, PASSWORD)
    viewer = log_in(stranger, "vic")
    assert {viewer.request(*route).status_code for route in routes(viewer, *WRITING)} == {403}


def test_a_change_needs_the_csrf_token_and_our_origin(analyst):
    for route in routes(analyst, *WRITING):
        assert "X-CSRF-Token" in analyst.request(*route, headers={"X-CSRF-Token": "wrong"}).json()["error"]
    for origin in ("https://evil.example", "null", "http://127.0.0.1:1"):
        answer = analyst.post("/api/login", json={"name": "ana", "password": PASSWORD}, headers={"Origin": origin})
        assert "another site" in answer.json()["error"]


@pytest.mark.parametrize("host", ["evil.example", "127.0.0.1.evil.example", "evil.example@localhost", "[", ""])
def test_other_host_names_are_refused(stranger, host):
    assert stranger.get("/login", headers={"Host": host}).status_code == 400
    assert stranger.get("/login", headers={"Host": "[::1]:80"}).status_code == 200


def test_every_answer_has_the_strict_policy(stranger):
    for path in ("/login", "/nowhere", "/api/changes", "/static/console.js", "/static/..%2Fapp.py"):
        policy = stranger.get(path).headers["Content-Security-Policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


def test_the_first_run_token_makes_one_account_and_no_secret_is_stored(serve, state):
    listener = serve()
    first = {"name": "ana", "password": PASSWORD, "token": listener.setup_url.partition("#")[2]}
    with httpx.Client(base_url=listener.url, trust_env=False) as client:
        assert client.post("/api/setup", json=first | {"token": "guessé"}).status_code == 403
        assert "12 to" in client.post("/api/setup", json=first | {"password": "short"}).json()["error"]
        cookie = client.post("/api/setup", json=first).headers["set-cookie"]
        assert client.post("/api/setup", json=first | {"name": "bob"}).status_code == 403
        stored = (state.folder / FILE_NAME).read_bytes()
        assert [secret for secret in (PASSWORD, *client.cookies.values()) if secret.encode() in stored] == []
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie) == (True, True)
    assert serve().setup_url is None


def test_failed_logins_are_limited_and_a_good_one_buys_no_more(analyst):
    def status(password):
        return analyst.post("/api/login", json={"name": "ana", "password": password}).status_code

    assert {status("wrong") for _ in range(login.FAILURES_PER_ADDRESS - 1)} == {403}
    assert [status(PASSWORD), status("wrong"), status("wrong"), status(PASSWORD)] == [200, 403, 429, 429]


def test_tokens_end_with_their_time_their_password_or_their_account(state, stranger):
    accounts = Accounts(state)
    accounts.add("bot", Role.ANALYST, PASSWORD)

    def status(token):
        return stranger.post("/api/incidents/x/confirm", headers={"Authorization": f"Bearer {token}"}).status_code

    assert status(accounts.new_token("bot", timedelta(0), "test")) == 401
    for end in (lambda: accounts.set_password("bot", PASSWORD * 2), lambda: accounts.remove("bot")):
        token = accounts.new_token("bot", timedelta(days=1), "test")
        assert status(token) == 404
        end()
        assert status(token) == 401


def test_large_bodies_are_refused_with_or_without_a_length(serve, state):
    Accounts(state).add("ana", Role.ANALYST, PASSWORD)
    with httpx.Client(base_url=serve(largest_upload=1000).url, trust_env=False) as client:
        log_in(client, "ana")
        for path, size in (("/api/scans", 1001), ("/api/login", 64_001)):
            for content in (bytes(size), iter([bytes(size)])):
                assert client.post(path, content=content).status_code == 413
    assert list((state.folder / "uploads").iterdir()) == []


@pytest.mark.parametrize(
    ("address", "files", "cause"),
    [
        ("0.0.0.0", (None, None), "needs --tls-cert"),
        ("console.example", (None, None), "not an IP address"),
        ("127.0.0.1", ("junk", None), "needed together"),
        ("127.0.0.1", ("junk", "junk"), "not a certificate"),
        ("127.0.0.1", ("junk", "missing"), "missing: No such file"),
    ],
)
def test_an_unsafe_or_broken_listener_is_refused(state, tmp_path, address, files, cause):
    (tmp_path / "junk").write_text("junk")
    with pytest.raises(epitope.EpitopeError, match=cause):
        Listener(state, address, 0, *(name and tmp_path / name for name in files), (), 1)


def test_tls_serves_the_certificates_names_with_a_secure_cookie(serve, state, tmp_path):
    key, name, now = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=t"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.DNSName("console.example")])
    pem, both = serialization.Encoding.PEM, tmp_path / "both.pem"
    both.write_bytes(
        builder.add_extension(names, False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    Accounts(state).add("ana", Role.ANALYST, PASSWORD)
    trust = ssl.create_default_context(cafile=both)
    with httpx.Client(base_url=serve(both, both).url, verify=trust, trust_env=False) as client:
        given = {"name": "ana", "password": PASSWORD}
        assert (
            "Secure" in client.post("/api/login", json=given, headers={"Host": "console.example"}).headers["set-cookie"]
        )
