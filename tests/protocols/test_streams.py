from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from epitope.capture.packets import ACK
from epitope.synthetic.payloads import http_request, http_response
from epitope.synthetic.wire import Wire
from tests.protocols.dialogues import DIALOGUES, SECRET, play
from tests.support import CLIENT, SERVER, flows, has, read

PORT = 4711  # no protocol's own


def whole(dialogue):
    wire = Wire()
    play(wire.connect(0, CLIENT, SERVER, PORT), dialogue).close()
    return wire


def scrambled(dialogue, chance, largest):
    """Each turn cut at random, reordered, partly repeated with overlap, and near the wrap of sequence numbers."""
    wire = Wire()
    connection = wire.connect(0, CLIENT, SERVER, PORT, first_seq=2**32 - chance.randrange(900))
    for side, data in dialogue:
        start, spans, at = connection.seqs[side], [], 0
        while at < len(data):
            spans.append((at, at + chance.randint(1, largest)))
            at = spans[-1][1]
        spans += [(max(begin - 3, 0), end + 3) for begin, end in chance.sample(spans, len(spans) // 4)]
        for begin, end in sorted(spans, key=lambda span: span[0] + chance.uniform(0, 4 * largest)):
            connection.seqs[side] = start + begin
            connection.segment(side, ACK, data[begin:end])
        connection.seqs[side] = start + len(data)
    connection.close()
    return wire


@pytest.mark.parametrize("name", DIALOGUES)
def test_fields_on_any_port_and_no_secrets(name):
    dialogue, fields = DIALOGUES[name]
    frames, _ = read(whole(dialogue))
    has(frames["flows"].row(0, named=True), **fields)
    everything = repr([frame.to_dicts() for frame in frames.values()])
    assert SECRET[:5] not in everything
    assert SECRET[:5].encode().hex() not in everything


@pytest.mark.parametrize("name", DIALOGUES)
@settings(max_examples=12)
@given(seed=st.integers(0, 10**6), largest=st.sampled_from([1, 2, 7, 40, 500]))
def test_any_segmentation_gives_the_same_messages(name, seed, largest):
    dialogue = DIALOGUES[name][0]
    expected, found = read(whole(dialogue))[0], read(scrambled(dialogue, Random(seed), largest))[0]
    assert found.keys() == expected.keys()
    for kind in expected.keys() - {"flows", "slices"}:
        assert_frame_equal(
            *(frames[kind].drop("time", "secret_tag", "flow_id", strict=False) for frames in (found, expected))
        )


@pytest.mark.parametrize("name", DIALOGUES)
def test_no_damage_to_a_stream_stops_a_run(name):
    wire, chance = Wire(), Random(name)
    for number in range(600):
        dialogue = [(side, bytearray(data)) for side, data in DIALOGUES[name][0]]
        for _ in range(chance.randint(1, 3)):
            data = chance.choice(dialogue)[1]
            at = chance.randrange(len(data) + 1)
            data[at : at + chance.choice([0, 1, 1, 1, 4, 999])] = chance.choice(
                [b"", b"\x00", b"\xff", b"\n", b" ", chance.randbytes(1)]
            )
        play(wire.connect(number, CLIENT, SERVER, PORT), [(side, bytes(data)) for side, data in dialogue])
    assert len(flows(wire)) == 600


def test_http_resumes_after_a_gap_and_in_mid_stream():
    wire = Wire()
    connection = wire.connect(0, CLIENT, SERVER, PORT).say(0, b"the end of an upload")
    for path in ("/one", "/lost", "/three"):
        connection.ask(http_request("h", path), http_response())
    wire.frames = [each for each in wire.frames[3:] if b"/lost" not in each[1]]
    frames, account = read(wire)
    assert frames["http"]["http_uri"].to_list() == ["/one", "/three"]
    assert account.limits["stream_gaps"] == 1


def test_where_segments_disagree_the_first_wins():
    wire = Wire()
    connection = wire.connect(0, CLIENT, SERVER, PORT)
    start = connection.seqs[0]
    for offset, data in ((5, b"first"), (0, b"GET /later HTTP/1.1\r\n\r\n")):
        connection.seqs[0] = start + offset
        connection.say(0, data)
    assert flows(wire)[0]["http_uri"] == "/first"


def test_buffer_caps_are_counted():
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 80).say(0, http_request("h", headers="X: y\r\n" * 8000))
    for _ in range(300):
        wire.connect(1, CLIENT, SERVER, 80).say(0, b"GET / HTTP/1.1\r\n")
    limits = read(wire)[1].limits
    assert limits["http_heads_too_long"] == 1
    assert limits["stream_buffers_exhausted"] == 300 - 256


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("/reset/0123456789abcdef0123/go", "/reset/*/go"),
        ("http://bob:pw@host/a;jsessionid=1", "http://*/a;jsessionid=*"),
        ("/a?next=/b?c=d&e=f", "/a?next=*&e=*"),
        ("/caf\xe9\x1b", "/caf\\xc3\\xa9\\x1b"),
    ],
)
def test_uris_are_masked_and_escaped(uri, shown):
    assert flows(whole([(0, http_request("h", uri))]))[0]["http_uri"] == shown
