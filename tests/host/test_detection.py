import os
import shutil
import subprocess
import zipfile

import numpy as np
import polars as pl
import pytest

from epitope import EpitopeError, Incident, Kind, Severity, Stage
from epitope.api.host import learn_host, score_host, state_model
from epitope.host import findings, learning
from epitope.host.findings import find_incidents
from epitope.host.windows import LONGEST_RUN, call_candidates, windows_of, with_text
from tests.cli.test_commands import run
from tests.host.made_up import BREAK_IN, START, as_adfa, as_audit, opened, serving, write

col = pl.col


@pytest.fixture(scope="module")
def normal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("normal")
    for seed in range(20):
        write(folder / f"{seed}.log", as_audit(serving(seed)) + as_audit(BREAK_IN * 3, 9, '"/bin/admin"'))
    return folder


@pytest.fixture(scope="module")
def model_file(normal, tmp_path_factory):
    learn_host(normal, path := tmp_path_factory.mktemp("state") / "host.safetensors")
    return path


@pytest.fixture(scope="module")
def model(model_file):
    return state_model(model_file.parent)


def test_a_real_program_is_quiet_until_it_starts_a_shell(tmp_path):
    def traced(name, words):
        script = '/^!/ { system("id"); next } { seen[$1]++; print > "/dev/null" } END { for (w in seen) print w }'
        source = write(tmp_path / "input", "".join(f"{word} and more\n" for word in words))
        subprocess.run(["strace", "-f", "-ttt", "-o", tmp_path / name, "awk", script, source], capture_output=True)

    if (
        not (shutil.which("awk") and shutil.which("strace"))
        or subprocess.run(["strace", "-o", os.devnull, "true"]).returncode
    ):
        pytest.skip("strace cannot trace here")
    (tmp_path / "normal").mkdir()
    (tmp_path / "new").mkdir()
    for size in range(12):
        traced(f"normal/{size}", range(1 + 300 * size))
    for size in (40, 1000, 9000):
        traced(f"new/{size}", range(size))
    traced("new/shell", [*range(500), "!", *range(500)])
    model = learn_host(tmp_path / "normal", tmp_path / "model").model
    assert score_host(tmp_path / "new", tmp_path / "model").rows["attack"].to_list() == [0, 0, 0, 1]
    found = [each.incident for each in find_incidents(*opened(tmp_path / "new"), model, {})]
    assert {each.evidence["program"] for each in found} == {"awk", "sh", "id"}
    assert {each.evidence["trace"] for each in found} == {str(tmp_path / "new/shell")}


def test_a_program_is_held_to_its_own_profile(model, tmp_path):
    log = as_audit(serving(50), 1) + as_audit(BREAK_IN * 3, 2, '"/bin/admin"') + as_audit(BREAK_IN * 3, 3)
    [(incident, _)] = find_incidents(*opened(write(tmp_path / "t", log)), model, {})
    assert (incident.evidence["pid"], incident.actors) == (3, ["unnamed host"])


@pytest.mark.parametrize(
    ("node", "given", "actor"),
    [("web1", None, "web1"), ("web1", "10.0.0.5", "10.0.0.5"), ("10.0.0.7", "10.0.0.5", "10.0.0.7")],
)
def test_an_incident_shows_the_process_and_the_surprising_run(model, tmp_path, node, given, actor):
    log = "".join(as_audit(serving(pid, 200, BREAK_IN), pid, node=node) for pid in (71, 72))
    [(incident, sample)] = find_incidents(*opened(write(tmp_path / "t", log)), model, {}, given)
    assert (incident.kind, incident.severity, incident.stages) == (Kind.ANOMALY, Severity.MEDIUM, [Stage.BASELINE])
    assert (incident.actors, incident.first_seen.timestamp()) == ([actor], START + 0.25)
    assert (incident.evidence["source"], incident.evidence["stretches"]) == ("system calls", 2)
    assert "(served)" in incident.explanation and " ".join(BREAK_IN) in incident.explanation
    assert Incident.from_json(incident.to_json()) == incident
    assert sample.columns == ["program", "calls"] and sample["calls"].str.contains("dup2|chmod").all()


def test_a_confirmed_incident_gives_a_run_that_catches_the_next(model, tmp_path):
    [(_, sample)] = find_incidents(*opened(write(tmp_path / "a", as_audit(serving(60, deed=BREAK_IN)))), model, {})
    benign = model.benign_windows().filter(program="served")
    best = next(text for text in call_candidates(sample) if not benign["calls"].str.contains(text).any())
    signatures = {"sig-1": col("calls").str.contains(best, literal=True) & (col("program") == "served")}
    log = as_audit(serving(61, deed=BREAK_IN), 1) + as_audit(serving(62), 2)
    for judge in (model, None):
        [(incident, hits)] = find_incidents(*opened(write(tmp_path / "b", log)), judge, signatures)
        assert (incident.kind, incident.stages, incident.evidence["pid"]) == (Kind.LEARNED, [Stage.LEARNED], 1)
        assert incident.signatures == {"sig-1": len(hits)}
    assert find_incidents(*opened(write(tmp_path / "c", as_audit(serving(63)))), model, signatures) == []


def test_findings_are_capped_and_counted(model, tmp_path, monkeypatch):
    monkeypatch.setattr(findings, "MOST_INCIDENTS", 2)
    *source, account = opened(write(tmp_path / "t", "".join(as_audit(["kill"], n, f'"/{n}"') for n in range(1, 6))))
    found = find_incidents(*source, account, model, {})
    assert (len(found), account.limits) == (2, {"host_findings_dropped": 3})
    assert "No normal trace ran this program" in found[0].incident.explanation
    assert call_candidates(found[0].sample) == [" kill "]


@pytest.mark.parametrize("size", [1, 8, 32, 33, 57, 58, 100])
def test_no_run_is_cut_in_every_window(size):
    calls = [f"c{number}" for number in range(size)]
    texts = with_text(windows_of(pl.DataFrame({"program": ["a", None], "calls": [["x"], calls]})))["calls"]
    assert texts[0] == " x "
    assert all(texts.str.contains(f" {' '.join(calls[at : at + LONGEST_RUN])} ").any() for at in range(size))


def test_learning_keeps_a_capped_share_of_every_program(normal, tmp_path, monkeypatch):
    monkeypatch.setattr(learning, "MOST_STRETCHES", 10)
    monkeypatch.setattr(learning, "POOL_WINDOWS", 7)
    model, account = learn_host(normal, tmp_path / "m")
    assert (model.vocabulary.programs, account.limits) == (["admin", "served"], {"stretches_not_learned": 30})
    assert len(model.benign_windows()) == 7


def test_an_empty_trace_is_reported_and_not_scored(model_file, tmp_path):
    empty = write(tmp_path / "in/a", "")
    with pytest.raises(EpitopeError, match="in/a: no system calls"):
        score_host(empty, model_file)
    write(tmp_path / "in/b", as_audit(serving(70)))
    rows, account = score_host(tmp_path / "in", model_file)
    assert rows.select("attack", "note", col("score").is_null()).rows() == [
        (None, "empty trace", True),
        (0, None, False),
    ]
    assert str(empty) in account.warnings[0]


def test_another_architecture_is_refused(model_file, normal, tmp_path):
    other = write(tmp_path / "arm.log", as_audit(["read"], architecture="aarch64"))
    with pytest.raises(EpitopeError, match=r"arm\.log: a trace of aarch64, but the model is for x86_64"):
        score_host(other, model_file)
    with pytest.raises(EpitopeError, match="but those before it are of x86_64"):
        learn_host(normal, tmp_path / "m", attack=other)


def test_too_little_to_learn_from_is_refused(normal, tmp_path):
    with pytest.raises(EpitopeError, match="only 2 processes"):
        learn_host(normal / "0.log", tmp_path / "m")


@pytest.mark.parametrize("options", [{}, {"design": "lstm", "epochs": 8}])
def test_a_published_archive_is_learned_part_by_part(tmp_path, options):
    with zipfile.ZipFile(archive := tmp_path / "set.zip", "w") as files:
        for seed in range(10):
            files.writestr(f"set/Attack_Data_Master/A_1/{seed}.txt", as_adfa(serving(seed, 5, BREAK_IN * 9)))
            files.writestr(f"set/Training_Data_Master/{seed}.txt", as_adfa(serving(seed)))
            files.writestr(f"set/Validation_Data_Master/{seed}.txt", as_adfa(serving(100 + seed)))
    facts = learn_host(archive, tmp_path / "m", attack=archive, **options).model.provenance
    assert (facts["normal_traces"], facts["attack_traces"]) == (10, 10)
    rows = score_host(archive, tmp_path / "m").rows
    assert rows["attack"][:10].to_list() == [1] * 10
    assert rows["score"][:10].min() > rows["score"][10:].max()
    assert all(set(each.split()) & set(BREAK_IN) for each in rows["run"][:10])


def test_the_commands_use_the_state_and_keep_text_as_text(normal, tmp_path):
    assert "make one with `epitope host learn`" in run("host", "score", normal, status=2)
    assert "Programs: admin and served" in run("host", "learn", normal)
    assert (tmp_path / "default-state").stat().st_mode & 0o077 == 0
    log = as_audit(BREAK_IN, exe=b"/=cmd()\x1b[2J".hex().upper())
    said = run("host", "score", "-", "--out", tmp_path / "s.csv", stdin=log.encode())
    assert "with 1 alarm" in said and "\x1b" not in said
    assert pl.read_csv(tmp_path / "s.csv").select("name", "attack", "program").rows() == [
        ("standard input", 1, "'=cmd()\\x1b[2J")
    ]


def test_adfa_ld_from_normal_traces_alone(corpus, tmp_path):
    archive = corpus / "datasets/adfa-ld/ADFA-LD.zip"
    assert learn_host(archive, tmp_path / "m").model.provenance["normal_traces"] == 833
    rows = score_host(archive, tmp_path / "m").rows
    attack, normal = (rows.filter(col("name").str.contains(part))["score"] for part in ("Attack_", "Validation_"))
    assert np.mean(attack.to_numpy()[:, None] > normal.to_numpy()) > 0.85
