"""What a table's columns mean: which is the label, which only identify a row, and which give the label away."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import polars as pl

from epitope.sources.logs import values
from epitope.sources.tables import names as known
from epitope.sources.tables.families import KDD_FAMILIES
from epitope.sources.tables.names import bare

col = pl.col
# Columns that a table may have, by their bare names, best first.
LABELS = ("attackcat", "detailedlabel", "family", "attacktype", "attack", "label", "labels", "class", "tag", "target")
HOSTS = ("srcip", "sourceip", "srcaddr", "idorigh", "ipv4srcaddr", "source", "saddr")
TIMES = ("stime", "timestamp", "ts", "start", "starttime", "startdatetime", "time", "datetime", "date")
TRANSPORTS = ("protocoltype", "proto", "protocol", "protocolname")
SERVICES = ("service", "appproto", "appname", "dstport", "destport", "dsport", "destinationport", "idrespp")
IDENTIFIERS = (
    *HOSTS,
    *TIMES,
    *("id", "uid", "flowid", "index", "unnamed0", "unnamed1", "communityid", "srcmac", "destmac", "dstmac"),
    *("dstip", "destip", "destinationip", "dstaddr", "idresph", "ipv4dstaddr", "destination", "daddr"),
    *("srcport", "sport", "sourceport", "idorigp", "l4srcport", "ltime", "end", "endtime", "stopdatetime"),
)
MARKS_NEEDED = 4
LAST_AFTERNOON_HOUR = 7


def cic_time(name: str) -> pl.Expr:
    """Day first, on a 12-hour clock with no AM or PM. The traffic was made between 8:00 and 20:00."""
    text = col(name).cast(pl.String)
    formats = ("%d/%m/%Y %I:%M:%S %p", "%d/%m/%Y %H:%M:%S", "%d/%m/%Y %H:%M")
    exact, *bare_clock = (text.str.to_datetime(each, time_unit="us", time_zone="UTC", strict=False) for each in formats)
    clock = pl.coalesce(bare_clock)
    afternoon = clock + pl.duration(hours=12 * clock.dt.hour().is_between(1, LAST_AFTERNOON_HOUR).cast(pl.Int64))
    return pl.coalesce(exact, afternoon, values.time(pl.when(exact.is_null() & clock.is_null()).then(text)))


def _any_time(name: str) -> pl.Expr:
    return values.time(col(name).cast(pl.String), may_be_uptime=True)


def _lower(text: pl.Expr) -> pl.Expr:
    return text.str.to_lowercase()


def _upper(text: pl.Expr) -> pl.Expr:
    return text.str.to_uppercase()


def _kdd_service(text: pl.Expr) -> pl.Expr:
    return _lower(text).replace({name.lower(): name for name in ("IRC", "X11", "Z39_50")})


@dataclass(frozen=True)
class Layout:
    name: str
    columns: Sequence[str] = ()
    respell: Callable[[str], str] = str
    leaking: Sequence[str] = ()
    identifiers: Sequence[str] = ()
    beyond_packets: Sequence[str] = ()
    families: dict[str, str] = field(default_factory=dict)
    time: Callable[[str], pl.Expr] = _any_time
    # The columns that may hold text, each with what puts it in the published letter case.
    texts: dict[str, Callable[[pl.Expr], pl.Expr]] = field(default_factory=dict)

    @property
    def numeric(self) -> list[str]:
        return [name for name in self.columns if name not in self.texts and not OTHER.identifies(name)]

    def recased(self, cells: pl.DataFrame) -> pl.DataFrame:
        present = (name for name in self.texts if cells.schema.get(name) == pl.String)
        return cells.with_columns(self.texts[name](col(name)) for name in present)

    def spell(self, names: Sequence[str]) -> list[str]:
        usual = {bare(name): name for name in self.columns}
        return known.tidy([usual.get(bare(name := self.respell(each)), name) for each in names])

    def identifies(self, name: str) -> bool:
        return bare(name) in IDENTIFIERS or name in self.identifiers


OTHER = Layout("table")
NATIVE = Layout("native", leaking=("ttl_toserver", "ttl_toclient"))
KDD = Layout(
    "kdd",
    known.KDD,
    leaking=("difficulty", "difficulty_level", "level"),
    beyond_packets=known.KDD_BEYOND_PACKETS,
    families=KDD_FAMILIES,
    texts={"protocol_type": _lower, "service": _kdd_service, "flag": _upper},
)
UNSW = Layout(
    "unsw",
    (*known.UNSW, "rate"),
    lambda name: known.UNSW_SPELLINGS.get(name, name),
    leaking=("sttl", "dttl", "ct_state_ttl"),
    identifiers=("stcpb", "dtcpb"),
    beyond_packets=known.UNSW_BEYOND_PACKETS,
    texts={"proto": _lower, "service": _lower, "state": _upper},
)
CIC = Layout(
    "cic",
    known.CIC,
    known.cic_name,
    leaking=("attempted_category",),
    identifiers=("fwd_header_length_1", "fwd_header_len_1", "fwd_header_length_duplicated_0"),
    time=cic_time,
    texts={"protocol": _lower},
)
LAYOUTS = {layout.name: layout for layout in (KDD, UNSW, CIC, NATIVE, OTHER)}


def first_of(choices: Sequence[str], names: Sequence[str]) -> str | None:
    return next((name for choice in choices for name in names if bare(name) == choice), None)


def layout_of(names: Sequence[str]) -> Layout:
    """A published layout is known by its columns, however many have been removed."""

    def shared(layout: Layout) -> int:
        return sum(name in layout.columns and not OTHER.identifies(name) for name in layout.spell(names))

    best = max((KDD, UNSW, CIC), key=shared)
    return best if shared(best) >= max(MARKS_NEEDED, len(names) / 2) else OTHER


def headerless_names(first_row: Sequence[str]) -> Sequence[str]:
    width = len(first_row)
    if width in (41, 42, 43):
        return known.KDD[:width]
    if width in (47, 48, 49) and first_row[0].count(".") == 3:
        return known.UNSW[:width]
    return [f"column_{place}" for place in range(1, width + 1)]
