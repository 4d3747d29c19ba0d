"""Copying the database while other commands use it."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from epitope.errors import EpitopeError
from epitope.files import naming_errors, replacing
from epitope.store import postgresql
from epitope.store.database import FILE_NAME, PATIENCE_SECONDS, reading


def _copy(source: Path, target: Path) -> None:
    """SQLite's own copy takes its locks, so either side may be in use."""
    with (
        closing(sqlite3.connect(source, PATIENCE_SECONDS)) as old,
        closing(sqlite3.connect(target, PATIENCE_SECONDS)) as new,
    ):
        old.backup(new)


def write(folder: Path, out: Path) -> None:
    postgresql.refuse(folder, "back it up with pg_dump")
    path = folder / FILE_NAME
    with naming_errors(path):
        path.stat()
    if out.resolve() == path.resolve():
        raise EpitopeError(f"{out}: that is the state itself")
    with replacing(out) as file:
        Path(file.name).chmod(0o600)
        try:
            _copy(path, Path(file.name))
        except sqlite3.Error as error:
            raise EpitopeError(f"{path} to {out}: {error}") from None


def _check(backup: Path, trial: Path) -> None:
    """On a copy, which this also brings to the current format."""
    try:
        with closing(sqlite3.connect(trial)) as db:
            is_whole = db.execute("PRAGMA quick_check").fetchone() == ("ok",)
            db.execute("SELECT * FROM alembic_version, incidents, signatures LIMIT 0")
    except sqlite3.Error:
        is_whole = False
    if not is_whole:
        raise EpitopeError(f"{backup}: not a backup of a state, or a damaged one")
    try:
        with reading(trial.parent):
            pass
    except EpitopeError as error:
        raise EpitopeError(str(error).replace(str(trial), str(backup))) from None


def restore(folder: Path, backup: Path) -> None:
    postgresql.refuse(folder, "restore it with pg_restore")
    with naming_errors(folder):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder)
    with scratch:
        trial, path = Path(scratch.name) / FILE_NAME, folder / FILE_NAME
        with naming_errors(backup):
            shutil.copyfile(backup, trial)
            trial.chmod(0o600)
        _check(backup, trial)
        with naming_errors(path):
            path.touch(mode=0o600)
            try:
                _copy(trial, path)
            except sqlite3.OperationalError as error:
                raise EpitopeError(f"{path}: {error}") from None
            except sqlite3.DatabaseError:  # so damaged that nothing can be using it
                path.with_name(f"{FILE_NAME}-journal").unlink(missing_ok=True)  # or it would be played into the new one
                trial.replace(path)
