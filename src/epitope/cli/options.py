"""Arguments that several commands share."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import epitope
from epitope.errors import EpitopeError

if TYPE_CHECKING:
    from epitope.settings import Settings

Inputs = Annotated[
    list[str],  # a `Path` would spoil a URL
    typer.Argument(metavar="INPUT...", help="Captures, flow logs, folders of them, or - for standard input."),
]
StateFolder = Annotated[
    Path | None,
    typer.Option("--state", metavar="DIR", help="The state folder. Default: $EPITOPE_STATE, else your data folder."),
]
Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Settings, in TOML. Default: epitope.toml in the state folder.")
]
HomeNet = Annotated[
    str | None,
    typer.Option(metavar="CIDRS|any", help="Your own networks, with commas between. Default: the private ranges."),
]
Workers = Annotated[int, typer.Option(min=1, metavar="N", help="Threads for the flow table. The results are the same.")]
Netflow = Annotated[bool, typer.Option("--netflow", help="Read the NetFlow and IPFIX records that the captures carry.")]
Spark = Annotated[
    str | None, typer.Option(metavar="MASTER", help="Run on this Spark cluster, such as spark://host:7077 or local[4].")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def id_of(noun: str) -> typer.models.ArgumentInfo:
    return typer.Argument(metavar="ID", help=f"The {noun}'s id, or enough of its start.")


def command(name: str, master: str | None) -> Any:
    """A function of the API, or the one of that name on a Spark cluster."""
    return partial(getattr(import_module("epitope.spark"), name), master) if master else getattr(epitope, name)


def settings_from(config: Path | None, state: "epitope.State | None", home_net: str | None = None) -> "Settings":
    settings = epitope.load_settings(config) if config else state.settings() if state else epitope.Settings()
    try:
        return replace(settings, home_net=tuple(home_net.strip("[]").split(","))) if home_net else settings
    except ValueError as error:
        raise EpitopeError(f"--home-net: {error}") from None
