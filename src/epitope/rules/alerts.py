"""Alerts as a frame. Its ends are the flow's, client first; `to_client` says which way the match was going."""

import json
from collections.abc import Sequence

import numpy as np
import polars as pl

from epitope.flows.columns import ends_columns, times
from epitope.kernels.jit import Records
from epitope.rules.inspector import Alert
from epitope.rules.model import Rule
from epitope.rules.screen.records import APP_NUMBERS, TO_CLIENT
from epitope.rules.tuning import Tuning
from epitope.wording import printable

APP_NAMES = {number: name for name, number in APP_NUMBERS.items()}
LONGEST_NAME = 255
ABOUT_RULE = {
    **dict.fromkeys(("gid", "sid", "rev", "priority"), pl.Int64),
    **dict.fromkeys(("rule", "category", "classtype", "target", "metadata"), pl.String),
}


def _about(rule: Rule, tuning: Tuning) -> tuple[int | str, ...]:
    category, priority = tuning.classify(rule)
    texts = map(printable, (rule.msg, category, rule.classtype, rule.target))
    return rule.gid, rule.sid, rule.rev, priority, *texts, json.dumps(rule.metadata)


def alert_frame(alerts: Sequence[Alert], rows: Records, tuning: Tuning) -> pl.DataFrame:
    """`rows` has each alert's view."""
    turned = np.array([alert.turned for alert in alerts])
    rules = {id(alert.rule): alert.rule for alert in alerts}
    about = {key: _about(rule, tuning) for key, rule in rules.items()}
    from_server = rows["traits"] & TO_CLIENT != 0
    names = [printable(name[:LONGEST_NAME].decode(errors="replace")) if name else None for *_, name in alerts]
    frame = pl.DataFrame(
        {"flow_id": rows["ends"]["flow_id"], "time": times(rows["micros"]), **ends_columns(rows["ends"])}
        | {"to_client": from_server != turned, "name": pl.Series(names, dtype=pl.String)}
        | {"app_proto": pl.Series([APP_NAMES.get(app) for app in rows["app"].tolist()], dtype=pl.String)}
    )
    swapped = {
        f"{own}_{part}": pl.when(pl.Series(from_server)).then(f"{other}_{part}").otherwise(f"{own}_{part}")
        for own, other in (("src", "dest"), ("dest", "src"))
        for part in ("ip", "port")
    }
    described = pl.DataFrame([about[id(alert.rule)] for alert in alerts], ABOUT_RULE, orient="row")
    return frame.with_columns(**swapped).hstack(described)
