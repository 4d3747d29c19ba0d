"""Following incidents from one review to the next, so that each keeps its id while it grows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from epitope.detect.confirmation import CONFIRMED_BY
from epitope.incidents.grouping import same_traffic
from epitope.incidents.model import Incident, id_for
from epitope.incidents.terms import Kind, Severity

MOST_FOLLOWED = 10_000
STALE_AFTER = timedelta(hours=2)
# Two findings that differ in one of these are two activities.
DISTINCTIONS = ("list", "matched", "family")


@dataclass
class Changes:
    changed: list[Incident] = field(default_factory=list)  # new ones too
    news: list[Incident] = field(default_factory=list)  # those that are new, or more severe than before
    ids: dict[str, str] = field(default_factory=dict)  # from what the engine called each to what it is called


def _sids(incident: Incident) -> set[str]:
    return set(str(incident.evidence.get("sids", "")).split())


def _may_continue(old: Incident, new: Incident) -> bool:
    causes = [(_sids(each) or set(each.signatures if each.kind == Kind.LEARNED else ())) for each in (old, new)]
    return (
        ("folded" in old.evidence) == ("folded" in new.evidence)
        and all(old.evidence.get(name) == new.evidence.get(name) for name in DISTINCTIONS)
        and (bool(causes[0] & causes[1]) or not any(causes))
        and same_traffic(old, new)
    )


def _likeness(old: Incident, new: Incident) -> tuple[bool, bool, int, datetime]:
    hosts = {*old.actors, *old.targets} & {*new.actors, *new.targets}
    return old.domain == new.domain, old.first_seen == new.first_seen, len(hosts), old.last_seen


def _is_worse(old: Incident, new: Incident) -> bool:
    return new.severity.rank > old.severity.rank


def _has_grown(old: Incident, new: Incident) -> bool:
    has_more_evidence = set(new.stages) - set(old.stages) or CONFIRMED_BY in new.evidence.keys() - old.evidence.keys()
    return new.last_seen > old.last_seen or new.flows > old.flows or bool(has_more_evidence) or _is_worse(old, new)


def _continued(old: Incident, new: Incident) -> Incident:
    """The engine forgets an incident's start, and what had ranked it higher. The record does not."""
    return replace(
        new,
        id=old.id,
        severity=new.severity if _is_worse(old, new) else old.severity,
        flows=max(old.flows, new.flows),
        traffic=replace(new.traffic, start=min(old.first_seen, new.first_seen), end=max(old.last_seen, new.last_seen)),
    )


class Ledger:
    def __init__(self, earlier: Iterable[Incident] = ()) -> None:
        self.incidents = {each.id: each for each in earlier}
        self._ids: dict[str, str] = {}

    def suspects(self) -> set[str]:
        serious = (each for each in self.incidents.values() if each.severity != Severity.LOW)
        return {host for each in serious if each.kind != Kind.LEARNED for host in each.actors}

    def update(
        self, found: Sequence[Incident], fresh_since: datetime | None = None, dismissed: Collection[str] = ()
    ) -> Changes:
        """`fresh_since` is the time of the earliest record that the last review had not seen."""
        changes, earlier = Changes(), self._pair(found)
        for new in found:
            old = earlier.get(new.id)
            if old and old.id in dismissed and (_is_worse(old, new) or _sids(new) - _sids(old)):
                del self.incidents[old.id]  # the verdict was on something else
                kept = replace(new, id=id_for((new.id, old.id)), evidence=new.evidence | {"follows": old.id})
                old = None
            elif old:
                kept = _continued(old, new) if _has_grown(old, new) else old
            elif fresh_since and new.last_seen < fresh_since - STALE_AFTER:
                continue  # the remains of something that is being forgotten
            else:
                kept = new
            changes.ids[new.id] = kept.id
            if kept is not old:
                self.incidents[kept.id] = kept
                changes.changed.append(kept)
                changes.news += [kept] * (not old or _is_worse(old, kept))
        for each in (each for each in changes.changed if CONFIRMED_BY in each.evidence):
            words = str(each.evidence[CONFIRMED_BY]).split(" ")
            each.evidence[CONFIRMED_BY] = " ".join(changes.ids.get(word, word) for word in words)
        self._ids = changes.ids
        return changes

    def forget(self, before: datetime) -> None:
        """Those that the engine no longer finds, and that ended before a time or are too many."""
        current = set(self._ids.values())
        past = sorted((e for e in self.incidents.values() if e.id not in current), key=lambda each: each.last_seen)
        for place, each in enumerate(past):
            if each.last_seen < before or place < len(past) - MOST_FOLLOWED:
                del self.incidents[each.id]

    def _pair(self, found: Sequence[Incident]) -> dict[str, Incident]:
        """The earlier incident that each continues. None is continued twice."""
        pairs, free = {}, dict(self.incidents)
        for new in found:
            if old := free.pop(self._ids.get(new.id, new.id), None):
                pairs[new.id] = old
        if unpaired := [each for each in found if each.id not in pairs]:
            by_host: dict[tuple[Kind, str], list[Incident]] = defaultdict(list)
            for old in free.values():
                for host in (*old.actors, *old.targets):
                    by_host[old.kind, host].append(old)
            for new in unpaired:
                near = {old.id: old for host in (*new.actors, *new.targets) for old in by_host[new.kind, host]}
                if alike := [old for old in near.values() if old.id in free and _may_continue(old, new)]:
                    pairs[new.id] = free.pop(max(alike, key=lambda old: _likeness(old, new)).id)
        return pairs
