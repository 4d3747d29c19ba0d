from contextlib import ExitStack

import httpx
import pytest

from epitope.api.accounts import Accounts
from epitope.store.accounts import Role
from tests.server.support import PASSWORD, log_in, serving
from tests.store.taught import anomaly, tuesday_state  # noqa: F401


@pytest.fixture
def serve(state):
    with ExitStack() as cleanup:
        yield lambda *args, **options: cleanup.enter_context(serving(state, *args, **options))


@pytest.fixture
def stranger(serve):
    with httpx.Client(base_url=serve().url, timeout=300, trust_env=False) as client:
        yield client


@pytest.fixture
def analyst(state, stranger):
    Accounts(state).add("ana", Role.ANALYST, PASSWORD)
    return log_in(stranger, "ana")
