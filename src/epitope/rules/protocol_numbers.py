"""IP protocols, by the names that rules and firewalls give them."""

from epitope.flows.schema import PROTOCOL_NAMES

PROTOCOLS = {name.lower(): number for number, name in PROTOCOL_NAMES.items() if number < 256}
PROTOCOLS |= {"ipv6": 41, "ah": 51, "icmpv6": 58}
