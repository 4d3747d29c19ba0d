import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from epitope.store import sensors
from epitope.store.commits import SharedCommits


@pytest.mark.parametrize("failing", [None, "b"])
def test_waiting_writers_share_a_commit_and_one_that_fails_takes_no_other_with_it(state, failing):
    state.changes()  # creating a state is a change too
    writer, started, before = SharedCommits(state.folder), threading.Event(), state.changes()

    def write(db, name):
        started.set()
        while name == "first" and len(writer._waiting) < 3:
            time.sleep(0.01)
        sensors.report(db, name, {})
        if name == failing:
            raise ValueError(name)
        return name

    with ThreadPoolExecutor(4) as pool:
        pool.submit(writer.run, lambda db: write(db, "first"))
        started.wait()
        outcomes = [pool.submit(writer.run, lambda db, name=name: write(db, name)) for name in "abc"]
    assert [str(each.exception() or each.result()) for each in outcomes] == ["a", "b", "c"]
    assert {each.name for each in state.health()} == {"first", "a", "b", "c"} - {failing}
    assert state.changes() - before == (3 if failing else 2)
