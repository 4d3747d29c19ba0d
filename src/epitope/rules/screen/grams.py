"""Choosing the four bytes by which the sieve finds a rule: those that ordinary traffic is least likely to hold."""

from collections import Counter
from collections.abc import Iterable, Sequence

from epitope.rules.screen.records import ANY_CASE, GRAM

MOST_PLACES = 48
COMMONEST = frozenset(b" \r\n0etaoinsrlc")
# Words that nearly every web request or answer has, whatever the rules say.
EVERYDAY = (
    b"get post / http/1.1 200 ok\r\nhost: www.com/.net/.org/ https://\r\nconnection: keep-alive close\r\nuser-agent: "
    b"mozilla/5.0 (compatible; windows nt; linux) applewebkit gecko chrome safari\r\naccept: text/html, */*;q=0.9\r\n"
    b"accept-encoding: gzip, deflate\r\naccept-language: en-us\r\nreferer: http://\r\nset-cookie: path=/; domain=\r\n"
    b"content-type: application/json; charset=utf-8 image/ javascript\r\ncontent-length: \r\ndate: gmt\r\nserver: \r\n"
    b"cache-control: no-cache, max-age=\r\npragma: \r\nexpires: \r\nlast-modified: \r\netag: \r\nvary: \r\n"
    b"transfer-encoding: chunked\r\naccess-control-allow-origin: \r\n\r\n function return name value class"
)


def _grams(pattern: bytes) -> list[bytes]:
    pattern = pattern[: MOST_PLACES + GRAM - 1].lower()
    return [pattern[at : at + GRAM] for at in range(len(pattern) - GRAM + 1)]


class _Costs(dict[bytes, int]):
    def __init__(self, patterns: Iterable[bytes]) -> None:
        self._uses = Counter(gram for pattern in set(patterns) for gram in _grams(pattern))

    def __missing__(self, gram: bytes) -> int:
        """What many patterns hold, traffic is likely to hold too."""
        plainness = sum(3 if byte in b"\0\1\xff" else byte in COMMONEST for byte in gram) - 2 * len(set(gram))
        return self.setdefault(gram, plainness + self._uses[gram].bit_length() + 8 * (gram in EVERYDAY))


class Grams:
    def __init__(self, patterns: Iterable[bytes]) -> None:
        self._costs = _Costs(patterns)

    def take(self, patterns: Sequence[bytes]) -> tuple[int, int, int]:
        """Which pattern has the best gram, where, and the gram. Taking one makes it dearer, to keep chains short."""
        costs = self._costs
        options = [
            (costs[gram], -len(each), which, at, gram)
            for which, each in enumerate(patterns)
            for at, gram in enumerate(_grams(each))
        ]
        if not options:
            return 0, 0, 0
        *_, which, at, gram = min(options)
        costs[gram] += 1
        return which, at, int.from_bytes(gram, "little") | ANY_CASE
