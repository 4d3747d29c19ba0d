import re
import shutil
from dataclasses import fields, replace
from pathlib import Path

import epitope
import epitope.designs.design
from epitope.flows.schema import FLOW_SCHEMA
from epitope.models.base import Learner
from tests.models.rows import table

DOCS = Path(__file__).parents[1] / "docs"


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_python_example_runs(days, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(days, tmp_path / "work"))
    exec(example("python.md", "python"), {})
    assert "active" in capsys.readouterr().out


def test_the_settings_example_gives_every_default(tmp_path):
    text, defaults = example("settings.md", "toml"), epitope.Settings()
    (tmp_path / "s.toml").write_text(text)
    assert replace(epitope.load_settings(tmp_path / "s.toml"), home_net=defaults.home_net, assets={}) == defaults
    assert [
        each.name for part in (defaults.flows, defaults.thresholds) for each in fields(part) if each.name not in text
    ] == []


def test_the_design_example_trains(tmp_path):
    (tmp_path / "own.toml").write_text(example("training.md", "toml"))
    table().write_csv(tmp_path / "rows.csv")
    model = epitope.train(tmp_path / "rows.csv", tmp_path / "model", design=tmp_path / "own.toml")
    assert any("Of 3 candidates" in note for note in model.provenance["notes"])


def test_every_part_and_its_settings_are_described():
    page = (DOCS / "training.md").read_text()
    for name, part in Learner.parts.items():
        [row] = re.findall(rf"^\| `{re.escape(name)}` \| `.*", page, re.MULTILINE)
        assert [each.name for each in fields(part) if f"`{each.name}" not in row] == [], name


def test_every_flow_column_is_described():
    page = (DOCS / "flows.md").read_text()
    names = {re.sub(r"_[2-7]$", "_1", re.sub(r"_to(server|client)$", "_*", name)) for name in FLOW_SCHEMA}
    assert {name for name in names if f"`{name}`" not in page} == set()
