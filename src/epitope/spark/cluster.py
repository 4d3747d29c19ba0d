"""A Spark session, the folder that its machines share, and running a function as tasks."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.sources.inputs import STANDARD_INPUT, Input, Paths

Item = TypeVar("Item")
Result = TypeVar("Result")
SCRATCH_VARIABLE = "EPITOPE_SCRATCH"
ON_THIS_MACHINE = re.compile(r"local((-cluster)?\[.*\])?|spark://(127\.0\.0\.1|localhost):\d+")
ELSEWHERE = re.compile(r"yarn|\w+://.+")
JAVA_CAUSE = re.compile(r"^[\w.: ]*(Exception|Error): .*", re.MULTILINE)
QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}


@dataclass(frozen=True)
class Sizes:
    """How finely work is divided."""

    piece_bytes: int = 256 << 20  # of input, for a task that reads it
    lane_bytes: int = 4 << 30  # of captures, for a task that tracks their flows
    driver_rows: int = 150_000  # of counts; a stage with more is judged on the executors

    def __post_init__(self) -> None:
        if min(self.piece_bytes, self.lane_bytes) < 1:
            raise EpitopeError("the sizes of pieces and lanes must be above zero")


@dataclass(frozen=True)
class Cluster:
    session: Any
    scratch: Path

    @property
    def cores(self) -> int:
        return int(self.session.sparkContext.defaultParallelism)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """A task for each item. Results come to the driver, in order, so they must be small."""
        results = self._tasks(task, items).collect() if items else []
        return [_unless_refused(each) for each in results]

    def reduce(
        self, task: Callable[[Item], Result], items: Sequence[Item], merge: Callable[[Result, Result], Result]
    ) -> Result:
        """Results are merged on the executors."""

        def merged(first: Any, second: Any) -> Any:
            refusals = (each for each in (first, second) if isinstance(each, EpitopeError))
            return next(refusals, None) or merge(first, second)

        return _unless_refused(self._tasks(task, items).treeReduce(merged, 3))

    def _tasks(self, task: Callable[[Item], Result], items: Sequence[Item]) -> Any:
        return self.session.sparkContext.parallelize(items, len(items)).map(partial(_attempt, self.scratch, task))


def _attempt(scratch: Path, task: Callable[[Item], Result], item: Item) -> Result | EpitopeError:
    """Bad input is returned, not raised: Spark would try it again, then bury the message in a stack trace."""
    if not scratch.is_dir():
        return EpitopeError(
            f"{scratch}: an executor cannot see it; set {SCRATCH_VARIABLE} to a folder that every machine mounts"
        )
    try:
        return task(item)
    except EpitopeError as error:
        return error


def _unless_refused(result: Result | EpitopeError) -> Result:
    if isinstance(result, EpitopeError):
        raise result
    return result


def fresh_folder(scratch: Path) -> Path:
    """For one attempt at a task, so that an attempt which was given up cannot disturb the next."""
    with naming_errors(scratch):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        shutil.copymode(scratch, folder)
        return folder


def require_spark() -> None:
    home = os.environ.get("JAVA_HOME")
    needs = {
        'PySpark (`pip install "epitope[spark]"`)': find_spec("pyspark"),
        "Java 17 or later (on Debian, `apt install default-jre-headless`; or set JAVA_HOME)": shutil.which(
            f"{home}/bin/java" if home else "java"
        ),
    }
    if missing := [name for name, found in needs.items() if not found]:
        raise EpitopeError(f"--spark needs {' and '.join(missing)}")


def refuse_standard_input(inputs: Paths) -> None:
    if STANDARD_INPUT in map(Path, [inputs] if isinstance(inputs, str | Path) else inputs):
        raise EpitopeError("standard input cannot reach the executors; save it to a file")


def for_executors(inputs: Sequence[Input]) -> list[Path]:
    if pipes := [each for each in inputs if not each.can_reopen]:
        raise EpitopeError(f"{pipes[0]}: not a regular file, so the executors cannot read it")
    return [each.path.absolute() for each in inputs]


def _start(master: str) -> Any:
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    options = QUIET | {"spark.master": master, "spark.app.name": "epitope"}
    if ON_THIS_MACHINE.fullmatch(master):
        options |= {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    try:
        return SparkSession.builder.config(map=options).getOrCreate()
    except PySparkException as error:
        raise EpitopeError(f"--spark {master}: Spark did not start; it needs Java 17 or later ({error})") from None


@contextmanager
def connected(master: str) -> Iterator[Cluster]:
    """A session that is already active is used, and left running."""
    if not (ON_THIS_MACHINE.fullmatch(master) or ELSEWHERE.fullmatch(master)):
        raise EpitopeError(f"--spark {master}: give a master, such as spark://host:7077, yarn or local[4]")
    require_spark()
    from py4j.protocol import Py4JError  # type: ignore[import-untyped, import-not-found, unused-ignore]
    from pyspark.errors import PySparkException
    from pyspark.sql import SparkSession

    root = Path(os.environ.get(SCRATCH_VARIABLE) or tempfile.gettempdir()).absolute()
    try:
        with ExitStack() as stack:
            with naming_errors(root):
                scratch = Path(tempfile.mkdtemp(prefix="epitope-", dir=root))
                stack.callback(shutil.rmtree, scratch, ignore_errors=True)
                if SCRATCH_VARIABLE in os.environ:  # executors may run as another user of the folder's group
                    scratch.chmod(root.stat().st_mode & 0o2770)
            try:
                session = SparkSession.active()
            except PySparkException:
                session = _start(master)
                stack.callback(session.stop)
            if (theirs := session.sparkContext.master) != master:
                raise EpitopeError(f"--spark {master}: this process already has a session with {theirs}")
            yield Cluster(session, scratch)
    except (Py4JError, PySparkException) as error:
        causes = [found[0].lstrip(": ") for found in JAVA_CAUSE.finditer(str(error))]
        raise EpitopeError(f"--spark {master}: {causes[-1] if causes else error}") from None
