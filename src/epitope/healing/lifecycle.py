"""How a signature's standing changes with no person: through shadow to active, and at last to retired."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from epitope.detect.signatures import Service, Signature, Standing
from epitope.settings import Healing
from epitope.wording import counted, duration, listed

SPIKE, LEAST_SPIKE = 20, 200  # times the usual rate of hits, and flows


@dataclass(frozen=True)
class Stretch:
    """Some traffic that signatures were run over. Times are in seconds since 1970."""

    first: float
    last: float
    flows: int
    suspects: Collection[str]  # the actors of incidents that no signature raised


def shadowed(signature: Signature, suspects: Collection[str], now: float, settings: Healing) -> Signature:
    """A new signature that no person vouched for."""
    if signature.standing != Standing.ACTIVE:
        return signature
    if (own := signature.validation.same_service_flows) < settings.same_service_flows:
        note = f"it was tested on {counted(own, 'flow')} of its own service, too few to go on without a person"
        return replace(signature, standing=Standing.CANDIDATE, note=note)
    service = Service(until=now, suspects=tuple(sorted(suspects)))
    return replace(signature, standing=Standing.SHADOW, service=service, note="it raises nothing until it has served")


def after(signature: Signature, stretch: Stretch, hits: int, sources: Collection[str], settings: Healing) -> Signature:
    """Time that it has served before counts once, so scanning a file again promotes nothing."""
    old = signature.service
    strangers = sorted(set(sources) - {*old.suspects, *stretch.suspects})
    if signature.standing == Standing.SHADOW and strangers:
        note = f"in shadow it matched {listed(strangers)}, which nothing else suspects"
        return replace(signature, standing=Standing.CANDIDATE, note=note)
    if stretch.last <= old.until:
        return signature
    seconds = stretch.last - max(stretch.first, old.until)
    flows = round(stretch.flows * seconds / (stretch.last - stretch.first)) if seconds else stretch.flows
    idle = 0 if hits else old.idle_seconds + seconds
    new = Service(stretch.last, old.seconds + seconds, old.flows + flows, old.hits + hits, idle, old.suspects)
    signature = replace(signature, service=new)
    if signature.standing == Standing.SHADOW:
        if new.seconds < 3600 * settings.shadow_hours or new.flows < settings.shadow_flows:
            return signature
        note = f"it served {duration(new.seconds)} and {counted(new.flows, 'flow')} in shadow with no stray hit"
        return replace(signature, standing=Standing.ACTIVE, note=note)
    if idle > 86400 * settings.idle_days:
        return replace(signature, standing=Standing.RETIRED, note=f"it matched nothing in {duration(idle)} of traffic")
    if old.seconds > seconds and hits >= max(LEAST_SPIKE, SPIKE * old.hits * seconds / old.seconds):
        return replace(signature, note=f"review it: {counted(hits, 'hit')} at once is an outbreak, or it is too broad")
    return signature
