"""SMTP logins (RFC 4954), line by line."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import SPACE, find, has
from epitope.protocols.logins import Result, Service, close_login, open_joined_login, open_login, set_user, unbase64

COMMAND, PLAIN, USER, SECRET, MAIL = range(5)  # what the client's next line is: its stream's phase


@kernel
def is_greeting(line: Bytes) -> bool:
    return has(line, 0, b"ehlo") or has(line, 0, b"helo") or has(line, 0, b"lhlo")


@kernel
def command(out: Record, session: Record, stream: Record, line: Bytes) -> None:
    if stream.phase == MAIL:
        stream.phase = COMMAND if len(line) == 1 and has(line, 0, b".") else MAIL
        return
    if stream.phase == COMMAND:
        if not has(line, 0, b"auth "):
            stream.phase = MAIL if len(line) == 4 and has(line, 0, b"data") else COMMAND
            return
        set_user(out, session, line[:0])
        stream.phase = PLAIN if has(line, 5, b"plain") else USER if has(line, 5, b"login") else SECRET
        line = line[find(line, 5, SPACE) + 1 :]
        if not len(line):
            return
    decoded = out.scratch[: unbase64(line, out.scratch)]
    if stream.phase == USER:
        set_user(out, session, decoded)
    elif stream.phase == PLAIN:
        open_joined_login(out, session, Service.SMTP, decoded[find(decoded, 0, 0) + 1 :], 0)
    else:
        open_login(out, session, Service.SMTP, decoded)
    stream.phase = SECRET if stream.phase == USER else COMMAND


@kernel
def reply(out: Record, session: Record, code: int) -> None:
    if code in (235, 535, 534, 454):
        close_login(out, session, Result.SUCCESS if code == 235 else Result.FAILURE, 1)
    if code >= 400:
        session.streams[session.client].phase = COMMAND
