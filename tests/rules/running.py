"""Running rules on made-up traffic."""

import polars as pl

from epitope.rules.compiled import RuleSet
from epitope.rules.tuning import Text
from epitope.settings import FlowSettings
from epitope.sources.source import Source
from epitope.synthetic.wire import Wire
from tests.support import CLIENT, SERVER, saved


def rule(options, header="tcp any any -> any any", sid=1, action="alert"):
    return f"{action} {header} ({options} sid:{sid};)"


def rule_set(*rules, variables=None, **files):
    texts = [Text("test.rules", "\n".join(rules)), *(Text(n.replace("_", "."), text) for n, text in files.items())]
    return RuleSet(texts, variables or {})


def run(wire, *rules, workers=1, block_bytes=1 << 20, settings=None, **files):
    """The matches, and the limits that were hit."""
    compiled = rule_set(*rules, **files)
    assert compiled.index.refusals == []
    with saved(wire) as paths:
        source = Source(paths, block_bytes=block_bytes)
        batches = source.batches(settings or FlowSettings(), workers, rules=compiled)
        frames = [batch.frames["match"] for batch in batches if "match" in batch.frames]
    return pl.concat(frames).to_dicts() if frames else [], {k: n for k, n in source.account.limits.items() if n}


def sids(wire, *rules, **options):
    return [match["sid"] for match in run(wire, *rules, **options)[0]]


def talk(*turns, port=80, segment=1400):
    wire = Wire()
    connection = wire.connect(0, CLIENT, SERVER, port)
    for number, data in enumerate(turns):
        connection.say(number % 2, data, segment)
    connection.close()
    return wire


def datagrams(*payloads, port=9999, apart=1, client=CLIENT):
    wire = Wire()
    for number, payload in enumerate(payloads):
        wire.exchange(number * apart, client, SERVER, port, payload, None)
    return wire
