"""A state that has learned the demo's Monday and scanned its Tuesday."""

import shutil

import pytest

import epitope


@pytest.fixture(scope="session")
def tuesday_state(days, tmp_path_factory):
    state = epitope.State(tmp_path_factory.mktemp("tuesday"))
    epitope.learn(days / "monday.pcap", state)
    epitope.scan(days / "tuesday.pcap", state=state)
    return state


@pytest.fixture
def anomaly(state, tuesday_state):
    """Its anomaly, in a copy that is the `state` fixture."""
    shutil.copytree(tuesday_state.folder, state.folder, dirs_exist_ok=True)
    return next(each for each in state.incidents() if each.kind == "anomaly")
