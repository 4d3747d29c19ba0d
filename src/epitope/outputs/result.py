"""Everything that a scan found."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from epitope.incidents.model import Incident


@dataclass(frozen=True)
class ScanResult:
    incidents: list[Incident]  # most severe first
    summary: dict[str, Any]  # as in summary.json
    samples: dict[str, pl.DataFrame]  # some flows of each incident, by its id
    timeline: pl.DataFrame  # packets and new flows from each `bucket`, in seconds since 1970, to the next
    top_clients: pl.DataFrame
    top_servers: pl.DataFrame
    names: dict[str, str]  # of the top hosts
