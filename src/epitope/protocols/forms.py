"""Secrets in HTTP: masking them in URIs, and finding logins in queries, forms, JSON and multipart bodies."""

from epitope.kernels.jit import Bytes, Record, kernel
from epitope.kernels.octets import CR, LF, SPACE, contains, find, has, is_digit, lower, u8
from epitope.kernels.text import put, put_escaped
from epitope.protocols.logins import Service, open_login, set_user
from epitope.protocols.outbox import LONGEST_FIELD, end_field

AMPERSAND, EQUALS, SLASH, QUESTION, SEMICOLON, HASH, AT, STAR, QUOTE, COLON = b'&=/?;#@*":'
SHORTEST_TOKEN = 16
LONGEST_KEY = 48


@kernel
def _looks_like_token(part: Bytes) -> bool:
    digits, capitals = 0, 0
    for at in range(len(part)):
        digits += is_digit(u8(part, at))
        capitals += lower(u8(part, at)) != u8(part, at)
    return len(part) >= SHORTEST_TOKEN and (digits > 0 or 4 * capitals > len(part))


@kernel
def add_masked_uri(out: Record, uri: Bytes) -> None:
    """Every value, all user information and anything that looks like a token becomes `*`."""
    uri, at, written, in_query = uri[:LONGEST_FIELD], 0, out.text_end, False
    while at < len(uri):
        end = at
        while end < len(uri) and u8(uri, end) not in (SLASH, QUESTION, AMPERSAND, SEMICOLON, HASH, EQUALS):
            end += 1
        part, separator = uri[at:end], u8(uri, end) if end < len(uri) else 0
        if _looks_like_token(part) or find(part, 0, AT) < len(part) or (in_query and separator != EQUALS and len(part)):
            written = put(out.text, written, STAR)
        else:
            written = put_escaped(out.text, written, part, False)
        if separator:
            written = put(out.text, written, separator)
        if separator == EQUALS:
            written, end = put(out.text, written, STAR), find(uri, end, AMPERSAND)
            if end < len(uri):
                written = put(out.text, written, AMPERSAND)
        at, in_query = end + 1, in_query or separator == QUESTION
    end_field(out, written)


@kernel
def _names_password(key: Bytes) -> bool:
    if contains(key, b"passw") or contains(key, b"pwd") or has(key, len(key) - 5, b"_pass"):
        return True
    return (len(key) == 4 and has(key, 0, b"pass")) or (len(key) == 2 and has(key, 0, b"pw"))


@kernel
def _names_user(key: Bytes) -> bool:
    for ending in (b"username", b"user_name", b"user", b"email", b"login", b"uname", b"usr"):
        if has(key, len(key) - len(ending), ending):
            return True
    return len(key) == 3 and has(key, 0, b"log")


@kernel
def _is_key_byte(byte: int) -> bool:
    return byte > SPACE and byte not in (AMPERSAND, EQUALS, QUESTION, QUOTE, COLON, SEMICOLON)


@kernel
def _value(data: Bytes, key_end: int) -> tuple[int, int]:
    """The span after `key=`, `"key": "` or a multipart `name="key"`; (-1, -1) if this is no key."""
    if u8(data, key_end) == EQUALS and not has(data, key_end, b'="'):
        return key_end + 1, find(data, key_end, AMPERSAND)
    if has(data, key_end, b'":') or has(data, key_end, b'" :'):
        start = find(data, key_end + 1, QUOTE) + 1
        if start - key_end <= 5 and start <= len(data):
            return start, find(data, start, QUOTE)
    if has(data, key_end, b'"\r\n\r\n'):
        return key_end + 5, min(find(data, key_end + 5, CR), find(data, key_end + 5, LF))
    return -1, -1


@kernel
def find_login(out: Record, session: Record, data: Bytes) -> bool:
    """Open a login if the data has a password field."""
    user, secret, at = data[:0], data[:0], 0
    found = False
    while at < len(data):
        end = at
        while end < len(data) and _is_key_byte(u8(data, end)):
            end += 1
        start, value_end = _value(data, end) if at < end < len(data) and end - at <= LONGEST_KEY else (-1, -1)
        if start >= 0 and _names_password(data[at:end]):
            secret, found = secret if found else data[start:value_end], True
        elif start >= 0 and not len(user) and _names_user(data[at:end]):
            user = data[start:value_end]
        at = max(end, value_end) + 1
    if found:
        set_user(out, session, user)
        open_login(out, session, Service.HTTP_FORM, secret)
    return found
