"""One standalone Spark master with two workers, all on loopback, for every test here."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

import epitope
from epitope.spark.cluster import connected, require_spark

PATIENCE = 180  # seconds
# Standalone daemons have no switch for their web pages, so those demand a token signed with a key that nobody keeps.
FILTER = "org.apache.spark.ui.JWSFilter"
CLOSED = (
    "master.rest.enabled=false",
    "ui.killEnabled=false",
    f"ui.filters={FILTER}",
    f"{FILTER}.param.secretKey={secrets.token_hex(32)}",
)


def wait_for(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


class Standalone(ExitStack):
    def __init__(self, folder):
        super().__init__()
        import pyspark

        self._folder, self._home, self.workers = folder, Path(pyspark.__file__).parent, []
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"spark://127.0.0.1:{self._port}"

    def start(self):
        self._launch("master", "master.Master", "I have been elected leader", "--port", str(self._port))
        self.add_worker()
        self.add_worker()

    def add_worker(self):
        name = f"worker-{len(self.workers)}"
        options = "--cores", "1", "--memory", "1g", "--work-dir", str(self._folder / name), self.url
        self.workers.append(self._launch(name, "worker.Worker", "Successfully registered with master", *options))

    def _launch(self, name, program, ready, *options):
        log = self._folder / f"{name}.log"
        environment = os.environ | {
            "SPARK_HOME": str(self._home),
            "SPARK_LOCAL_IP": "127.0.0.1",
            "SPARK_LOCAL_DIRS": str(self._folder),
            "SPARK_DAEMON_JAVA_OPTS": " ".join(f"-Dspark.{each}" for each in CLOSED),
            "PYTHONPATH": str(Path(epitope.__file__).parents[1]),
        }
        command = [self._home / "bin/spark-class", f"org.apache.spark.deploy.{program}", "--host", "127.0.0.1"]
        with log.open("wb") as file:
            process = subprocess.Popen(
                [*command, "--webui-port", "0", *options], env=environment, stdout=file, stderr=file, process_group=0
            )
        self.callback(self.kill, process)
        wait_for(lambda: process.poll() is not None or ready in log.read_text(), name)
        assert process.poll() is None, log.read_text()
        return process

    @staticmethod
    def kill(process):
        """With its executors, as if the machine were lost. Their Python workers end when they do."""
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.fixture(scope="package")
def standalone(tmp_path_factory):
    try:
        require_spark()
    except epitope.EpitopeError as error:
        pytest.skip(str(error))
    with Standalone(tmp_path_factory.mktemp("spark")) as cluster, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")  # quicker, for short runs
        cluster.start()
        with connected(cluster.url):
            yield cluster


@pytest.fixture
def master(standalone):
    return standalone.url
