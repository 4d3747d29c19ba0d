"""Retention, purging and restoring, which span several transactions or files."""

import ipaddress
import logging
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.store import accounts, audit, backups, forgetting, members, postgresql
from epitope.store.audit import AUTOMATIC, Act
from epitope.store.database import bytes_used, transaction
from epitope.wording import counted, volume

UPLOADS = "uploads"
log = logging.getLogger(__name__)


class _OutOfReach(Exception):
    """Rolls back the deletions that did not meet a limit."""


def _prune_by_age(folder: Path, cutoff: datetime) -> int:
    """A batch at a time, so that other writers get their turns."""
    total = 0
    while True:
        with transaction(folder) as db:
            if not (count := forgetting.oldest(db, cutoff)):
                forgetting.suppressed_findings(db, cutoff)
                return total
        total += count


def _prune_by_size(folder: Path, max_bytes: int) -> int:
    total = 0
    try:
        with transaction(folder) as db:
            while (used := bytes_used(db)) > max_bytes:
                if not (count := forgetting.oldest(db)):
                    raise _OutOfReach
                total += count
    except _OutOfReach:
        limit, least = volume(max_bytes), volume(used)
        log.warning("nothing was deleted to meet the limit of %s, since what must stay takes %s", limit, least)
        return 0
    return total


def prune(folder: Path, max_age: timedelta | None, max_bytes: int | None) -> int:
    if max_bytes is not None:
        postgresql.refuse(folder, "prune it by age, since its size does not fall as rows go")
    total = 0 if max_age is None else _prune_by_age(folder, datetime.now(UTC) - max_age)
    total += 0 if max_bytes is None else _prune_by_size(folder, max_bytes)
    if total:
        with transaction(folder) as db:
            audit.note(db, Act(AUTOMATIC, counted(total, "incident")), "state", "retention", ("", "pruned"))
    return total


def purge(folder: Path, host: str, who: str) -> int:
    try:
        address = str(ipaddress.ip_address(host.strip()))
    except ValueError:
        raise EpitopeError(f"{host}: not an IP address") from None
    with transaction(folder) as db:
        count = forgetting.host(db, address)
        audit.note(db, Act(who, counted(count, "incident")), "state", "host", ("", "purged"))  # naming it would keep it
    with naming_errors(folder / UPLOADS):
        if (folder / UPLOADS).exists():
            shutil.rmtree(folder / UPLOADS)
    return count


def restore(folder: Path, backup: Path, who: str) -> None:
    backups.restore(folder, backup)
    with transaction(folder) as db:
        accounts.remove_all_tokens(db)  # some may have been revoked since
        for member in members.every(db):
            members.revoke(db, member.name)
        audit.note(db, Act(who, f"from {backup.name}"), "state", "backup", ("", "restored"))
