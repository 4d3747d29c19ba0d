"""`epitope watch`."""

import signal
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import epitope
from epitope.cli.console import complain, say
from epitope.cli.options import Config, HomeNet, StateFolder, settings_from
from epitope.errors import EpitopeError
from epitope.wording import moment

if TYPE_CHECKING:
    from epitope.incidents.model import Incident


def _report(incident: "Incident", is_stored: bool) -> None:
    with suppress(OSError):  # whoever read the output may be gone, or it may be on the full disk
        line = f"{moment(incident.last_seen)}  {incident.severity.upper():8}  {incident.id}  {incident.title}"
        say(line if is_stored else f"{line} (not stored yet)")
        sys.stdout.flush()


def _paths(meaning: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="PATH", readable=False, help=f"{meaning}, as for `scan`. Repeatable.")


def watch(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT...]",
            readable=False,
            help="Growing captures, Zeek or EVE logs, folders of them, or - for a capture on standard input.",
        ),
    ] = None,
    interfaces: Annotated[
        list[str] | None, typer.Option("--interface", "-i", metavar="NAME", help="Capture here. Repeatable.")
    ] = None,
    capture_filter: Annotated[
        str, typer.Option("--filter", metavar="BPF", help="Capture only this, in tcpdump's syntax.")
    ] = "",
    netflow: Annotated[
        str | None, typer.Option(metavar="[ADDRESS:]PORT", help="Collect NetFlow and IPFIX. Default: on loopback.")
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="[ADDRESS:]PORT", help="Serve Prometheus metrics. Default: on loopback.")
    ] = None,
    rules: Annotated[list[Path] | None, _paths("Suricata rules")] = None,
    indicators: Annotated[list[Path] | None, _paths("Indicator lists")] = None,
    defences: Annotated[list[Path] | None, _paths("A firewall's or an IPS's rules")] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A model, in place of the state's.")] = None,
    flows: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write the flows, a Parquet file a minute.")
    ] = None,
    no_heal: Annotated[bool, typer.Option("--no-heal", help="Change no baseline, pool or signature.")] = False,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="What the sensor is called. Default: the host's name.")
    ] = None,
    home_net: HomeNet = None,
    config: Config = None,
    state: StateFolder = None,
) -> None:
    """Watch live traffic, and report each incident as it happens."""
    if not (inputs or interfaces or netflow):
        raise EpitopeError("nothing to watch: give --interface, --netflow, files or folders to follow, or -")
    if capture_filter and not interfaces:
        raise EpitopeError("--filter applies only to --interface")
    from epitope.live.collector import CollectorFeed
    from epitope.live.feed import Feed
    from epitope.live.files import FileFeed
    from epitope.live.sensor import Sensor
    from epitope.live.streams import InterfaceFeed, StreamFeed
    from epitope.live.updates import Given
    from epitope.outputs.metrics import serving_metrics

    networks = settings_from(None, None, home_net).home_net if home_net else None
    given = Given(config, networks, rules or (), indicators or (), defences or (), model)
    files = [path for path in inputs or () if str(path) != "-"]
    if flows and flows.resolve() in [path.resolve() for path in files]:
        raise EpitopeError(f"{flows}: that is one of the inputs; choose another folder for the flows")
    with ExitStack() as stack:
        feeds: list[Feed] = [stack.enter_context(FileFeed(files))] if files else []
        feeds += [StreamFeed()] if len(files) < len(inputs or ()) else []
        feeds += [stack.enter_context(CollectorFeed(netflow))] if netflow else []
        feeds += [stack.enter_context(InterfaceFeed(each, capture_filter)) for each in dict.fromkeys(interfaces or ())]
        sensor = Sensor(epitope.State(state), feeds, given, name=name, heal=not no_heal, flows=flows, report=_report)
        if metrics:
            complain(f"metrics are on port {stack.enter_context(serving_metrics(metrics, sensor.measure))}")
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: sensor.stop()))
        stack.callback(signal.signal, signal.SIGHUP, signal.signal(signal.SIGHUP, lambda *_: sensor.reload()))
        sensor.run()
