"""`epitope demo`: the whole loop, on synthetic traffic, in a state of its own."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

import epitope
from epitope.cli.console import say, show
from epitope.errors import EpitopeError
from epitope.files import write_file
from epitope.incidents.terms import Kind, Stage


def demo(
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the captures and reports here.")] = None,
) -> None:
    """See the whole loop, on synthetic traffic."""
    from epitope.outputs import terminal
    from epitope.synthetic.story import story

    def step(words: str) -> None:
        show("", terminal.plain(words, "bold cyan"))

    def scan(name: str, *stages: Stage) -> "epitope.ScanResult":
        result = epitope.scan(folder / f"{name}.pcap", state=state, out=out and out / name, only=stages or tuple(Stage))
        show(terminal.incident_list(result.incidents, 5), terminal.scan_totals(result.summary))
        return result

    with tempfile.TemporaryDirectory() as scratch:
        folder, state = out or Path(scratch), epitope.State(Path(scratch) / "state")
        say("All traffic in this demo is synthetic: Epitope writes it to files, and sends nothing.")
        for name, capture in story().items():
            write_file(folder / f"{name}.pcap", capture)
        step("1. Learn an ordinary Monday at a small office (epitope learn monday.pcap)")
        say(f"The baseline rests on {epitope.learn(folder / 'monday.pcap', state).flows:,} flows.")
        step("2. Tuesday brings a port scan, and an implant that nothing knows yet (epitope scan tuesday.pcap)")
        unknown = next((each for each in scan("tuesday").incidents if each.kind == Kind.ANOMALY), None)
        if not unknown:
            raise EpitopeError("the demo's unknown attack was not found; please report this")
        step(f"3. A person confirms the anomaly, and it becomes a signature (epitope confirm {unknown.id})")
        show(*map(terminal.signature_details, state.confirm(unknown.id)))
        step(
            "4. On Wednesday it is back, on another host, server and port (epitope scan --only learned wednesday.pcap)"
        )
        scan("wednesday", Stage.LEARNED)
    say()
    say("Now try your own: epitope scan CAPTURE --out report")
