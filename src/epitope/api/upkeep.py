"""Retention, purging and restoring, which span several transactions or files."""

import ipaddress
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.store import accounts, audit, backups, forgetting
from epitope.store.audit import AUTOMATIC, Act
from epitope.store.database import bytes_used, transaction
from epitope.wording import counted

UPLOADS = "uploads"


def prune(folder: Path, max_age: timedelta | None, max_bytes: int | None) -> int:
    """A batch at a time, so that other writers get their turns."""
    cutoff, total = None if max_age is None else datetime.now(UTC) - max_age, 0
    while True:
        with transaction(folder) as db:
            count = forgetting.oldest(db, cutoff) if cutoff else 0
            if not count and max_bytes is not None and bytes_used(db) > max_bytes:
                count = forgetting.oldest(db)
            total += count
            if count:
                continue
            if cutoff:
                forgetting.suppressed_findings(db, cutoff)
            if total:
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
        audit.note(db, Act(who, f"from {backup.name}"), "state", "backup", ("", "restored"))
