"""What FTP and SMTP share: a 220 greeting, commands and numbered replies in lines, and an upgrade to TLS."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import CR, LF, contains, find, has, number, u8
from epitope.protocols import ftp, smtp, tls
from epitope.protocols.session import WAIT, App, hand_over


@kernel
def parse(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream = session.streams[direction]
    if u8(data, 0) == tls.HANDSHAKE and (len(data) < 5 or tls.starts_record(data)):
        return WAIT if len(data) < 5 else hand_over(stream, App.TLS)
    end = find(data, 0, LF)
    if end == len(data):
        return WAIT
    line = data[: end - 1 if end and u8(data, end - 1) == CR else end]
    if direction != session.client:
        if has(line, 0, b"220") and contains(line, b"smtp"):
            session.app = App.SMTP.value
        elif session.app == App.SMTP.value:
            smtp.reply(out, session, number(line, 0, 10))
        else:
            ftp.reply(out, session, number(line, 0, 10))
    elif smtp.is_greeting(line):
        session.app = App.SMTP.value
    elif session.app == App.SMTP.value:
        smtp.command(out, session, stream, line)
    else:
        ftp.command(out, session, line)
    return end + 1
