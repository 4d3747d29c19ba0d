"""What each host is used to: its services, peers and hours, and the network's client fingerprints."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from epitope.flows.features import SERVICE
from epitope.models.storage import Stored

col = pl.col
EPHEMERAL = 32768  # higher ports are picked at random
MOST_KEPT = 50_000
LEAST_DAYS = 3  # before an hour can be unusual
SELDOM = 0.1  # the share of a host's flows with a peer of their own, under which a new peer means something
HOST = col("src_ip")
HABITS = {
    "a service that is new to this host": pl.when((col("dest_port") < EPHEMERAL).fill_null(True)).then(
        pl.concat_str(HOST, SERVICE, separator=" ")
    ),
    "a peer that is new to this host": pl.concat_str(HOST, "dest_ip", separator=" "),
    "an hour at which this host is usually quiet": pl.concat_str(HOST, col("start").dt.hour(), separator=" "),
    "a client fingerprint that is new to this network": pl.coalesce("ja4", "hassh"),
}
SERVICES, PEERS, HOURS, FINGERPRINTS = HABITS


@dataclass(frozen=True)
class Habits(Stored):
    seen: dict[str, list[str]]
    roaming: list[str]  # hosts that meet new peers all the time

    @classmethod
    def of(cls, flows: pl.DataFrame) -> Self:
        seen = {}
        for words, key in HABITS.items():
            counts = flows.select(key.alias("key")).drop_nulls().to_series().value_counts()
            seen[words] = counts.sort("count", "key", descending=True)["key"].head(MOST_KEPT).to_list()
        if flows["start"].dt.date().n_unique() < LEAST_DAYS:
            seen[HOURS] = []
        hosts = flows.group_by(HOST).agg(roams=col("dest_ip").is_unique().mean() > SELDOM)
        return cls(seen, sorted(hosts.filter("roams")["src_ip"])[:MOST_KEPT])

    def broken_by(self, flows: pl.DataFrame) -> list[str]:
        """In words, the habits that most of one host's flows break."""
        known = (words for words, seen in self.seen.items() if seen and words in HABITS)
        broken = flows.select(
            (~HABITS[words].is_in(self.seen[words])).fill_null(False).mean().alias(words) for words in known
        )
        roams = flows["src_ip"].is_in(self.roaming).any()
        return [each.name for each in broken if (each[0] or 0) > 0.5 and not (roams and each.name == PEERS)]
