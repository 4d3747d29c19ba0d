"""An internal host opening remote-administration sessions to many others, as a worm or an intruder moving on does."""

from collections.abc import Iterator

import polars as pl

from epitope.detect.detector import Context, Detector, lasting, total, traffic_of
from epitope.detect.windows import Tally, busiest, having, with_episodes
from epitope.incidents.model import Incident
from epitope.incidents.terms import Kind, Severity
from epitope.wording import listed

col = pl.col
PORTS = {22: "SSH", 139: "SMB", 445: "SMB", 3389: "RDP", 5985: "WinRM", 5986: "WinRM"}
TECHNIQUES = {"RDP": "T1021.001", "SMB": "T1021.002", "SSH": "T1021.004", "WinRM": "T1021.006"}
BY_CONTENT = col("app_proto").is_in(["ssh", "smb", "rdp"])

SESSIONS = Tally(
    "slices",
    seconds=600,
    where=(col("index") == 0)
    & (col("proto") == "TCP")
    & (BY_CONTENT | col("dest_port").is_in(list(PORTS)))
    & (col("payload_toserver") > 0)
    & col("flags_toserver").cast(pl.String).str.contains("S"),
    columns={
        "service": pl.when(BY_CONTENT)
        .then(col("app_proto").cast(pl.String).str.to_uppercase())
        .otherwise(col("dest_port").replace_strict(PORTS, default=None))
    },
    by=["src_ip"],
    each=["dest_ip", "proto", "dest_port", "service"],
)


def judge(counts: pl.DataFrame, context: Context) -> Iterator[Incident]:
    enough = col("dest_ip").n_unique() >= context.thresholds.fan_out_hosts
    sessions = having(counts.drop_nulls("dest_ip"), ["src_ip"], enough)
    home = [host for host in {*sessions["src_ip"], *sessions["dest_ip"]} if context.site.is_home(host)]
    sessions = sessions.filter(col("src_ip").is_in(home), col("dest_ip").is_in(home))
    # A host that was in touch earlier is not news, so only first sessions count.
    new = sessions.filter(col("bucket") == col("bucket").min().over("src_ip", "dest_ip"))
    burst = enough & (col("dest_ip").n_unique() >= 5 * col("bucket").n_unique())
    for spread in having(with_episodes(new, ["src_ip"]), ["episode"], burst).partition_by("episode"):
        actor, targets, services = spread["src_ip"][0], busiest(spread, "dest_ip"), busiest(spread, "service")
        yield Incident(
            Kind.HOST_SWEEP,
            Severity.MEDIUM,
            f"{actor} fanned out to {len(targets):,} internal hosts over {listed(services)}",
            f"{actor} opened {listed(services)} sessions to {len(targets):,} internal hosts in {lasting(spread)}. "
            "Unless it is a management server, it may be spreading.",
            [actor],
            targets,
            traffic_of(spread),
            total(spread),
            [TECHNIQUES[service] for service in services],
            evidence={"hosts": len(targets)},
        )


DETECTOR = Detector(SESSIONS, judge, "fanning out")
