import shutil

import pytest

import epitope
from tests.store.postgresql import new_database  # noqa: F401
from tests.store.taught import tuesday_state  # noqa: F401


@pytest.fixture(params=["sqlite", "postgresql"])
def state(request, tmp_path):
    state = epitope.State(tmp_path / "state")
    if "anomaly" in request.fixturenames:
        shutil.copytree(request.getfixturevalue("tuesday_state").folder, state.folder)
    if request.param == "postgresql":
        state.move_to(request.getfixturevalue("new_database")())
    return state


@pytest.fixture
def anomaly(state):
    return next(each for each in state.incidents() if each.kind == "anomaly")
