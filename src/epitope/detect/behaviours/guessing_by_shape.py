"""Password guessing on RDP and SMB, seen from the outside: many short connections of much the same size."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import SECONDS, Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import listed

col = pl.col
CLIENT = ["src_ip", "service"]
IS_RDP = (col("app_proto") == "rdp").fill_null(False) | (col("dest_port") == 3389)
IS_SMB = (col("app_proto") == "smb").fill_null(False) | col("dest_port").is_in([139, 445])
SENT = pl.coalesce("data_pkts_toserver", (col("pkts_toserver") - 2) // 2)  # logs count bare acknowledgements too
PAYLOAD = col("payload_toserver") + col("payload_toclient")
# Room for a negotiation and a refusal. An SMB client that gets in goes on to connect to a share.
IS_BRIEF = (col("duration") < 30) & pl.when(IS_RDP).then(PAYLOAD < 12_000).otherwise((PAYLOAD < 4000) & (SENT <= 5))
LONGEST_MEAN_GAP = 60

CONNECTIONS = Tally(
    "flows",
    seconds=600,
    where=(col("proto") == "TCP")
    & (IS_RDP | IS_SMB)
    & (col("payload_toserver") >= 200)
    & (SENT >= 2)
    & (col("payload_toclient") > 0),
    columns={
        "service": pl.when(IS_RDP).then(pl.lit("RDP")).otherwise(pl.lit("SMB")),
        "brief": IS_BRIEF,
        "size_class": pl.when(IS_BRIEF).then((col("payload_toserver").log(2) * 2).round()),
    },
    by=CLIENT,
    each=["dest_ip", "proto", "dest_port", "brief", "size_class"],
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    brief = col("count").filter("brief").sum()
    alike = col("size_class").drop_nulls().n_unique() <= 3
    guessing = (
        (brief >= 2 * context.thresholds.guesses)
        & (brief >= 0.8 * col("count").sum())
        & (brief > SECONDS / LONGEST_MEAN_GAP)
    )
    for attack in having(with_episodes(counts, CLIENT), ["episode"], guessing & alike).partition_by("episode"):
        actor, service, targets = attack["src_ip"][0], attack["service"][0], busiest(attack, "dest_ip")
        tries = attack.filter("brief")
        sessions = attack.filter(~col("brief"), col("first") > tries["first"].min())
        outcome = (
            f"A longer session with {listed(busiest(sessions, 'dest_ip'))} followed, so one seems to have succeeded"
            if len(sessions)
            else "None seems to have succeeded"
        )
        yield Incident(
            Kind.PASSWORD_GUESSING,
            Severity.HIGH if len(sessions) else Severity.MEDIUM,
            f"{actor} guessed {service} passwords on {listed(targets, most=2)}",
            f"{actor} made {total(tries):,} short {service} connections of much the same size to {listed(targets)} "
            f"in {lasting(tries)}, as refused logins look. {outcome}.",
            [actor],
            targets,
            traffic_of(attack),
            total(attack),
            ["T1110"],
            evidence={"attempts": total(tries), "succeeded": "yes" if len(sessions) else "no"},
            focus=IS_BRIEF,
        )


DETECTOR = Detector(CONNECTIONS, judge, "guessing on RDP and SMB")
