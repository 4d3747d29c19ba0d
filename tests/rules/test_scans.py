import gzip
import io
import json
import subprocess
import sys
import tarfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest
from typer.testing import CliRunner

import epitope
from epitope.api.rules import load_rules, update_rules
from epitope.cli.rules import app
from epitope.kernels import caches
from epitope.rules import cache
from epitope.synthetic.payloads import http_request, http_response
from epitope.synthetic.wire import Wire
from tests.rules.running import rule
from tests.support import CLIENT, SERVER, has, incidents

OUTWARD = "http $HOME_NET any -> $EXTERNAL_NET any"
RULES = "\n".join(
    [
        rule(
            'msg:"Gate"; http.uri; content:"/gate"; classtype:trojan-activity; metadata:tag x, tag y; rev:2;', OUTWARD
        ),
        rule('msg:"ET POLICY Tool"; http.method; content:"GET"; classtype:policy-violation;', OUTWARD, 2),
        rule('msg:"Reply"; file.data; content:"orders"; priority:2; target:dest_ip;', sid=3),
        rule("lua:x;", sid=4),
    ]
)


def calls(server="203.0.113.7"):
    wire = Wire()
    for second in range(3):
        wire.connect(second, CLIENT, server, 80).ask(http_request("c2.test", "/gate"), http_response(b"orders")).close()
    return wire


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "own.rules").write_text(RULES)
    return tmp_path / "own.rules"


def archive(**files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo("rules/" + name.replace("_", "."))
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    return content.getvalue()


def test_matches_are_eve_alerts_and_a_few_incidents(rules, tmp_path):
    found = incidents(calls(), rules=rules, out=tmp_path)
    assert [(each.severity, each.title, each.actors, each.flows) for each in found] == [
        ("high", "Gate", [CLIENT], 3),
        ("medium", "Reply", ["203.0.113.7"], 3),
        ("low", "ET POLICY Tool", [CLIENT], 3),
    ]
    events = list(map(json.loads, (tmp_path / "eve.json").read_text().splitlines()))
    assert [each["alert"]["signature_id"] for each in events] == [1, 2, 3] * 3
    has(events[0], src_ip=CLIENT, dest_port=80, app_proto="http", direction="to_server", http={"hostname": "c2.test"})
    has(events[0]["alert"], gid=1, rev=2, signature="Gate", severity=1, metadata={"tag": ["x", "y"]})
    has(events[2], dest_ip=CLIENT, src_port=80, direction="to_client", flow_id=events[0]["flow_id"])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["rules"] == {"loaded": 3, "refused": 1}
    assert "line 4 (sid 4): the keyword lua" in summary["warnings"][0]


def test_home_net_any_makes_everything_external_too(rules):
    titles = [each.title for each in incidents(calls(SERVER), rules=rules, settings=epitope.Settings(("any",)))]
    assert "Gate" in titles
    assert [each.title for each in incidents(calls(SERVER), rules=rules)] == ["Reply"]


@pytest.mark.parametrize(
    "content",
    [
        RULES.replace("\n", "\r\n").encode("utf-8-sig"),
        RULES.encode("utf-16"),
        RULES.replace("; ", "; \\\n   ").encode(),
        gzip.compress(RULES.encode()),
        archive(a_rules=RULES, LICENSE="not rules"),
    ],
)
def test_rules_load_however_they_were_saved(content, tmp_path):
    (tmp_path / "saved").write_bytes(content)
    loaded = load_rules([tmp_path / "saved"])
    assert ([loaded.rule(place).sid for place in range(len(loaded))], len(loaded.index.refusals)) == ([1, 2, 3], 1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.rules", b"\0\1\2", "not a text file"),
        ("a.rules", b"# nothing", "no enabled rules"),
        ("a.rules", b"hello", "line 1: not of the form"),
        ("a.rules", gzip.compress(RULES.encode())[:-20], "cannot be decompressed"),
        ("threshold.config", b"\nrate_filter gen_id 1", "line 2: rate_filter is not supported"),
    ],
)
def test_bad_files_are_named(name, content, cause, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(epitope.EpitopeError, match=f"{name}.*{cause}"):
        incidents(calls(), rules=tmp_path / name)


def test_the_cache_gives_the_same_incidents_and_survives_damage(rules, tmp_path, monkeypatch):
    monkeypatch.setattr(caches, "WORTH_KEEPING", 0)
    monkeypatch.setattr(caches, "private_cache", lambda name: tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    first = incidents(calls(), rules=rules)
    (stored,) = tmp_path.glob("cache/*")
    stored.write_bytes(stored.read_bytes()[:999])
    assert incidents(calls(), rules=rules) == first
    monkeypatch.delattr(cache.RuleSet, "_compile")
    assert incidents(calls(), rules=rules) == first


def test_a_scan_without_rules_loads_none_of_the_engine(days):
    code = "import sys, epitope; epitope.scan(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, days / "tuesday.pcap"], text=True).split()
    assert "epitope.engine" in loaded
    assert not {"hyperscan", "pcre2", "epitope.rules"} & set(loaded)


def test_check_lists_refusals(rules):
    result = CliRunner().invoke(app, ["check", str(rules), "--strict"])
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "3 rules loaded, 1 refused, 0 disabled.")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "good.tar.gz").write_bytes(archive(a_rules=RULES))
    (tmp_path / "page").write_text("<html>Sign in</html>")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_an_update_serves_later_scans_and_a_bad_one_changes_nothing(site, state, tmp_path):
    assert CliRunner().invoke(app, ["update", f"{site}/good.tar.gz", "--state", str(state.folder)]).exit_code == 0
    (tmp_path / "good.tar.gz").write_bytes(b"")
    for path, cause in (("good.tar.gz", "no enabled rules"), ("page", "no rule loads"), ("gone", "404")):
        with pytest.raises(epitope.EpitopeError, match=cause):
            update_rules(state, f"{site}/{path}")
    (state.folder / "rules/disable.conf").write_text("2\n3")
    assert [each.title for each in incidents(calls(), state=state)] == ["Gate"]


def test_et_open_loads(corpus):
    rules = load_rules([corpus / "rules/et-open.rules.gz"])
    assert len(rules) > 99 * len(rules.index.refusals) > 0


def test_a_rule_with_the_sid_of_an_incident_is_pointed_out(tmp_path, caplog):
    (tmp_path / "own.rules").write_text(rule('content:"x";', sid=1_990_002))
    incidents(calls(), rules=tmp_path / "own.rules")
    assert "the sid 1990002, which a rule has too" in caplog.text
