"""`epitope blocklist`."""

from typing import Annotated, Literal

import typer

import epitope
from epitope.cli.console import complain
from epitope.cli.options import StateFolder


def blocklist(
    form: Annotated[
        Literal["plain", "nftables"], typer.Option("--format", help="An address a line, or sets for `nft -f`.")
    ] = "plain",
    spared: Annotated[
        list[str] | None, typer.Option("--except", metavar="CIDR", help="Never list this. It can be repeated.")
    ] = None,
    state: StateFolder = None,
) -> None:
    """Print the attackers of confirmed incidents. No firewall is changed."""
    from epitope.api.blocklist import blocklist as attackers
    from epitope.outputs.blocklist import nftables_sets, plain_list

    found = attackers(epitope.State(state), spared or ())
    for address, reason in found.left_out.items():
        complain(f"left out {address}: {reason}")
    print((plain_list if form == "plain" else nftables_sets)(found.addresses), end="")
