"""Seeded damage to each kind of file: it is read, or refused with a message, and nothing else."""

import contextlib
import json
import os
from random import Random

import pytest

import epitope
from epitope.healing import exchange
from epitope.models import storage
from epitope.synthetic.story import office
from tests.host.made_up import as_audit, serving
from tests.models.rows import table

ROUNDS = int(os.environ.get("EPITOPE_FUZZ_ROUNDS", 25))
PIECES = [
    b"\n",
    b"\0",
    b'"',
    b",",
    b";",
    b"\t",
    b"-",
    b"[",
    b"{",
    b"\xff",
    b"9" * 30,
    b"nan",
    b"1e999",
    b"(",
    b"|",
    b"\\",
]
ZEEK = "#fields\tts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tproto\tconn_state\torig_pkts\n" + (
    "1700000000.5\t10.0.0.1\t4000\t10.0.0.2\t80\ttcp\tS0\t1\n" * 5
)
EVE = {"timestamp": "2024-01-01T00:00:00.0+0000", "event_type": "flow", "src_ip": "10.0.0.1", "dest_ip": "10.0.0.2"}
EVE |= {"flow_id": 1, "proto": "TCP", "flow": {"pkts_toserver": 1, "start": EVE["timestamp"], "end": EVE["timestamp"]}}
RULES = (
    'alert http $HOME_NET any -> any [80,1:9] (msg:"m"; flow:to_server; http.uri; content:"/|6d|"; depth:9; '
    'pcre:"/(a|e)+n/R"; threshold:type limit, track by_src, count 1, seconds 9; sid:1;)\n'
    "alert udp any any -> any 53 (byte_test:1,&,1,2; byte_jump:1,12; isdataat:1,relative; flowbits:set,a; sid:2;)\n"
)
SIGNATURES = (
    f'format = "{exchange.FORMAT}"\nversion = 1\n[[signature]]\nleast_flows = 2\nseverity = "high"\n'
    'conditions = [["http_path", "contains", "gate"], ["duration", "at least", 9], ["dest_port", "is", 80]]\n'
)
DESIGN = '[detect]\npart = "vote"\nmembers = [{ part = "tree", grid = { depth = [2, 3] } }]\n'
TABLE = table(200).write_csv()


def damaged(content, chance, spare=False):
    data = bytearray(content.encode() if isinstance(content, str) else content)
    for _ in range(0 if spare else chance.choice([1, 1, 2, 8])):
        at = chance.randrange(min(len(data), chance.choice([300, len(data)])) + 1)
        data[at : at + chance.choice([0, 1, 1, 4, 40])] = chance.choice(
            [*PIECES, b"", chance.randbytes(1), data[at : at + 30]]
        )
    return bytes(data)


def scan_with_signatures(path, capture):
    state = epitope.State(path.with_name(f"state-{path.name}"))
    for each in epitope.import_signatures(path, state):
        state.approve(each.id)
    epitope.scan(capture, state=state)


USES = {
    "capture": (office(0, 6).pcap(), lambda path, capture: epitope.scan(path)),
    "zeek": (ZEEK, lambda path, capture: epitope.scan(path)),
    "eve": (f"{json.dumps(EVE)}\n" * 4, lambda path, capture: epitope.scan(path)),
    "auditd": (as_audit(serving(0, 3)), lambda path, capture: epitope.scan(path)),
    "rules": (RULES, lambda path, capture: epitope.scan(capture, rules=path)),
    "indicators": ("10.0.0.0/30\nexample.com\n::1\n", lambda path, capture: epitope.scan(capture, indicators=path)),
    "signatures": (SIGNATURES, scan_with_signatures),
    "table": (TABLE, lambda path, capture: epitope.train(path, f"{path}.model", design="elm-hmm")),
    "design": (DESIGN, lambda path, capture: epitope.train(capture.with_name("t.csv"), f"{path}.model", design=path)),
}


@pytest.mark.parametrize("kind", USES)
def test_a_damaged_file_is_read_or_refused(kind, tmp_path):
    (content, use), chance = USES[kind], Random(kind)
    (tmp_path / "t.pcap").write_bytes(USES["capture"][0])
    (tmp_path / "t.csv").write_text(TABLE)
    read = 0
    for number in range(ROUNDS):
        (path := tmp_path / str(number)).write_bytes(damaged(content, chance, spare=not number))
        with contextlib.suppress(epitope.EpitopeError):
            use(path, tmp_path / "t.pcap")
            read += 1
        assert read, "the undamaged file was refused"


def test_a_damaged_model_is_never_used(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    model = epitope.train(tmp_path / "t.csv", tmp_path / "model", design="elm-hmm")
    content, chance = (tmp_path / "model").read_bytes(), Random(0)
    for _ in range(10 * ROUNDS):
        with contextlib.suppress(epitope.EpitopeError):
            assert storage.to_bytes(storage.from_bytes(damaged(content, chance), "model", type(model))) == content
