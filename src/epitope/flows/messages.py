"""The parsers' mail as frames, one for each kind of message."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from epitope.flows.columns import ends_columns, named, times
from epitope.flows.schema import PROTOCOL_COLUMNS, names_of
from epitope.flows.text_columns import address_column, lines, mac_column, null_if_empty
from epitope.kernels.jit import Records, sparse_zeros
from epitope.kernels.text import IPV4_PREFIX
from epitope.protocols.fingerprints import ja4, md5
from epitope.protocols.login_pages import asks_for_password
from epitope.protocols.logins import Result, Service
from epitope.protocols.outbox import OUTBOX, Kind, Mail, take_mail
from epitope.protocols.session import SESSION
from epitope.protocols.tls import parse_hellos

if TYPE_CHECKING:
    from epitope.protocols.quic import Handshake

HELLOS_AT_ONCE = 512  # as many as always fit an outbox
TLS_VERSIONS = {0x0300: "SSL 3.0", 0x0301: "TLS 1.0", 0x0302: "TLS 1.1", 0x0303: "TLS 1.2", 0x0304: "TLS 1.3"}

# For each kind: the names of its numbers (empty if unused), and of its text fields.
REPLIES = (Kind.HTTP_RESPONSE, Kind.TLS_SERVER, Kind.CERTIFICATE, Kind.SSH_SERVER)  # they only fill flows' columns
LAYOUTS: dict[Kind, tuple[tuple[str, ...], tuple[str, ...]]] = {
    Kind.DNS: (("dns_type", "", "size"), ("dns_name",)),
    Kind.DNS_ANSWER: (("dns_type", "", "size", "dns_rcode"), ("dns_name", "addresses")),
    Kind.HTTP: (
        ("transaction", "uri_length", "body_length"),
        ("http_method", "http_host", "http_uri", "http_user_agent"),
    ),
    Kind.HTTP_RESPONSE: (("transaction", "http_status", "body_length"), ("content_type",)),
    Kind.TLS: ((), ("sni", "alpn", "ja3", "ja4")),
    Kind.TLS_SERVER: (("tls_version", "cipher"), ()),
    Kind.CERTIFICATE: ((), ()),
    Kind.SSH: ((), ("ssh_client", "hassh")),
    Kind.SSH_SERVER: ((), ("ssh_server",)),
    Kind.LOGIN: (("", "", "attempts", "secret_tag"), ("user",)),
    Kind.ARP: (("", "", "is_reply", "was_asked"), ()),
    Kind.DHCP: ((), ("host_name",)),
    Kind.ECHO: (("size", "payload_tag", "unlike_request", "holds_ip"), ()),
}


def _hashed(texts: pl.Series, digest: Callable[[str], str]) -> pl.Series:
    distinct = texts.drop_nulls().unique()
    return texts.replace(distinct, pl.Series([digest(text) for text in distinct.to_list()], dtype=pl.String))


def _blobs(rows: Records, mail: Mail) -> list[bytes]:
    return [mail.blobs[at:end] for at, end in zip(rows["blob_at"].tolist(), rows["blob_end"].tolist(), strict=True)]


def _finish(kind: Kind, frame: pl.DataFrame, rows: Records, mail: Mail) -> pl.DataFrame:
    """The columns that need more than a name."""
    values = rows["values"]
    match kind:
        case Kind.TLS:
            return frame.with_columns(ja3=_hashed(frame["ja3"], md5), ja4=_hashed(frame["ja4"], ja4))
        case Kind.SSH:
            return frame.with_columns(hassh=_hashed(frame["hassh"], md5))
        case Kind.TLS_SERVER:
            return frame.with_columns(pl.col("tls_version").replace_strict(TLS_VERSIONS, default=None))
        case Kind.CERTIFICATE:
            from epitope.protocols.certificates import certificate_fields

            blobs, schema = _blobs(rows, mail), PROTOCOL_COLUMNS["certificate"]
            distinct = {der: index for index, der in enumerate(dict.fromkeys(blobs))}
            fields = pl.DataFrame(
                dict(zip(schema, zip(*map(certificate_fields, distinct), strict=True), strict=True)), schema
            )
            return frame.hstack(fields[[distinct[der] for der in blobs]])
        case Kind.LOGIN:
            results = np.where([asks_for_password(page) for page in _blobs(rows, mail)], Result.FAILURE, values[:, 1])
            return frame.with_columns(
                service=named(values[:, 0], names_of(Service)), result=named(results, names_of(Result))
            )
        case Kind.ARP:
            return frame.with_columns(mac=mac_column(values[:, 0]), sent_to=mac_column(values[:, 1]))
        case Kind.DHCP:
            addresses = np.stack([np.zeros(len(rows), np.int64), values[:, 1] | IPV4_PREFIX], axis=1)
            return frame.with_columns(mac=mac_column(values[:, 0]), address=address_column(addresses))
    return frame


def _frame(kind: Kind, rows: Records, mail: Mail, text: pl.Series, with_ends: bool) -> pl.DataFrame:
    numbers, fields = LAYOUTS[kind]
    columns = ends_columns(rows["ends"]) if with_ends else {}
    columns |= {"flow_id": rows["ends"]["flow_id"], "time": times(rows["micros"]), "first": rows["first"]}
    columns |= {name: rows["values"][:, index] for index, name in enumerate(numbers) if name}
    columns |= {name: text.gather(rows["line"] + index) for index, name in enumerate(fields)}
    return _finish(kind, pl.DataFrame(columns).with_columns(null_if_empty(pl.col(name)) for name in fields), rows, mail)


class MessageReader:
    """Holds QUIC handshakes between batches. Without `every_message`, it reads only what flow columns need."""

    def __init__(self, every_message: bool) -> None:
        self._every_message = every_message
        self._handshakes: dict[int, Handshake] = {}
        self._outbox, self._session = sparse_zeros(1, OUTBOX), np.zeros(1, SESSION)

    def read(self, all_mail: list[Mail], ended: Records) -> dict[str, pl.DataFrame]:
        """`ended` has the ids of the flows that will send no more."""
        parts: dict[str, list[pl.DataFrame]] = defaultdict(list)
        for mail in all_mail + [hellos for each in all_mail for hellos in self._open_quic(each)]:
            kinds, text = mail.messages["kind"].copy(), lines(mail.text)
            if not self._every_message:
                kinds[~mail.messages["first"] & (kinds != Kind.LOGIN)] = len(Kind)
            for kind in LAYOUTS:
                wanted = self._every_message or kind.name.lower() in PROTOCOL_COLUMNS or kind == Kind.LOGIN
                if wanted and len(rows := mail.messages.take(np.flatnonzero(kinds == kind))):
                    parts[kind.name.lower()].append(
                        _frame(kind, rows, mail, text, self._every_message and kind not in REPLIES)
                    )
        for flow_id in self._handshakes.keys() & ended.tolist() if self._handshakes else ():
            del self._handshakes[flow_id]
        return {name: pl.concat(frames) for name, frames in parts.items()}

    def _open_quic(self, mail: Mail) -> list[Mail]:
        rows = mail.messages.take(np.flatnonzero(mail.messages["kind"] == Kind.QUIC_INITIAL))
        if not len(rows):
            return []
        from epitope.protocols.quic import Handshake

        packets = zip(rows["ends"]["flow_id"].tolist(), _blobs(rows, mail), strict=True)
        hellos = [self._handshakes.setdefault(flow_id, Handshake()).add(packet) or b"" for flow_id, packet in packets]
        sizes = np.array([len(hello) for hello in hellos])
        rows["blob_end"] = sizes.cumsum()
        rows["blob_at"] = rows["blob_end"] - sizes
        joined, opened = np.frombuffer(bytearray().join(hellos), np.uint8), []
        for start in range(0, len(rows), HELLOS_AT_ONCE):
            parse_hellos(self._outbox, self._session, rows[start : start + HELLOS_AT_ONCE], joined)
            opened.append(take_mail(self._outbox))
        return opened
