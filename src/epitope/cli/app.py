"""The commands, in the order that help lists them."""

from typing import Annotated

import typer

from epitope.cli import (
    accounts,
    blocklist,
    demo,
    families,
    fleet,
    host,
    incidents,
    models,
    rules,
    serve,
    signatures,
    state,
    suppress,
    traffic,
    watch,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"epitope {version('epitope')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find attacks in network traffic, and learn a signature from each one that you confirm."""


for command in (
    demo.demo,
    traffic.scan,
    incidents.incidents,
    incidents.confirm,
    incidents.dismiss,
    incidents.reopen,
    incidents.audit,
    traffic.learn,
    traffic.flows,
    models.train,
    models.score,
    models.evaluate,
    watch.watch,
    serve.serve,
    blocklist.blocklist,
):
    app.command()(command)
app.add_typer(host.app, name="host")
app.add_typer(signatures.app, name="signatures")
app.add_typer(families.app, name="families")
app.add_typer(rules.app, name="rules")
app.add_typer(suppress.app, name="suppress")
app.add_typer(fleet.app, name="fleet")
app.add_typer(accounts.app, name="accounts")
app.add_typer(state.app, name="state")
