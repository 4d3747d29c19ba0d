"""The attackers of a state's confirmed incidents."""

import ipaddress
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from epitope.api.state import State
from epitope.errors import EpitopeError
from epitope.incidents.model import Incident
from epitope.incidents.network import within
from epitope.outputs.blocklist import Address, gateways, in_order, proven, resolvers, suspects
from epitope.store import incidents, normal, suppressions
from epitope.store.database import reading
from epitope.store.queue import Query, View


@dataclass(frozen=True)
class Blocklist:
    addresses: list[Address]
    left_out: dict[str, str]  # the reason, by address


def _confirmed(state: State) -> Iterator[Incident]:
    query = Query(View.CONFIRMED, limit=500)
    while True:
        page = state.find(query)
        yield from page.incidents
        if not page.next:
            return
        query = replace(query, after=page.next)


def blocklist(state: State, spared: Sequence[str] = ()) -> Blocklist:
    """`spared` holds addresses and networks that are never listed."""
    try:
        spared = [str(ipaddress.ip_network(each.strip(), strict=False)) for each in spared]
    except ValueError as error:
        raise EpitopeError(str(error)) from None
    home_net = state.settings().home_net
    with reading(state.folder) as db:
        pool, silencers, seen_scans = normal.benign_flows(db), suppressions.in_force(db), set()
    named, certain = set[str](), set[str]()
    resolving, routing = resolvers(pool), gateways(pool, home_net)
    for incident in _confirmed(state):
        if any(each.matches(incident) for each in silencers):
            continue
        with reading(state.folder) as db:
            flows, scan = incidents.flows_of(db, incident), incidents.scan_of(db, incident)
            around = flows.clear() if scan in seen_scans else incidents.flows_around(db, incident)
        seen_scans.add(scan)
        named |= suspects(incident)
        certain |= proven(incident, flows)
        resolving |= resolvers(around)
        routing |= gateways(around.vstack(flows), home_net)
    reasons = {
        "its traffic could have been forged": named - certain,
        "it is one of the site's resolvers": resolving,
        "it is one of the site's gateways": routing,
        "it was excepted": {host for host in named if within(host, spared)},
    }
    left_out = {host: reason for reason, hosts in reasons.items() for host in sorted(hosts & named)}
    return Blocklist(in_order(named - left_out.keys()), left_out)
