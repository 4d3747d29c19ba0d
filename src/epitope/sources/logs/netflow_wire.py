"""NetFlow v5, v9 (RFC 3954) and IPFIX (RFC 7011, 5103) messages, split into sets of records that share a template."""

import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

Template = tuple[tuple[int, int], ...]  # each field's element id and size
VARIABLE = 0xFFFF
MOST_TEMPLATES = 65536
REVERSE_ENTERPRISE, REVERSE, IGNORED = 29305, 1 << 16, -1
SAMPLING_INTERVAL, SAMPLER_ID, SAMPLER_INTERVAL, BOOT_MILLIS, SELECTOR_ID, PACKETS_TAKEN, PACKETS_PASSED = (
    34,
    48,
    50,
    160,
    302,
    305,
    306,
)
V5: Template = (
    (8, 4),
    (12, 4),
    (IGNORED, 8),
    (2, 4),
    (1, 4),
    (22, 4),
    (21, 4),
    (7, 2),
    (11, 2),
    (IGNORED, 1),
    (6, 1),
    (4, 1),
    (IGNORED, 9),
)


class RecordSet(NamedTuple):
    template: Template
    records: bytes
    exported_millis: int
    uptime_millis: int | None
    exporter: "Exporter"


@dataclass(eq=False)
class Exporter:
    rates: dict[int, int] = field(default_factory=dict)  # by sampler; 0 is the default
    boot_millis: int | None = None


def _fields(body: bytes, at: int, count: int, is_ipfix: bool) -> tuple[Template, int]:
    fields = []
    for _ in range(count):
        element, size = struct.unpack_from(">HH", body, at)
        at += 4
        if is_ipfix and element & 0x8000:
            is_reverse = struct.unpack_from(">I", body, at)[0] == REVERSE_ENTERPRISE
            element, at = REVERSE + (element & 0x7FFF) if is_reverse else IGNORED, at + 4
        fields.append((element, size))
    return tuple(fields), at


def _fixed(template: Template, body: bytes) -> tuple[Template, bytes]:
    """Whole records, without padding or fields of variable length, none of which we use."""
    fixed = tuple(each for each in template if each[1] != VARIABLE)
    size = sum(size for _, size in fixed)
    if fixed == template or not size:
        return fixed, body[: len(body) // size * size] if size else b""
    records, at = [], 0
    while len(body) - at >= size + len(template) - len(fixed):
        for _, length in template:
            if length != VARIABLE:
                records.append(struct.unpack_from(f"{length}s", body, at)[0])
                at += length
            else:
                at += 1 + body[at] if body[at] < 255 else 3 + int.from_bytes(body[at + 1 : at + 3])
    return fixed, b"".join(records)


class ExportDecoder:
    def __init__(self) -> None:
        self.faults: Counter[str] = Counter()
        self._exporters: dict[object, Exporter] = {}
        self._templates: dict[tuple[Exporter, int], tuple[Template, bool]] = {}  # and whether it is for options

    def decode(self, sender: object, message: bytes) -> list[RecordSet]:
        """Nothing if it is no export message."""
        version = int.from_bytes(message[:2])
        try:
            if version == 5 and len(message) == 24 + 48 * int.from_bytes(message[2:4]):
                uptime, seconds, nanos, sampling = struct.unpack_from(">III6xH", message, 4)
                exporter = self._exporter((sender, sampling))
                exporter.rates[0] = sampling & 0x3FFF
                return [RecordSet(V5, message[24:], seconds * 1000 + nanos // 1_000_000, uptime, exporter)]
            if version == 9 and len(message) > 20:
                uptime, seconds, _, domain = struct.unpack_from(">4I", message, 4)
                return list(self._sets(message, 20, seconds, uptime, self._exporter((sender, version, domain))))
            if version == 10 and int.from_bytes(message[2:4]) == len(message):
                seconds, _, domain = struct.unpack_from(">3I", message, 4)
                return list(self._sets(message, 16, seconds, None, self._exporter((sender, version, domain))))
        except (struct.error, IndexError):
            self.faults["malformed_export"] += 1
        return []

    def _exporter(self, key: object) -> Exporter:
        if key not in self._exporters and len(self._exporters) >= MOST_TEMPLATES:
            return Exporter()
        return self._exporters.setdefault(key, Exporter())

    def _sets(
        self, message: bytes, at: int, seconds: int, uptime: int | None, exporter: Exporter
    ) -> Iterator[RecordSet]:
        while at + 4 <= len(message) and any(message[at : at + 4]):
            number, size = struct.unpack_from(">HH", message, at)
            if size < 4 or at + size > len(message):
                raise IndexError
            body, at = message[at + 4 : at + size], at + size
            if number < 4:
                self._learn(body, exporter, is_ipfix=number >= 2, for_options=number % 2 == 1)
            elif (exporter, number) not in self._templates:
                self.faults["set_without_template"] += 1
            else:
                template, for_options = self._templates[exporter, number]
                template, records = _fixed(template, body)
                if for_options:
                    _read_options(template, records, exporter)
                elif records:
                    yield RecordSet(template, records, seconds * 1000, uptime, exporter)

    def _learn(self, body: bytes, exporter: Exporter, is_ipfix: bool, for_options: bool) -> None:
        at = 0
        while len(body) - at >= 8:
            number, count, second = struct.unpack_from(">3H", body, at)
            if for_options and not is_ipfix:  # two lengths in bytes, where the others have a count
                count = (count + second) // 4
            template, at = _fields(body, at + (6 if for_options else 4), count, is_ipfix)
            if len(self._templates) < MOST_TEMPLATES or (exporter, number) in self._templates:
                self._templates[exporter, number] = template, for_options


def _read_options(template: Template, records: bytes, exporter: Exporter) -> None:
    for record in struct.iter_unpack("".join(f"{size}s" for _, size in template), records) if records else ():
        values = {element: int.from_bytes(value[-6:]) for (element, _), value in zip(template, record, strict=True)}
        taken = values.get(PACKETS_TAKEN)
        rate = (taken + values.get(PACKETS_PASSED, 0)) // taken if taken else None
        if rate := values.get(SAMPLING_INTERVAL) or values.get(SAMPLER_INTERVAL) or rate:
            exporter.rates[0] = exporter.rates[values.get(SAMPLER_ID, values.get(SELECTOR_ID, 0)) & 0xFFFF] = (
                rate & 0xFFFFFF
            )
        exporter.boot_millis = values.get(BOOT_MILLIS, exporter.boot_millis)
