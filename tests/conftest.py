import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import epitope
from epitope.synthetic.story import story

settings.register_profile(
    "seeded", derandomize=True, max_examples=30, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_state(tmp_path, monkeypatch):
    monkeypatch.setenv("EPITOPE_STATE", str(tmp_path / "default-state"))


@pytest.fixture
def state(tmp_path):
    return epitope.State(tmp_path / "state")


@pytest.fixture(scope="session")
def days(tmp_path_factory):
    """A folder with the demo's captures."""
    folder = tmp_path_factory.mktemp("days")
    for name, capture in story().items():
        (folder / f"{name}.pcap").write_bytes(capture)
    return folder


@pytest.fixture(scope="session")
def corpus():
    folder = Path(os.environ.get("EPITOPE_CORPUS", Path(__file__).parents[2] / "shared/corpus"))
    if not folder.is_dir():
        pytest.skip("no corpus of real captures; set EPITOPE_CORPUS")
    return folder
