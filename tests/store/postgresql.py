"""A throwaway PostgreSQL cluster, on a Unix socket."""

import os
import shutil
import subprocess
import tempfile
from itertools import count
from pathlib import Path

import pytest

# A language's order, unlike "C", is what most servers have, and what breaks ranges of keys.
ENGLISH = "TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US-u-ka-shifted'"


@pytest.fixture(scope="session")
def new_database():
    """Gives the URL of an empty database."""
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("needs PostgreSQL's programs")
    user, numbers = "nobody" if os.getuid() == 0 else None, count()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *args):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL, timeout=120)

        def create():
            name = f"state{next(numbers)}"
            with psycopg.connect(host=folder, user="epitope", dbname="postgres", autocommit=True) as server:
                server.execute(f"CREATE DATABASE {name} {ENGLISH}")
            return f"postgresql://epitope@/{name}?host={folder}"

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=epitope", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-F -h '' -k {folder}")
        try:
            yield create
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
