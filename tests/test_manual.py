"""The manual's commands, run in the order of each page, on made-up files with the names that it uses."""

import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import epitope
from epitope.cli.app import app
from epitope.sources.tables.layouts import headerless_names
from epitope.store.queue import Query, View
from epitope.synthetic import story
from epitope.synthetic.wire import Wire
from tests.host.made_up import BREAK_IN, as_audit, serving
from tests.models.rows import table
from tests.test_damage import RULES, SIGNATURES

ROOT = Path(__file__).parents[1]
# These never end, or need another machine or hours. Their words are checked here, and they have tests of their own.
NOT_RUN = re.compile(r"^(serve|watch|fleet|state move|rules update)|--spark|--design all")
FIREWALL = "*filter\n:INPUT ACCEPT [0:0]\n-A INPUT -s 10.0.0.99/32 -j DROP\nCOMMIT\n"


def commands(page):
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    lines = re.findall(r"(?m)(?:^|\$ |\| )epitope (.*)", "".join(blocks))
    return [shlex.split(re.sub(r"\[.*?\]", "", line), comments=True) for line in lines]


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if commands(page)]


@pytest.fixture(scope="module")
def files(days, tmp_path_factory):
    folder, rows, implant = tmp_path_factory.mktemp("manual"), table(3000), Wire()
    story.implant(implant, story.DESKS[1], "203.0.113.9", 7443)
    contents = {
        **dict.fromkeys(("capture.pcap", "traffic.pcap", "today.pcap", "tuesday.pcap"), days / "tuesday.pcap"),
        "ordinary/monday.pcap": days / "monday.pcap",
        "tomorrow.pcap": days / "wednesday.pcap",
        "sample.pcap": implant.pcap(),
        **dict.fromkeys(("labelled.csv", "new.csv"), table(400).write_csv()),
        "rows.csv": rows.filter(label="flood").head(30).write_csv(),
        "normal.csv": rows.filter(label="normal").write_csv(),
        "KDDTrain+.txt": kdd_rows(days),
        **dict.fromkeys(("own.rules", "local.rules"), RULES),
        "theirs.toml": SIGNATURES,
        "blocklist.txt": "203.0.113.7\n",
        "iptables.save": FIREWALL,
        **{f"normal/{seed}.txt": as_audit(serving(seed), pid=700 + seed) for seed in range(40)},
        **dict.fromkeys(("today.txt", "test/today.txt"), as_audit(serving(99, deed=BREAK_IN))),
    }
    for name, content in contents.items():
        (folder / name).parent.mkdir(exist_ok=True)
        content = content.read_bytes() if isinstance(content, Path) else content
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def kdd_rows(days):
    rows = pl.concat(epitope.read_flows(days / "tuesday.pcap", features="kdd")).gather_every(5)
    label = pl.when(pl.col("flag") == "REJ").then(pl.lit("portsweep")).otherwise(pl.lit("normal"))
    names = headerless_names(["0", "tcp", "http", "SF", *["0"] * 37])
    return rows.select(*names, label=label).fill_null(0).write_csv(include_header=False)


def an_id(words):
    state = epitope.State()
    if words[0] == "suppress":
        return state.suppressions()[0].id
    return state.find(Query(View.ALL)).incidents[-1 if words[0] == "confirm" else 0].id


def check_words(words):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command, words = command.commands[words[0]], words[1:]
    command.make_context("epitope", words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_works(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    for name in ("chain.pem", "key.pem"):
        Path(name).touch()
    for words in commands(page):
        check_words(words)
        if not NOT_RUN.search(" ".join(words)):
            words = [an_id(words) if word == "ID" else word for word in words]
            result = CliRunner().invoke(app, words, input="a long enough password\n" * 2, catch_exceptions=False)
            assert result.exit_code == 0, (words, result.output)
