"""A site's adjustments to a rule set: classification.config, threshold.config, and lists to enable or disable."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import PurePath
from typing import NamedTuple

from epitope.errors import EpitopeError
from epitope.rules.keywords.regex import Regex
from epitope.rules.keywords.thresholds import threshold_of
from epitope.rules.matching import Scope
from epitope.rules.memory import Subject
from epitope.rules.model import Rule, Threshold
from epitope.rules.ranges import ALL_ADDRESSES, Bounds, Variables, holds
from epitope.rules.syntax import (
    RuleError,
    Statement,
    allow_only,
    integer,
    labelled,
    raw,
    split_outside_brackets,
    statements,
)

CLASSES_FILE, THRESHOLDS_FILE = "classification.config", "threshold.config"
ENABLE_FILE, DISABLE_FILE = "enable.conf", "disable.conf"
TUNING_FILES = (CLASSES_FILE, THRESHOLDS_FILE, ENABLE_FILE, DISABLE_FILE)
DEFAULT_PRIORITY = 3
# For the usual class names, when no classification.config is given.
PRIORITIES = {
    1: "attempted-user unsuccessful-user successful-user attempted-admin successful-admin shellcode-detect "
    "trojan-activity web-application-attack inappropriate-content policy-violation targeted-activity exploit-kit "
    "domain-c2 credential-theft command-and-control",
    2: "bad-unknown attempted-recon successful-recon-limited successful-recon-largescale attempted-dos successful-dos "
    "rpc-portmap-decode suspicious-filename-detect suspicious-login system-call-detect denial-of-service misc-attack "
    "unusual-client-port-connection non-standard-protocol web-application-activity default-login-attempt "
    "external-ip-check pup-activity social-engineering coin-mining",
    4: "tcp-connection",
}
SUPPRESS_TRACKS = {"by_src": (0,), "by_dst": (2,), "by_either": (0, 2)}


class Text(NamedTuple):
    origin: str
    content: str

    def is_named(self, name: str) -> bool:
        return self.origin.endswith(name)


class Silence(NamedTuple):
    places: tuple[int, ...]  # in a subject's ends
    addresses: Bounds

    def covers(self, subject: Subject) -> bool:
        return any(holds(self.addresses, subject.ends[place]) for place in self.places)


@dataclass
class RuleList:
    """The rules that a list names: by `sid` or `gid:sid`, `re:EXPRESSION`, or `group:FILE`."""

    sids: set[int]
    expressions: list[Regex]
    groups: list[str]

    def add(self, line: str) -> None:
        kind, _, value = line.partition(":")
        if kind == "re":
            self.expressions.append(Regex(value.strip().strip('"'), "i"))
        elif kind == "group":
            self.groups.append(value.strip().removesuffix(".rules") + ".rules")
        else:
            numbers = (each.split(":")[:2][-1] for each in line.partition("#")[0].replace(",", " ").split())
            self.sids.update(map(integer, numbers))

    def names(self, statement: Statement) -> bool:
        return (
            (bool(self.sids) and statement.sid in self.sids)
            or any(fnmatch(PurePath(statement.origin).name, PurePath(group).name) for group in self.groups)
            or any(each.find(raw(statement.text), 0, Scope()) for each in self.expressions)
        )


class Tuning:
    def __init__(self, texts: Iterable[Text], variables: Variables) -> None:
        self._variables = variables
        self._classes = {name: (name, rank) for rank, names in PRIORITIES.items() for name in names.split()}
        self._thresholds: dict[tuple[int, int], Threshold] = {}
        self._silences: dict[tuple[int, int], list[Silence]] = {}
        self._enabled, self._disabled = RuleList(set(), [], []), RuleList(set(), [], [])
        readers = self._add_class, self._add_threshold, self._enabled.add, self._disabled.add
        for text in texts:
            for name, read in zip(TUNING_FILES, readers, strict=True):
                for line in statements(text.content, text.origin) if text.is_named(name) else ():
                    try:
                        if line.enabled:
                            read(line.text)
                    except RuleError as error:
                        raise EpitopeError(f"{line.origin}, line {line.line}: {error}") from None

    def wants(self, statement: Statement) -> bool:
        """A rule on both lists is enabled, so that one can be kept out of a disabled group."""
        return self._enabled.names(statement) or (statement.enabled and not self._disabled.names(statement))

    def classify(self, rule: Rule) -> tuple[str, int]:
        """Its category and priority."""
        category, priority = self._classes.get(rule.classtype, (rule.classtype, DEFAULT_PRIORITY))
        return category, priority if rule.priority is None else rule.priority

    def threshold(self, rule: Rule) -> Threshold | None:
        """A line for the rule replaces its own threshold; a line for all rules does not."""
        general = self._thresholds.get((rule.gid, 0)) or self._thresholds.get((0, 0))
        return self._thresholds.get((rule.gid, rule.sid)) or rule.threshold or general

    def silences(self, rule: Rule) -> list[Silence]:
        return [each for key in ((rule.gid, rule.sid), (rule.gid, 0), (0, 0)) for each in self._silences.get(key, ())]

    def _add_class(self, line: str) -> None:
        directive, _, rest = line.partition(":")
        name, *description, priority = rest.split(",") if rest.count(",") > 1 else ("", "")
        if directive.split() != ["config", "classification"] or not name:
            raise RuleError("not of the form config classification: name,description,priority")
        self._classes[name.strip().lower()] = ",".join(description).strip(), integer(priority)

    def _add_threshold(self, line: str) -> None:
        command, rest, *_ = *line.split(None, 1), ""
        options = labelled(split_outside_brackets(rest, ","))
        if command not in ("threshold", "event_filter", "suppress"):
            raise RuleError(f"{command[:30]} is not supported; only threshold, event_filter and suppress are")
        key = integer(options.pop("gen_id", "")), integer(options.pop("sig_id", ""))
        if command != "suppress":
            self._thresholds[key] = threshold_of(options)
            return
        allow_only(options, "track", "ip")
        if options and (options.get("track") not in SUPPRESS_TRACKS or not options.get("ip")):
            raise RuleError(f"it needs a track ({', '.join(SUPPRESS_TRACKS)}) and an ip, or neither")
        addresses = self._variables.addresses(options["ip"]) if options else ALL_ADDRESSES
        self._silences.setdefault(key, []).append(Silence(SUPPRESS_TRACKS[options.get("track", "by_src")], addresses))
