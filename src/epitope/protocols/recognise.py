"""Telling a TCP stream's protocol from its content, one direction at a time, and running that protocol's parser."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import be16, has, u8
from epitope.protocols import dialogue, dns, http, ssh, telnet, tls
from epitope.protocols.session import WAIT, App, hand_over, stop_parsing

MOST_TRIES = 32
ENOUGH_TO_TELL = 14
TELNET_PORTS = (23, 2323)
FTP_PORT = 21


@kernel
def _by_opening(session: Record, direction: int, data: Bytes) -> App:
    """Signs that are too weak to trust anywhere but in a stream's first bytes."""
    port = session.ends.dest_port
    if session.app in (App.FTP.value, App.SMTP.value) or port == FTP_PORT or has(data, 0, b"ehlo "):
        return App.FTP  # until a greeting says that it is SMTP
    if direction == 1 and (has(data, 0, b"220 ") or has(data, 0, b"220-")):
        return App.FTP
    if has(data, 0, b"ssh-"):
        return App.SSH
    negotiates = len(data) >= 3 and u8(data, 0) == telnet.IAC and telnet.WILL <= u8(data, 1) < telnet.IAC
    if session.app == App.TELNET.value or port in TELNET_PORTS or (negotiates and u8(data, 2) < 50):
        return App.TELNET
    if len(data) < ENOUGH_TO_TELL:
        return App.UNKNOWN
    if session.app == App.DNS.value or port == dns.PORT or (be16(data, 0) < 512 and dns.has_query_header(data[2:])):
        return App.DNS
    if has(data, 0, b"\x03\x00") and u8(data, 5) == 0xE0 and (has(data, 11, b"coo") or has(data, 11, b"\x01\x00\x08")):
        return App.RDP
    return App.BITTORRENT if has(data, 0, b"\x13bittorrent") else App.UNKNOWN


@kernel
def _recognise(session: Record, direction: int, data: Bytes, final: bool) -> int:
    stream, app = session.streams[direction], App.UNKNOWN
    if stream.opaque:
        return len(data)
    request, response = http.starts_request(data, final), http.starts_response(data, final)
    opening = _by_opening(session, direction, data) if not stream.tries else App.UNKNOWN
    sure = opening in (App.FTP, App.TELNET) and session.app != App.UNKNOWN.value
    if not sure and not final and (request == http.UNSURE or len(data) < ENOUGH_TO_TELL):
        return WAIT
    if request == http.YES or response == http.YES:
        app, session.client = App.HTTP, direction ^ (response == http.YES)
    elif tls.starts_record(data):
        app = App.TLS
    elif len(data) >= 8 and u8(data, 0) == 0 and u8(data, 4) >= 0xFC and has(data, 5, b"smb"):
        app = App.SMB
    else:
        app = opening if not has(data, 0, b"ssh-") else App.SSH
    stream.tries = min(stream.tries + 1, MOST_TRIES)
    if not session.app or (session.app == App.HTTP.value and app == App.SSH):
        session.app = app.value
        for note in range(len(session.notes) if app != App.UNKNOWN else 0):
            session.notes[note] = 0
    if app in (App.UNKNOWN, App.RDP):  # RDP goes on in TLS, at the next turn
        stream.opaque = True
        stream.done = stream.tries == MOST_TRIES and session.app != App.HTTP.value
        return len(data)
    if app != App.TLS and app.value != session.app and app != App.FTP:  # two parsers cannot share the notes
        return stop_parsing(stream)
    return hand_over(stream, app)


@kernel
def parse(out: Record, session: Record, direction: int, data: Bytes, final: bool) -> int:
    parser = session.streams[direction].parser
    if parser == App.UNKNOWN.value:
        return _recognise(session, direction, data, final)
    if parser == App.HTTP.value:
        return http.parse(out, session, direction, data, final)
    if parser == App.TLS.value:
        return tls.parse(out, session, direction, data, final)
    if parser == App.DNS.value:
        return dns.parse_stream(out, session, direction, data, final)
    if parser == App.SSH.value:
        return ssh.parse(out, session, direction, data, final)
    if parser == App.FTP.value:
        return dialogue.parse(out, session, direction, data, final)
    if parser == App.TELNET.value:
        return telnet.parse(out, session, direction, data, final)
    return stop_parsing(session.streams[direction])


@kernel
def lose_bytes(session: Record, direction: int, count: int) -> None:
    """What each parser does about bytes that the capture missed."""
    stream = session.streams[direction]
    if stream.parser == App.SSH.value and stream.phase == ssh.ENCRYPTED:
        stream.mark += count
    elif stream.parser in (App.HTTP.value, App.UNKNOWN.value):
        hand_over(stream, App.UNKNOWN)
        stream.hunting, stream.opaque, stream.tries = True, False, max(stream.tries, 1)
    elif stream.parser not in (App.FTP.value, App.TELNET.value):
        stream.done = True
