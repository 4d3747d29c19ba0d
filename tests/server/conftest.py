import threading
from contextlib import ExitStack

import httpx
import pytest

from epitope.api.accounts import Accounts
from epitope.server.listener import Listener
from epitope.store.accounts import Role
from tests.server.support import PASSWORD, log_in
from tests.store.taught import anomaly, tuesday_state  # noqa: F401


@pytest.fixture
def serve(state):
    """Starts a real server, on a free loopback port."""
    with ExitStack() as cleanup:

        def start(certificate=None, key=None, largest_upload=20_000_000):
            listener = Listener(state, "127.0.0.1", 0, certificate, key, (), largest_upload)
            thread = threading.Thread(target=listener.run)
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(listener.stop)
            return listener

        yield start


@pytest.fixture
def stranger(serve):
    with httpx.Client(base_url=serve().url, timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture
def analyst(state, stranger):
    Accounts(state).add("ana", Role.ANALYST, PASSWORD)
    return log_in(stranger, "ana")
