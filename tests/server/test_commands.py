import signal
import subprocess
import sys

import httpx
import pytest
import typer
from typer.testing import CliRunner

from epitope.api.accounts import Accounts
from epitope.cli import accounts, blocklist, incidents, signatures
from epitope.cli import state as state_commands
from epitope.errors import EpitopeError
from tests.server.support import PASSWORD

app = typer.Typer()
for command in (incidents.confirm, incidents.reopen, incidents.audit, blocklist.blocklist):
    app.command()(command)
for name, group in (("accounts", accounts), ("signatures", signatures), ("state", state_commands)):
    app.add_typer(group.app, name=name)
SERVE = "import typer, epitope.cli.serve as s; typer.run(s.serve)"


@pytest.fixture
def run(state):
    def run(*args, stdin=None):
        done = CliRunner().invoke(app, [*map(str, args), "--state", str(state.folder)], stdin, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def test_a_verdict_is_previewed_given_blocked_and_withdrawn(anomaly, state, run):
    assert "nothing was stored" in run("confirm", anomaly.id, "--preview")
    assert run("blocklist") == ""
    run("confirm", anomaly.id, "--reason", "seen\x1b[2J")
    assert run("blocklist") == f"{anomaly.actors[0]}\n"
    assert f"{{ {anomaly.actors[0]} }}" in run("blocklist", "--format", "nftables")
    [signature] = state.signatures()
    assert f"{signature.id} is now retired" in run("reopen", anomaly.id)
    assert "active" in run("signatures", "approve", signature.id)
    assert "retired again" in run("signatures", "rollback", signature.id)
    assert "open to confirmed  seen\\x1b[2J" in run("audit", anomaly.id)


def test_accounts_are_managed_and_backed_up(state, run, tmp_path):
    run("accounts", "add", "vic", stdin=PASSWORD + "\n")
    assert Accounts(state).has_password("vic", PASSWORD)
    assert Accounts(state).holder(run("accounts", "token", "vic").strip()).role == "viewer"
    for name, cause in (("vic", "already"), ("epitope", "automatic"), ("<b>", "letters")):
        with pytest.raises(EpitopeError, match=cause):
            run("accounts", "add", name, stdin=PASSWORD)
    run("state", "backup", tmp_path / "backup")
    run("accounts", "remove", "vic")
    assert run("accounts", "list") == "No accounts.\n"
    with pytest.raises(EpitopeError, match="--replace"):
        run("state", "restore", tmp_path / "backup")
    run("state", "restore", tmp_path / "backup", "--replace")
    assert run("accounts", "list").split() == ["viewer", "vic"]


def test_serve_prints_its_link_and_stops_when_asked():
    with subprocess.Popen([sys.executable, "-c", SERVE, "--port", "0"], stdout=subprocess.PIPE, text=True) as server:
        try:
            link = [server.stdout.readline() for _ in range(2)][1].split()[-1]
            assert link.startswith("http://127.0.0.1:")
            assert "Create the first account" in httpx.get(link, trust_env=False, timeout=60).text
            server.send_signal(signal.SIGTERM)
            assert server.wait(60) in (0, -signal.SIGTERM)
        finally:
            server.kill()


def test_help_and_scan_load_none_of_the_servers_libraries():
    modules = "cli.app", "cli.serve", "cli.accounts", "cli.blocklist", "cli.state", "api.state", "api.scan"
    code = f"import sys, {', '.join(f'epitope.{each}' for each in modules)}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert {"fastapi", "starlette", "uvicorn"} & set(loaded) == set()
