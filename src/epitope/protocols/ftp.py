"""FTP logins (RFC 959), line by line."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import has
from epitope.protocols.logins import Result, Service, close_login, open_login, set_user


@kernel
def command(out: Record, session: Record, line: Bytes) -> None:
    if has(line, 0, b"user "):
        set_user(out, session, line[5:])
    elif has(line, 0, b"pass ") or (len(line) == 4 and has(line, 0, b"pass")):
        open_login(out, session, Service.FTP, line[5:])


@kernel
def reply(out: Record, session: Record, code: int) -> None:
    if code in (230, 530, 430):
        close_login(out, session, Result.SUCCESS if code == 230 else Result.FAILURE, 1)
