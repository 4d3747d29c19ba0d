"""A MAC that keeps claiming addresses unasked, or contests one that another MAC is using."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import SECONDS, Context, Detector, lasting, span, total
from epitope.detect.windows import Tally, busiest, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.incidents.traffic import Traffic
from epitope.wording import listed

col = pl.col
_ANNOUNCED = col("src_ip") == col("dest_ip")
_UNASKED = (col("is_reply") == 1) & (col("was_asked") == 0)
_TO_ONE_HOST = col("sent_to") != "ff:ff:ff:ff:ff:ff"

CLAIMS = Tally(
    "arp",
    seconds=600,
    where=(col("src_ip") != "0.0.0.0") & (col("mac") != ""),
    # Claims are compared across both addresses and MACs, so all are one group.
    columns={"link": pl.lit(0), "pushed": _UNASKED | _ANNOUNCED, "aimed": _UNASKED & ~_ANNOUNCED & _TO_ONE_HOST},
    by=["link"],
    each=["mac", "src_ip"],
    sums=["pushed", "aimed"],
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    claims = (
        with_episodes(counts.drop_nulls("mac"), ["src_ip"])
        .group_by("episode", "mac", "src_ip")
        .agg(col("count", "pushed", "aimed").sum(), col("first", "bucket").min(), col("last").max(), seconds=SECONDS)
        .with_columns(owned=col("src_ip").n_unique().over("mac"))
    )
    rivals = claims.select(
        "episode", rival="mac", rival_first="first", rival_last="last", rival_pushed="pushed", rival_owned="owned"
    )
    pairs = claims.join(rivals, "episode").filter(col("mac") != col("rival"))
    # After a failover or a new lease the old owner falls silent, and the new one announces itself only briefly.
    overlap = (col("rival_last") > col("first")) & (col("rival_first") < col("last"))
    insists = (col("aimed") >= 3) | (
        (col("pushed") >= 8) & (overlap | (col("pushed") >= col("seconds") / 15) & (col("seconds") >= 15))
    )
    intrudes = (
        overlap & (col("count") >= 3) & (col("owned") > col("rival_owned")) & (col("pushed") >= col("rival_pushed"))
    )
    contested = pairs.filter((insists & (col("pushed") > col("rival_pushed"))) | (intrudes & (col("owned") <= 8)))
    persistent = claims.filter(col("aimed") >= 5, col("aimed") >= col("seconds") / 15, col("seconds") >= 2)
    persistent = persistent.filter((pl.len().over("mac") >= 2) | (col("aimed") >= 15)).join(
        contested.select("episode", mac="rival"), ["episode", "mac"], "anti"
    )
    forged = (
        pl.concat([contested, persistent], how="diagonal")
        .sort("rival", nulls_last=True)
        .unique(["episode", "mac"], keep="first")
    )
    for spoof in with_episodes(forged, ["mac"], apart=6).partition_by("episode"):
        mac, addresses, owners = spoof["mac"][0], busiest(spoof, "src_ip"), busiest(spoof, "rival")
        remark = f" {listed(owners)} claimed the same." if owners else ""
        yield Incident(
            Kind.ARP_SPOOF,
            Severity.HIGH if owners or len(addresses) > 1 else Severity.MEDIUM,
            f"{mac} is posing as {listed(addresses, most=2)}",
            f"{mac} claimed to be {listed(addresses)} {total(spoof):,} times in {lasting(spoof)}, "
            f"{total(spoof, 'pushed'):,} of them unasked.{remark} It may be intercepting their traffic.",
            [mac],
            addresses,
            Traffic(*span(spoof), clients=tuple(addresses), protos=("ARP",)),
            len(spoof),
            ["T1557.002"],
            evidence={"claims": total(spoof), "unasked": total(spoof, "pushed")},
        )


DETECTOR = Detector(CLAIMS, judge, "ARP spoofing")
