"""An internal host sending far more to one outside address than it gets back."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, is_unicast, lasting, total, traffic_of
from epitope.detect.windows import Tally, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import volume

col = pl.col
PAIR = ["src_ip", "dest_ip"]
LOPSIDED = 10
FAR_PAST = 10  # times the threshold, where even a named service is worth a look

VOLUMES = Tally(
    "slices",
    seconds=3600,
    where=(col("payload_toserver") + col("payload_toclient") >= 1000)
    & ~col("app_proto").is_in(["stun", "dtls"]).fill_null(False),
    columns={"opened": col("index") == 0},
    by=PAIR,
    each=["proto", "dest_port"],
    sums=["payload_toserver", "payload_toclient", "opened"],
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    least, sent = context.thresholds.upload_megabytes * 1_000_000, col("payload_toserver").sum()
    uploads = with_episodes(having(counts, PAIR, sent >= least).filter(is_unicast("dest_ip")), PAIR)
    uploads = having(uploads, ["episode"], (sent >= least) & (sent >= LOPSIDED * col("payload_toclient").sum()))
    names = context.site.names_of(set(uploads["dest_ip"]))
    for upload in uploads.partition_by("episode"):
        actor, target, size = upload["src_ip"][0], upload["dest_ip"][0], total(upload, "payload_toserver")
        if context.site.is_outbound(actor, target):
            name = names.get(target)
            yield Incident(
                Kind.EXFILTRATION,
                Severity.LOW if name and size < FAR_PAST * least else Severity.MEDIUM,
                f"{actor} uploaded a large volume to {name or target}",
                f"{actor} sent {volume(size)} to {name or target} in {lasting(upload)}, and received "
                f"{volume(total(upload, 'payload_toclient'))}."
                + ("" if name else " No name was seen for that address."),
                [actor],
                [target],
                traffic_of(upload),
                max(total(upload, "opened"), 1),
                ["T1048"],
                evidence={"bytes_sent": size, "bytes_received": total(upload, "payload_toclient")},
                domain=name,
            )


DETECTOR = Detector(VOLUMES, judge, "large uploads")
