"""The ADFA data sets, in which a file is one process: i386 call numbers in ADFA-LD, and `module+offset` in ADFA-WD."""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial

import polars as pl

from epitope.host.calls import UNKNOWN_CALLS, Calls, Format, count_oddity, count_skipped
from epitope.host.names import tables, unknown_call
from epitope.sources.account import Account
from epitope.sources.inputs import Stream

BLOCK_BYTES, LONGEST_WORD = 1 << 18, 256
WORDS_TO_JUDGE, LEAST_SHARE = 50, 0.8
PLACE = re.compile(rb"[\w.-]{1,100}\+0x[0-9a-fA-F]{1,16}")
NUMBERS_ON_ONE_LINE = re.compile(rb"(?:\d{1,3} ){30}[\d ]*\s*")
Namer = Callable[[bytes], str | None]


@lru_cache(maxsize=1 << 12)
def _linux_name(word: bytes) -> str | None:
    if not word.isdigit() or len(word) > 4:
        return None
    return tables()["i386"].names.get(int(word)) or unknown_call(int(word))


@lru_cache(maxsize=1 << 16)
def _windows_name(word: bytes) -> str | None:
    return word.decode().lower() if PLACE.fullmatch(word) else None


def _is_mostly(name: Namer, head: bytes) -> bool:
    words = head.removeprefix(codecs.BOM_UTF8).split(None, WORDS_TO_JUDGE)[:WORDS_TO_JUDGE]
    return bool(words) and sum(name(word) is not None for word in words) >= LEAST_SHARE * len(words)


def _words(stream: Stream) -> Iterator[list[bytes]]:
    """A trace is one line of any length, so blocks end between words."""
    rest = stream.read(len(codecs.BOM_UTF8)).removeprefix(codecs.BOM_UTF8)
    while data := stream.read(BLOCK_BYTES):
        words = (rest + data).split()
        rest = b"" if data[-1:].isspace() else words.pop()[:LONGEST_WORD]
        yield words
    yield rest.split()


def _read(name: Namer, architecture: str, stream: Stream, account: Account) -> Iterator[Calls]:
    for words in filter(None, _words(stream)):
        names = {word: name(word) for word in set(words)}
        calls = pl.Series("call", list(map(names.get, words)), pl.String)
        account.read += len(words)
        count_skipped(account, "not a call", calls.null_count())
        count_oddity(account, UNKNOWN_CALLS, calls.str.starts_with(unknown_call("")).sum())
        yield Calls(calls.drop_nulls().to_frame(), frozenset({architecture}))


LINUX = Format(
    lambda head: bool(NUMBERS_ON_ONE_LINE.fullmatch(head)),
    partial(_read, _linux_name, "i386"),
    partial(_is_mostly, _linux_name),
)
WINDOWS = Format(partial(_is_mostly, _windows_name), partial(_read, _windows_name, "Windows"))
