"""Made-up labelled rows."""

from dataclasses import replace

import numpy as np
import polars as pl

from epitope.models.data import Columns


def table(count=1200, seed=0, families=("flood", "probe")):
    """Attacks come in runs from one host. Floods are large, probes go to odd services, and `noise` says nothing."""
    random = np.random.default_rng(seed)
    label = np.repeat(random.choice(["normal", "normal", "normal", *families], count // 20), 20)
    flood, probe, leak = (label == name for name in ("flood", "probe", "leak"))
    size = random.lognormal(6, 0.4, count) * np.where(flood, 60, np.where(probe, 0.02, 1))
    usual = random.choice(["http", "dns", "ssh"], count)
    return pl.DataFrame(
        {
            "time": 1_700_000_000 + np.arange(count) * 2,
            "src_ip": [f"10.0.0.{1 + at // 200}" for at in range(count)],
            "proto": np.where(flood | (usual == "dns"), "udp", "tcp"),
            "service": np.where(probe, random.choice(["echo", "finger"], count), usual),
            "size": size.round(),
            "packets": (size / 50).round() + 1,
            "seconds": (random.lognormal(0, 0.3, count) * np.where(leak, 500, 1)).round(3),
            "noise": pl.Series(random.random(count).round(4)).set(pl.Series(random.random(count) < 0.1), None),
            "label": label,
        }
    )


COLUMNS = Columns.of(table().drop("time", "src_ip", "label"))


def data(count=1200, seed=0, **options):
    rows = table(count, seed, **options)
    about = {"sequence": np.arange(count) // 200, "transport": rows["proto"].to_numpy()}
    return replace(
        COLUMNS.encode(rows),
        labels=(rows["label"] != "normal").to_numpy().astype(np.int32),
        held=np.arange(count) // 20 % 4 == 0,
        about=about | {"service": rows["service"].to_numpy()},
    )
