"""Many connections to a web server held open by requests that never end, or by replies that are never read."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import listed

col = pl.col
SERVER = ["dest_ip", "proto", "dest_port"]
_NO_PROGRESS = (col("payload_toserver") <= 1500) & (col("payload_toclient") <= col("pkts_toclient"))
# Inside TLS only the shape shows: after a silence the client says a few bytes, and the server nothing.
_DRIPS = (col("app_proto") == "tls") & (col("quiet_before") >= 4) & col("payload_toserver").is_between(2, 150)

HELD = Tally(
    "slices",
    seconds=60,
    where=(col("state") == "established")
    & _NO_PROGRESS
    & ((col("stalled") & col("app_proto").is_in(["http", "tls"])) | _DRIPS),
    by=SERVER,
    each=["src_ip", "flow_id"],
    highest=["stalled"],
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    least = context.thresholds.slow_connections
    weight = pl.when("stalled").then(1).otherwise(0.5).sum()
    one_source = having(counts, [*SERVER, "bucket", "src_ip"], weight >= least)
    many_sources = having(counts.filter("stalled"), [*SERVER, "bucket"], pl.len() >= 5 * least)
    for attack in with_episodes(pl.concat([one_source, many_sources]).unique(), SERVER, apart=5).partition_by(
        "episode"
    ):
        actors, target, port = busiest(attack, "src_ip"), attack["dest_ip"][0], attack["dest_port"][0]
        connections = attack["flow_id"].n_unique()
        how = (
            "with unfinished requests or unread replies" if attack["stalled"].any() else "with a few bytes now and then"
        )
        yield Incident(
            Kind.SLOW_HTTP,
            Severity.MEDIUM,
            f"Slow HTTP attack on {target}",
            f"{listed(actors)} held {connections:,} connections to port {port} of {target} open {how}, for "
            f"{lasting(attack)}.",
            actors,
            [target],
            traffic_of(attack),
            connections,
            ["T1499.002"],
            evidence={"connections": connections},
        )


DETECTOR = Detector(HELD, judge, "slow HTTP", needs="packets")
