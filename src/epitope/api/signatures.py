"""Signatures from samples found elsewhere, and to and from files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from epitope.api.state import State
from epitope.detect.conditions import BOUNDS, Subject
from epitope.detect.draws import drawn
from epitope.detect.samples import POOL_FLOWS
from epitope.detect.signatures import MOST_CONDITIONS, Signature, Standing
from epitope.errors import EpitopeError
from epitope.files import naming_errors
from epitope.flows.features import FEATURES
from epitope.flows.schema import FLOW_SCHEMA
from epitope.healing import exchange, suricata
from epitope.healing.cover import blank, cover
from epitope.healing.validate import Judge
from epitope.healing.vocabulary import FLOWS, of_table
from epitope.sources.inputs import Paths
from epitope.sources.tables.rows import Reading, Rows
from epitope.wording import listed, printable

LARGEST_FILE = 16 << 20


def _sample(source: Rows, state: State, numeric: dict[str, bool] | None = None) -> pl.DataFrame:
    if not source.is_traffic:
        rows = source.whole(Reading(numeric=numeric or {}))
        return rows.sample(POOL_FLOWS, seed=0) if len(rows) > POOL_FLOWS else rows
    flows = FLOW_SCHEMA.to_frame()
    for batch in source.as_traffic().batches(state.settings().flows, flows_only=True):
        flows = drawn(pl.concat([flows, batch.flows]), POOL_FLOWS)
    return flows.sort("start", "flow_id")


def _benign(
    given: Paths | None, state: State, subject: Subject, numeric: dict[str, bool] | None = None
) -> pl.DataFrame:
    if given and subject != "calls":
        if (source := Rows(given)).is_traffic != (subject == "flows"):
            raise EpitopeError(
                f"{source}: the benign rows must be {'traffic' if subject == 'flows' else 'a table'} too"
            )
        return _sample(source, state, numeric)
    return pl.DataFrame() if subject == "table" else state.benign_rows(subject)


def learn_signatures(
    attack: Paths, state: State, benign: Paths | None = None, name: str | None = None
) -> list[Signature]:
    """All of `attack` is taken to be one attack. Without `benign`, the state's pool stands for what is normal."""
    from epitope.api.models import naming
    from epitope.designs.columns import Choice, learnable
    from epitope.sources.tables.layouts import OTHER

    source, vocabulary = Rows(attack), FLOWS
    theirs = _benign(benign, state, "flows" if source.is_traffic else "table")
    if not source.is_traffic and not benign:
        raise EpitopeError(f"{source}: a table needs benign rows with the same columns; give --benign")
    ours = _sample(
        source, state, None if source.is_traffic else {c.name: c.dtype.is_numeric() for c in theirs if c.count()}
    )
    if ours.is_empty():
        raise EpitopeError(f"{source}: there are no flows")
    if not source.is_traffic:
        with naming(source):
            shared = theirs.select(name for name in theirs.columns if name in ours.columns)
            theirs = learnable(shared, source.layout or OTHER, Choice(), [])
        ours, vocabulary = ours.select(theirs.columns).cast(theirs.schema), of_table(theirs)
    like = blank(printable(name or "unknown attack"), origin=f"the sample {printable(source.inputs[0].path.name)}")
    known = [
        each for each in state.signatures() if each.standing == Standing.ACTIVE and each.fits(ours, vocabulary.subject)
    ]
    learned = cover(ours, theirs, vocabulary, like, known)
    return state.save_signatures(learned, f"learned from {like.origin}")


def read_signatures(path: str | Path) -> list[Signature]:
    """From a signature file, or the C5.0 rules of a model. They are untested candidates."""
    with naming_errors(path), Path(path).open("rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if content[8:9] == b"{" and content[4:8] == bytes(4):  # safetensors starts with the length of its JSON
        from epitope.designs.trained import TrainedDesign, load_model
        from epitope.healing.model_rules import rules_as_signatures

        rules = rules_as_signatures(load_model(path, TrainedDesign), f"the C5.0 rules in {printable(Path(path).name)}")
        return [each for each in rules if _is_fit_to_serve(each)]
    if len(content) > LARGEST_FILE:
        raise EpitopeError(f"{path}: a signature file can be at most {LARGEST_FILE >> 20} MB")
    return exchange.from_text(content, str(path))


def _is_fit_to_serve(rule: Signature) -> bool:
    vocabulary = FLOWS if rule.subject == "flows" else of_table(pl.DataFrame())
    names = [each.feature for each in rule.conditions]
    if rule.subject == "flows" and not all(
        each.feature in FLOWS.features and FEATURES[each.feature].is_quantity == (each.test in BOUNDS)
        for each in rule.conditions
    ):
        return False
    return len(names) <= MOST_CONDITIONS and not all(map(vocabulary.is_weak, rule.conditions))


def adopt(signatures: Sequence[Signature], state: State, why: str, benign: Paths | None = None) -> list[Signature]:
    """Test signatures from elsewhere on this network's benign rows, and store those that are new here."""
    here = {each.id for each in state.signatures(everything=True) if each.standing != Standing.CANDIDATE}
    new, adopted = [each for each in signatures if each.id not in here], []
    for subject in {each.subject for each in new}:
        own = [each for each in new if each.subject == subject]
        numeric = {test.feature: test.test in BOUNDS for each in own for test in each.conditions}
        judge = Judge(_benign(benign, state, subject, numeric), subject)
        adopted += [judge.adopted(each) if each.fits(judge.benign, subject) else _untested(each) for each in own]
    return state.save_signatures(adopted, why)


def _untested(signature: Signature) -> Signature:
    return replace(signature, note="there were no benign rows with its columns to test it on; import it with --benign")


def import_signatures(path: str | Path, state: State, benign: Paths | None = None) -> list[Signature]:
    found = read_signatures(path)
    if not found:
        raise EpitopeError(f"{path}: it holds no signatures, nor C5.0 rules that are short and exact enough to be some")
    return adopt(found, state, f"imported from {Path(path).name}", benign)


def export_signatures(
    state: State, ids: Sequence[str] = (), as_rules: bool = False, beside: Paths = ()
) -> tuple[str, list[str]]:
    """The text of those named, or of all active ones; and why any could not be a rule.

    Rules take sids that the state's rules, and those in `beside`, do not use.
    """
    chosen = [state.signature(each) for each in ids] or [s for s in state.signatures() if s.standing == Standing.ACTIVE]
    if not as_rules:
        return exchange.to_text(chosen), []
    from epitope.api.evidence import with_stored
    from epitope.sources.texts import read_texts

    texts = read_texts(paths) if (paths := with_stored(beside, state, "rules")) else ()
    theirs = (line for _, text in texts for line in text.splitlines() if 'msg:"Epitope sig-' not in line)
    taken = {int(sid) for line in theirs for sid in re.findall(r"\bsid\s*:\s*(\d{1,10})", line)}
    rules, refusals = list[str](), []
    for signature in chosen:
        try:
            rules += suricata.numbered(signature, taken)
        except suricata.Inexpressible as cause:
            refusals.append(f"{signature.id}: {cause}")
    if refusals and not rules:
        raise EpitopeError(listed(refusals))
    return "".join(f"{rule}\n" for rule in rules), refusals
