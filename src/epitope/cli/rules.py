"""`epitope rules`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import epitope
from epitope.cli.console import say
from epitope.cli.options import AsJson, Config, HomeNet, StateFolder, settings_from
from epitope.errors import EpitopeError
from epitope.wording import counted

if TYPE_CHECKING:
    from epitope.rules.compiled import RuleSet

app = typer.Typer(help="Check and fetch Suricata rules.", no_args_is_help=True)


def _totals(rules: "RuleSet") -> str:
    index = rules.index
    return f"{counted(len(rules), 'rule')} loaded, {len(index.refusals):,} refused, {index.disabled:,} disabled."


@app.command()
def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", readable=False, help="Files, folders or archives. Default: the state's."),
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if any rule is refused.")] = False,
    as_json: AsJson = False,
    home_net: HomeNet = None,
    config: Config = None,
    state: StateFolder = None,
) -> None:
    """Say which rules load, and why the others do not."""
    from epitope.api.rules import RULES_FOLDER, load_rules, require_some

    kept = epitope.State(state)
    if not paths and not (kept.folder / RULES_FOLDER).is_dir():
        raise EpitopeError(f"{kept.folder} holds no rules; name some, or run `epitope rules update`")
    paths = paths or [kept.folder / RULES_FOLDER]
    rules = load_rules(paths, settings_from(config, kept, home_net))
    refusals = rules.index.refusals
    if as_json:
        refused = [each._asdict() for each in refusals]
        print(json.dumps({"loaded": len(rules), "disabled": rules.index.disabled, "refused": refused}))
    else:
        for line in (*map(str, refusals), _totals(rules)):
            say(line)
    require_some(rules, paths)
    if strict and refusals:
        raise typer.Exit(1)


@app.command()
def update(
    url: Annotated[str | None, typer.Argument(help="A rule file or tar archive. Default: ET Open.")] = None,
    state: StateFolder = None,
) -> None:
    """Fetch a rule set, for this state's later scans to use."""
    from epitope.api.rules import ET_OPEN, update_rules

    path, rules = update_rules(epitope.State(state), url or ET_OPEN)
    say(f"Saved {path}. In this state: {_totals(rules)}")
