"""Incidents and signatures for a terminal. Everything is `Text`, so nothing from traffic is read as markup."""

from collections.abc import Sequence
from typing import Any

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from epitope.detect.signatures import Signature, Standing
from epitope.incidents.model import Incident
from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Severity, Status
from epitope.wording import counted, duration, listed, moment, printable, volume

STYLES = {
    Severity.LOW: "dim",
    Severity.MEDIUM: "yellow",
    Severity.HIGH: "bold red",
    Severity.CRITICAL: "bold white on red",
}
INDENT = (0, 0, 0, 9)


def plain(text: object, style: str = "") -> Text:
    return Text(printable(str(text)), style, overflow="fold")


def _headline(incident: Incident) -> Text:
    verdict = "" if incident.status == Status.OPEN else f" ({incident.status})"
    verdict += " (covered)" if incident.covered_by else ""
    severity = plain(incident.severity.upper(), STYLES[incident.severity])
    return Text.assemble(severity, " " * (9 - len(severity)), plain(incident.title + verdict, "bold"))


def _hosts(hosts: list[str], count: int, names: dict[str, str], most: int) -> str:
    return listed([f"{host} ({names[host]})" if host in names else host for host in hosts], count, most)


def incident_list(incidents: Sequence[Incident], most: int) -> RenderableType:
    parts: list[RenderableType] = []
    for incident in incidents[:most]:
        named = [f"{host} is {name}" for host, name in incident.names.items() if name not in incident.explanation][:2]
        footer = "  ".join([incident.id, moment(incident.first_seen), *incident.techniques, *named])
        parts += [
            _headline(incident),
            Padding(Group(plain(incident.explanation), plain(footer, "dim")), INDENT, expand=False),
            "",
        ]
    if len(incidents) > most:
        parts.append(plain(f"... and {len(incidents) - most:,} more, none of them more severe.\n".strip(), "dim"))
    return Group(*parts)


def scan_totals(summary: dict[str, Any]) -> Text:
    found = [f"{count} {severity}" for severity, count in summary["incidents"].items() if count]
    hidden = [f"{summary[why]} {why}" for why in ("suppressed", "dismissed") if summary[why]]
    records, flows = counted(summary["records"]["read"], summary["record"]), counted(summary["flows"], "flow")
    size = f"{records} ({volume(summary['bytes'])}, {flows})"
    verdict = f"Found {listed(found, most=4)} in {size}." if found else f"Nothing to report in {size}."
    return plain(verdict + (f" Not shown: {listed(hidden)}." if hidden else ""), "" if found else "green")


def _fields(**fields: object) -> Table:
    grid = Table.grid(padding=(0, 2))
    for name, value in fields.items():
        if value:
            grid.add_row(plain(name.replace("_", " ").capitalize(), "dim"), plain(value))
    return grid


def incident_details(incident: Incident) -> RenderableType:
    fields = _fields(
        id=incident.id,
        when=f"{moment(incident.first_seen)} to {moment(incident.last_seen)}",
        actors=_hosts(incident.actors, incident.actor_count, incident.names, 10),
        targets=_hosts(incident.targets, incident.target_count, incident.names, 10),
        flows=f"{incident.flows:,}",
        found_by=", ".join([*incident.stages, *incident.signatures]),
        techniques=", ".join(incident.techniques),
        evidence="; ".join(f"{name.replace('_', ' ')}: {value}" for name, value in incident.evidence.items()),
    )
    return Group(_headline(incident), plain(incident.explanation), "", fields)


def signature_details(signature: Signature) -> RenderableType:
    test = signature.validation
    style = "bold green" if signature.standing == Standing.ACTIVE else "bold yellow"
    conditions = (plain(f"  {'and' if index else 'if '} {each}") for index, each in enumerate(signature.conditions))
    fields = _fields(
        why=signature.note,
        learned_from=f"{signature.source}; "
        f"it matches {test.attack_hits:,} of {counted(test.attack_flows, 'sampled flow')}",
        tested_on=f"{counted(test.benign_flows, 'ordinary flow')} ({test.same_service_flows:,} of its service); "
        f"it matches {test.benign_hits:,}",
        false_alarms=f"under {test.false_alarm_bound:.2%} of flows like those" if test.benign_flows else "unknown",
        alerts_at=f"{counted(signature.least_flows, 'matching flow')} from one source",
        served=f"{duration(signature.service.seconds)} and {counted(signature.service.flows, 'flow')}"
        if signature.service.flows
        else "",
        hits=counted(signature.hits, "flow") if signature.hits else "",
    )
    return Group(
        Text.assemble(
            plain(signature.id, "bold"), " ", plain(signature.standing, style), " ", plain(signature.describes)
        ),
        *conditions,
        Padding(fields, (0, 0, 0, 2), expand=False),
    )


def table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> Table:
    grid = Table(*headings, box=None, header_style="dim", pad_edge=False)
    grid.columns[0].no_wrap = True
    for row in rows:
        grid.add_row(*map(plain, row))
    return grid


def signature_list(signatures: Sequence[Signature]) -> Table:
    rows = [(s.id, s.standing, s.describes, f"{s.hits:,}", "; ".join(map(str, s.conditions))) for s in signatures]
    return table(("Id", "Standing", "Catches", "Hits", "Conditions"), rows)


def suppression_list(suppressions: Sequence[Suppression]) -> Table:
    rows = [(s.id, s.scope, f"{s.hits:,}", moment(s.expires) if s.expires else "never", s.reason) for s in suppressions]
    return table(("Id", "Silences", "Hits", "Expires", "Reason"), rows)
