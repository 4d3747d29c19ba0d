import json
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import epitope
from epitope.capture.packets import FIN, PSH, URG
from epitope.detect.conditions import Condition
from epitope.detect.signature_index import SignatureIndex
from epitope.healing import exchange
from epitope.healing.cover import blank, cover
from epitope.healing.vocabulary import of_table
from epitope.synthetic.payloads import dns_query
from epitope.synthetic.story import office, port_scan
from epitope.synthetic.wire import Wire
from tests.healing.test_unattended import with_implant
from tests.models.rows import table
from tests.support import CLIENT, SERVER, incidents, only, saved

HEAD = 'format = "epitope-signatures"\nversion = 1\n'
ROWS = table(9000).drop("time", "src_ip")
NORMAL, FLOODS = (ROWS.filter(label=name).drop("label") for name in ("normal", "flood"))


def share(rows, signatures):
    return rows.select(pl.any_horizontal(each.matches() for each in signatures).mean()).item()


@pytest.mark.parametrize("wrong", [0, 6, 15])
def test_signatures_survive_wrong_confirmations(wrong):
    confirmed = pl.concat([FLOODS[: 30 - wrong], NORMAL[3000 : 3000 + wrong]])
    [signature] = (each for each in cover(confirmed, NORMAL[:3000], of_table(NORMAL), blank("flood")) if not each.note)
    assert (share(FLOODS[30:], [signature]) > 0.98, share(NORMAL[3100:], [signature])) == (True, 0)


def test_a_decoy_that_normal_rows_share_is_not_learned():
    """The attacker keeps a column in a narrow range that is common enough, hoping for false alarms later."""
    decoyed = FLOODS[:30].with_columns(noise=0.99)
    signatures = cover(decoyed, NORMAL[:3000], of_table(NORMAL), blank("flood"))
    assert (share(FLOODS[30:], signatures) > 0.98, share(NORMAL[3000:], signatures)) == (True, 0)
    assert cover(FLOODS[30:60], NORMAL[:3000], of_table(NORMAL), blank("flood"), signatures) == []


bounds = st.builds(
    Condition,
    st.sampled_from(["size", "noise"]),
    st.sampled_from(["at least", "at most"]),
    st.sampled_from([0.5, 400.0, ROWS["size"][0]]),
)
texts = st.builds(
    Condition,
    st.just("service"),
    st.sampled_from(["is", "is not", "contains", "starts with"]),
    st.sampled_from([("http",), ("dns", "s"), ("e",)]),
)


@given(st.lists(st.lists(bounds | texts, min_size=1, max_size=3), min_size=1, max_size=70))
def test_the_index_matches_what_each_signature_does(lists):
    rows, signatures = ROWS[:300], [replace(blank("x"), conditions=tuple(each), subject="table") for each in lists]
    plain = rows.select(each.matches().alias(str(at)) for at, each in enumerate(signatures)).to_numpy()
    assert np.array_equal(SignatureIndex(signatures).matches(rows), np.nonzero(plain))


def test_a_table_signature_is_learned_and_then_scores(state, tmp_path):
    for name, rows in (("attack", FLOODS[:30]), ("benign", NORMAL[:3000]), ("new", ROWS[-400:])):
        rows.write_csv(tmp_path / name)
    epitope.learn_signatures(tmp_path / "attack", state, tmp_path / "benign", "flood")
    epitope.score(tmp_path / "new", tmp_path / "out.csv", state=state)
    scores = pl.read_csv(tmp_path / "out.csv")
    assert (scores["family"] == "flood").equals(ROWS[-400:]["label"] == "flood")
    assert set(scores["stage"]) == {"learned", None}


def test_a_signature_travels_in_a_file_and_is_tested_again(state, days, tmp_path):
    epitope.learn(days / "monday.pcap", state)
    wire = Wire()
    port_scan(wire, 0, CLIENT, SERVER, 100, flags=FIN | PSH | URG)
    with saved(wire) as paths:
        [learned] = epitope.learn_signatures(paths, state, name="Xmas")
    broad = '[[signature]]\nconditions = [["pkts_toserver", "at least", 2]]\n'
    (tmp_path / "ours.toml").write_text(epitope.export_signatures(state)[0] + broad)
    other = epitope.State(tmp_path / "other")
    assert {each.standing for each in epitope.import_signatures(tmp_path / "ours.toml", other)} == {"candidate"}
    epitope.learn(days / "monday.pcap", other)
    same, wide = epitope.import_signatures(tmp_path / "ours.toml", other)
    assert (same.id, same.standing, wide.standing) == (learned.id, "active", "candidate")
    assert "Xmas" in only(incidents(wire, state=other, only=[epitope.Stage.LEARNED]), "learned").title


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        ('[["dest_port", "is", 22], ["proto", "is", "TCP"]]', "only a port"),
        ('[["src_ip", "is", "10.0.0.1"]]', "no feature named src_ip"),
        ('[["duration", "is", "long"]]', "cannot be tested"),
        ('[["duration", "at least", nan]]', "one number"),
        ('[["source_ports", "at least", 9]]', "1 to 6 conditions"),
    ],
)
def test_a_faulty_signature_is_named(conditions, cause):
    with pytest.raises(epitope.EpitopeError, match=f"f.toml: signature 1: .*{cause}"):
        exchange.from_text(f"{HEAD}[[signature]]\nconditions = {conditions}".encode(), "f.toml")


def test_the_documented_file_is_read():
    page = (Path(__file__).parents[2] / "docs/healing.md").read_text()
    [signature] = exchange.from_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1].encode(), "example")
    assert str(signature.conditions[1]) == "HTTP path contains gate"


def test_c50_rules_become_signatures(state, tmp_path):
    ROWS.write_csv(tmp_path / "rows")
    NORMAL.write_csv(tmp_path / "benign")
    epitope.train(tmp_path / "rows", tmp_path / "model", design="self-healing")
    imported = epitope.import_signatures(tmp_path / "model", state, tmp_path / "benign")
    assert share(FLOODS, [each for each in imported if each.standing == "active"]) > 0.99


def exported(state, tmp_path, *conditions, beside=()):
    tables = "".join(f'[[signature]]\ndescribes = "a\\";b"\nconditions = {each}\n' for each in conditions)
    (tmp_path / "s.toml").write_text(HEAD + tables)
    ids = [each.id for each in epitope.import_signatures(tmp_path / "s.toml", state)]
    return epitope.export_signatures(state, ids, as_rules=True, beside=beside)


def test_what_suricata_cannot_say_is_refused_and_sids_do_not_clash(state, tmp_path):
    with pytest.raises(epitope.EpitopeError, match="no keyword for 'duration in seconds is at least 9'"):
        exported(state, tmp_path, '[["duration", "at least", 9]]')
    [sid] = re.findall(r"sid:(\d+)", exported(state, tmp_path, '[["flags_toserver", "is", "F"]]')[0])
    (tmp_path / "own.rules").write_text(f"alert ip any any -> any any (sid:{sid};)\n")
    assert (
        f"sid:{sid}"
        not in exported(state, tmp_path, '[["flags_toserver", "is", "F"]]', beside=tmp_path / "own.rules")[0]
    )


@pytest.mark.skipif(not shutil.which("suricata"), reason="needs suricata")
def test_suricata_loads_the_rules_and_they_catch_only_the_attacks(state, tmp_path):
    rules, refusals = exported(
        state,
        tmp_path,
        '[["proto", "is", "TCP"], ["flags_toserver", "is", "FPU"]]',
        '[["app_proto", "is", "http"], ["http_method", "is", "POST"], ["http_path", "is", "/gate"]]',
        '[["app_proto", "is", "dns"], ["dns_label_length", "at least", 40], '
        '["dns_name_length", "at least", 50], ["dns_domain", "is", "evil.test"]]',
        '[["proto", "is", "UDP"], ["payload_prefix", "starts with", "f00d2a01"], ["size_max_toserver", "at least", 9]]',
    )
    (tmp_path / "e.rules").write_text(rules)
    wire = with_implant(1, CLIENT, SERVER)
    port_scan(wire, 50, CLIENT, SERVER, 30, flags=FIN | PSH | URG)
    wire.exchange(60, CLIENT, SERVER, 53, dns_query(f"{'a' * 45}.evil.test"), None)
    wire.exchange(61, CLIENT, SERVER, 999, bytes.fromhex("f00d4101") + bytes(60), None)

    def alerts(wire, folder):
        (tmp_path / folder).mkdir()
        with saved(wire) as [path]:
            options = ["-S", tmp_path / "e.rules", "-l", tmp_path / folder, "-k", "none", "--init-errors-fatal"]
            subprocess.run(["suricata", "-r", path, *options], check=True, capture_output=True, timeout=120)
        records = map(json.loads, (tmp_path / folder / "eve.json").read_text().splitlines())
        return {each["alert"]["signature_id"] for each in records if each["event_type"] == "alert"}

    assert (refusals, len(alerts(wire, "attack")), alerts(office(2, 300), "ordinary")) == ([], 4, set())


def test_confirmed_attacks_form_families_that_a_person_can_name(state, days):
    epitope.learn(days / "monday.pcap", state)
    found = [incidents(with_implant(day, f"10.0.0.2{day}", "198.51.100.7"), state=state)[0] for day in (1, 2)]
    found += epitope.scan(days / "tuesday.pcap", state=state).incidents
    for incident in found:
        state.confirm(incident.id)
    families = {each.name: each for each in state.families()}
    assert {name: (each.standing, len(each.incidents)) for name, each in families.items()} == {
        "new attack 1": ("new", 2),
        "new attack 2": ("new", 1),
        "port scan": ("known", 1),
    }
    assert families["new attack 1"].features
    state.name_family("new attack 1", "Gate")
    assert "Gate" in incidents(with_implant(3, CLIENT, SERVER), state=state)[0].title
    state.reopen(found[-1].id)
    assert len(state.families()) == 2


def test_verdicts_train_the_states_model_again_and_are_withdrawn_from_it(state, days, tmp_path):
    flows = pl.concat(epitope.read_flows([days / "monday.pcap", days / "tuesday.pcap"]))
    flows = flows.filter(pl.col("payload_toserver") < 3000)
    label = pl.when(pl.col("src_ip") == "10.0.0.99").then(pl.lit("scan")).otherwise(pl.lit("normal"))
    flows.with_columns(label=label).write_parquet(tmp_path / "labelled.parquet")
    epitope.train(tmp_path / "labelled.parquet", state, design="self-healing")
    epitope.learn(days / "monday.pcap", state)

    def by_model(wire):
        return [
            each.title.split("looks like ")[-1] for each in incidents(wire, state=state, only=[epitope.Stage.MODEL])
        ]

    anomaly = incidents(with_implant(3, "10.0.0.21", SERVER, 60), state=state, only=[epitope.Stage.BASELINE])[0]
    assert "new attack 1" not in by_model(with_implant(4, CLIENT, SERVER))
    state.confirm(anomaly.id)
    assert "new attack 1" in by_model(with_implant(4, CLIENT, SERVER))
    state.reopen(anomaly.id)
    assert "new attack 1" not in by_model(with_implant(4, CLIENT, SERVER))
