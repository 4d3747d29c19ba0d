"""The keywords, a family to a module. Each module's `KEYWORDS` maps a name to what it does to the rule being read."""

from collections.abc import Callable

from epitope.rules.keywords import (
    base64_data,
    bits,
    byte_values,
    content,
    description,
    flow,
    headers,
    protocol_fields,
    regex,
    sizes,
    sticky,
    thresholds,
    transforms,
)
from epitope.rules.model import Rule

_ON_BYTES = (base64_data, byte_values, content, protocol_fields, regex, sizes, sticky, transforms)
KEYWORDS: dict[str, Callable[[Rule, str], None]] = {
    name: read
    for family in (*_ON_BYTES, bits, description, flow, headers, thresholds)
    for name, read in family.KEYWORDS.items()
}
