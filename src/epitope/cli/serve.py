"""`epitope serve`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say
from epitope.cli.options import StateFolder


def serve(
    address: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Listen here. Any but loopback needs TLS.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free port.")] = 8430,
    certificate: Annotated[
        Path | None, typer.Option("--tls-cert", metavar="FILE", help="A certificate chain, in PEM.")
    ] = None,
    key: Annotated[Path | None, typer.Option("--tls-key", metavar="FILE", help="Its private key, in PEM.")] = None,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--name", metavar="HOST", help="A name that browsers or sensors use, besides those in the certificate."
        ),
    ] = None,
    upload_megabytes: Annotated[
        int, typer.Option("--max-upload", min=1, metavar="MB", help="The largest file that can be uploaded.")
    ] = 500,
    is_hub: Annotated[
        bool, typer.Option("--hub", help="Also serve sensors. Without --tls-cert, it makes its own certificate.")
    ] = False,
    state: StateFolder = None,
) -> None:
    """Run the analyst's console and the JSON API, and a fleet's hub."""
    from epitope.server.listener import Listener

    largest_upload = upload_megabytes * 10**6
    listener = Listener(epitope.State(state), address, port, certificate, key, names or (), largest_upload, is_hub)
    say(f"The console is at {listener.url}")
    if listener.setup_url:
        say(f"Create the first account at {listener.setup_url}")
    sys.stdout.flush()
    listener.run()
