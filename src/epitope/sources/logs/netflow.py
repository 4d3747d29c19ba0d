"""The NetFlow and IPFIX records that a capture carries, as one-way flow records. Element ids are IANA's."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from epitope.capture.framing import LATEST_SECOND
from epitope.capture.packets import UDP, Outcome, PacketBatch
from epitope.errors import EpitopeError
from epitope.flows.columns import named
from epitope.flows.schema import PROTO, TIME
from epitope.flows.text_columns import address_column
from epitope.kernels.jit import Records
from epitope.kernels.text import IPV4_PREFIX
from epitope.sources.account import Account
from epitope.sources.logs.netflow_wire import (
    REVERSE,
    SAMPLER_ID,
    SAMPLING_INTERVAL,
    SELECTOR_ID,
    ExportDecoder,
    Exporter,
    RecordSet,
    Template,
)
from epitope.wording import counted

col = pl.col
# The elements that can give each column, best first.
COUNTERS = {
    "pkts_toserver": (2, 86, 298),
    "bytes_toserver": (1, 85, 231),
    "pkts_toclient": (REVERSE + 2, 299),
    "bytes_toclient": (REVERSE + 1, 232),
}
OTHERS = {"src_port": (7,), "dest_port": (11,), "bits_toserver": (6,), "bits_toclient": (REVERSE + 6,)}
PROTOCOL, ICMP_TYPE_AND_CODE, ICMP_TYPE = 4, (32, 139, 11), (176, 178)
SECONDS, MILLIS, NTP_TIMES, UPTIME = (
    150,
    152,
    (154, 156),
    22,
)  # of a flow's start; its end's is the next, or the previous
NTP_EPOCH = 2_208_988_800


class _Fields:
    """The columns of records that share a template."""

    def __init__(self, sets: list[RecordSet]) -> None:
        template = sets[0].template
        starts = np.cumsum([0, *(size for _, size in template)])
        self._places = {
            element: (start, size) for (element, size), start in zip(template, starts, strict=False) if size
        }
        self._rows = np.frombuffer(b"".join(each.records for each in sets), np.uint8).reshape(-1, starts[-1])
        counts = [len(each.records) // starts[-1] for each in sets]
        self.exported = np.repeat([each.exported_millis for each in sets], counts)
        self.uptime = (
            None if sets[0].uptime_millis is None else np.repeat([each.uptime_millis or 0 for each in sets], counts)
        )

    def number(self, *elements: int, skip: int = 0) -> Records | None:
        for start, size in (self._places[each] for each in elements if each in self._places):
            padded, width = np.zeros((len(self._rows), 8), np.uint8), min(size - skip, 8)
            padded[:, 8 - width :] = self._rows[:, start + skip : start + skip + width]
            return padded.view(">i8")[:, 0].astype(np.int64)
        return None

    def or_zero(self, *elements: int, skip: int = 0) -> Records:
        numbers = self.number(*elements, skip=skip)
        return np.zeros(len(self._rows), np.int64) if numbers is None else numbers

    def address(self, v4: int, v6: int) -> pl.Series | None:
        has_v4, has_v6 = (self._places.get(element, (0, 0))[1] == size for element, size in ((v4, 4), (v6, 16)))
        words = (
            np.stack([self.or_zero(v6), self.or_zero(v6, skip=8)], 1)
            if has_v6
            else np.zeros((len(self._rows), 2), np.int64)
        )
        if has_v4:
            words[:, 1] = np.where(words.any(axis=1), words[:, 1], self.or_zero(v4) | IPV4_PREFIX)
        return address_column(words) if has_v4 or has_v6 else None

    def time(self, is_end: bool, boot_millis: int | None) -> pl.Series:
        if (found := self.number(MILLIS + is_end)) is not None:
            millis = found
        elif (found := self.number(*(each + is_end for each in NTP_TIMES))) is not None:
            millis = ((found >> 32 & 0xFFFFFFFF) - NTP_EPOCH) * 1000 + ((found & 0xFFFFFFFF) * 1000 >> 32)
        elif (found := self.number(SECONDS + is_end)) is not None:
            millis = found * 1000
        elif (found := self.number(UPTIME - is_end)) is not None and self.uptime is not None:
            millis = self.exported - (self.uptime - found).astype(np.int32)  # the counter wraps
        else:
            millis = self.exported if found is None or boot_millis is None else boot_millis + found
        return pl.Series(millis.clip(0, LATEST_SECOND * 1000) * 1000).cast(TIME)


def _halves(sets: list[RecordSet], account: Account) -> pl.DataFrame | None:
    fields, exporter = _Fields(sets), sets[0].exporter
    account.read += len(fields.exported)
    src, dest = fields.address(8, 27), fields.address(12, 28)
    if src is None or dest is None:
        account.skipped["not_ip"] += len(fields.exported)
        return None
    samplers = pl.Series(fields.or_zero(SAMPLER_ID, SELECTOR_ID) & 0xFFFF)
    announced = samplers.replace_strict(
        exporter.rates, default=exporter.rates.get(0, 1), return_dtype=pl.Int64
    ).to_numpy()
    own = fields.or_zero(SAMPLING_INTERVAL) & 0xFFFFFF
    rate, icmp_type = np.where(own, own, announced).clip(1), fields.number(*ICMP_TYPE)
    columns = {name: fields.or_zero(*elements).clip(0, 1 << 38) * rate for name, elements in COUNTERS.items()}
    columns |= {name: fields.or_zero(*elements) & 0xFFFF for name, elements in OTHERS.items()}
    columns["icmp_type"] = (fields.or_zero(*ICMP_TYPE_AND_CODE) >> 8 if icmp_type is None else icmp_type) & 0xFF
    start, end = (fields.time(is_end, exporter.boot_millis) for is_end in (False, True))
    halves = pl.DataFrame(columns).with_columns(
        time=start, end=end, src_ip=src, dest_ip=dest, proto=named(fields.or_zero(PROTOCOL) & 0xFF, PROTO)
    )
    return halves.with_columns(end=pl.max_horizontal("time", "end"))


def read_exports(batches: Iterable[PacketBatch], account: Account, name: str) -> Iterator[dict[str, pl.DataFrame]]:
    """Python sees each message once; its records are read a template at a time."""
    decoder, before = ExportDecoder(), account.read
    account.gives.add("flows")
    for batch in batches:
        packets = batch.packets[(batch.packets["proto"] == UDP) & (batch.packets["outcome"] == Outcome.DECODED)]
        alike: dict[tuple[Exporter, Template], list[RecordSet]] = defaultdict(list)
        for sender, at, end in zip(
            packets["src"].tolist(), packets["at"].tolist(), packets["end"].tolist(), strict=True
        ):
            for each in decoder.decode(tuple(sender), batch.data[at:end].tobytes()):
                alike[each.exporter, each.template].append(each)
        parts = [halves for sets in alike.values() if (halves := _halves(sets, account)) is not None]
        if parts:
            yield {"halves": pl.concat(parts)}
    lost = decoder.faults["set_without_template"]
    if account.read == before:
        cause = (
            "the templates for its NetFlow records are not in it"
            if lost
            else "it holds no NetFlow or IPFIX flow records"
        )
        raise EpitopeError(f"{name}: {cause}")
    if lost:
        account.warn(f"{name}: lost {counted(lost, 'set')} of records for want of a template")
    account.limits |= decoder.faults
