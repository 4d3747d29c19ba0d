"""`threshold` and `detection_filter`: which of a rule's matches become alerts."""

from collections.abc import Callable

from epitope.rules.memory import Memory, Subject, tracked
from epitope.rules.model import Rule, Threshold
from epitope.rules.syntax import RuleError, allow_only, arguments, integer, labelled

KINDS = ("limit", "threshold", "both")
TRACKS = ("by_src", "by_dst", "by_both", "by_rule", "by_flow")
DETECTION_FILTER = "detection_filter"


def threshold_of(options: dict[str, str], kinds: tuple[str, ...] = KINDS) -> Threshold:
    allow_only(options, "type", "track", "count", "seconds")
    kind, track = options.get("type", "").lower(), options.get("track", "").lower()
    if kind not in kinds or track not in TRACKS:
        raise RuleError(f"it needs a type ({', '.join(kinds)}), a track ({', '.join(TRACKS)}), a count and seconds")
    return Threshold(kind, track, integer(options.get("count", "")), integer(options.get("seconds", "")))


def lets_through(threshold: Threshold, rule: Rule, memory: Memory, subject: Subject) -> bool:
    """Count one match."""
    key, now = (rule.gid, rule.sid, threshold, tracked(threshold.track, subject)), subject.micros
    start, count = memory.thresholds.get(key, (now, 0))
    start, count = (now, 1) if now - start > threshold.seconds * 1_000_000 else (start, count + 1)
    is_reached = count >= threshold.least
    memory.thresholds.put(key, start, 0 if is_reached and threshold.kind == "threshold" else count)
    if threshold.kind in ("limit", DETECTION_FILTER):
        return (count <= threshold.least) == (threshold.kind == "limit")
    return is_reached if threshold.kind == "threshold" else count == threshold.least


def _set(rule: Rule, threshold: Threshold) -> None:
    if rule.threshold:
        raise RuleError("a rule can have only one threshold or detection_filter")
    rule.threshold = threshold


def _threshold(rule: Rule, value: str) -> None:
    _set(rule, threshold_of(labelled(arguments(value))))


def _detection_filter(rule: Rule, value: str) -> None:
    _set(rule, threshold_of(labelled(arguments(value)) | {"type": DETECTION_FILTER}, (DETECTION_FILTER,)))


KEYWORDS: dict[str, Callable[[Rule, str], None]] = {"threshold": _threshold, DETECTION_FILTER: _detection_filter}
