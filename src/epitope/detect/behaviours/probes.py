"""What port scans and sweeps both count: each client's first contacts, and which of them were only probes."""

import polars as pl

from epitope.detect.detector import is_unicast
from epitope.detect.windows import Tally
from epitope.flows.columns import IS_TCP
from epitope.flows.schema import FLAGS, PROTO

col = pl.col
ASKING_ICMP = (8, 13, 15, 17, 128)
IS_PROBE = (
    pl.when(IS_TCP).then(col("payload_toserver") == 0).otherwise((col("proto") != "UDP") | (col("pkts_toclient") == 0))
)

_NAMED = {"none": "NULL", "F": "FIN", "A": "ACK", "FPU": "Xmas", "FA": "FIN-ACK", "R": "RST"}
_TCP_STYLES = ["SYN" if "S" in flags else _NAMED.get(flags, flags) for flags in FLAGS.categories]
_STYLES = pl.Series([*PROTO.categories, *_TCP_STYLES])
_STYLE = pl.lit(_STYLES.cast(pl.Enum(_STYLES.unique(maintain_order=True)))).gather(
    pl.when(IS_TCP & col("flags_toserver").is_not_null())
    .then(col("flags_toserver").to_physical().cast(pl.UInt32) + len(PROTO.categories))
    .otherwise(col("proto").to_physical())
)
_IS_REFUSED = col("state").is_in(["unanswered", "rejected"])

CONTACTS = Tally(
    "slices",
    seconds=1800,
    where=(col("index") == 0)
    & (col("pkts_toserver") > 0)
    & (col("dest_port").is_not_null() | (col("proto") == "ARP") | col("icmp_type").is_in(ASKING_ICMP))
    & is_unicast("dest_ip"),
    columns={
        "style": _STYLE,
        "probes": IS_PROBE,
        "answered": ~_IS_REFUSED,
        "peer_to_peer": col("app_proto").is_in(["bittorrent", "stun"]).fill_null(False),
        "low_src_port": col("src_port"),
    },
    by=["src_ip"],
    each=["dest_ip", "proto", "dest_port", "style"],
    sums=["probes", "answered", "pkts_toserver", "payload_toserver"],
    highest=["peer_to_peer", "src_port"],
    lowest=["low_src_port"],
)
