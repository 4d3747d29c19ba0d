import shutil

import pytest

import epitope
from epitope.fleet.enrolment import enrol
from epitope.fleet.hub import Hub
from tests.server.support import serving
from tests.store.postgresql import new_database  # noqa: F401
from tests.store.taught import tuesday_state  # noqa: F401


@pytest.fixture
def hub(request, tmp_path):
    """Its state."""
    state = epitope.State(tmp_path / "hub", "ana")
    if getattr(request, "param", None) == "postgresql":
        state.move_to(request.getfixturevalue("new_database")())
    return state


@pytest.fixture
def url(hub):
    with serving(hub, is_hub=True) as listener:
        yield listener.url


@pytest.fixture(scope="session")
def monday_state(days, tmp_path_factory):
    state = epitope.State(tmp_path_factory.mktemp("monday"))
    epitope.learn(days / "monday.pcap", state)
    return state


@pytest.fixture
def join(hub, url, tmp_path):
    """Enrols a sensor, whose state can start as a copy of another."""

    def join(name, like=None):
        state = epitope.State(tmp_path / name)
        if like:
            shutil.copytree(like.folder, state.folder)
        assert enrol(state, url, Hub(hub).invite(name)) == name
        return state

    return join
