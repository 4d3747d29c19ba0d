"""`flow` and `app-layer-protocol`."""

from collections.abc import Callable

from epitope.rules.model import TO_CLIENT, TO_SERVER, Rule, Test
from epitope.rules.screen.records import APP_NUMBERS, Field
from epitope.rules.syntax import RuleError, arguments, negation

SIDES = {"to_server": TO_SERVER, "from_client": TO_SERVER, "to_client": TO_CLIENT, "from_server": TO_CLIENT}
APP_SPELLINGS = {"http1": "http", "ssl": "tls"}


def _flow(rule: Rule, value: str) -> None:
    rule.once_each_way = False
    for word in arguments(value.lower()) or ["nothing"]:
        if word in SIDES:
            rule.sides &= {SIDES[word]}
        elif word in ("established", "not_established"):
            rule.established = word == "established"
        elif word in ("only_stream", "no_stream"):
            rule.only_stream, rule.only_packets = word == "only_stream", word == "no_stream"
        elif word in ("only_frag", "no_frag"):
            rule.tests.append(Test(Field.REASSEMBLED, Field.REASSEMBLED, 1, 1, 1, word == "no_frag"))
        elif word != "stateless":
            raise RuleError(f"{word} is not one of its options")


def _app_layer_protocol(rule: Rule, value: str) -> None:
    negated, name = negation(value.lower())
    name = APP_SPELLINGS.get(name, name)
    if name not in APP_NUMBERS:
        raise RuleError(f"the protocol {name} is not supported")
    rule.app_tests.append((name, negated))


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {"flow": _flow, "app-layer-protocol": _app_layer_protocol}
