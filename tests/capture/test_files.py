import bz2
import gzip
import io
import lzma
import struct
from datetime import UTC, datetime
from random import Random

import pytest

import epitope
from epitope.capture.writer import CaptureWriter
from epitope.sources.inputs import zstd
from epitope.synthetic.story import office
from epitope.synthetic.wire import START, Wire, ethernet, udp
from tests.support import CLIENT, SERVER, flows, has, of_frames, read

FRAME = ethernet(CLIENT, SERVER, 17, udp((40000, 9), b"hello"))
WHEN = datetime.fromtimestamp(START, UTC).replace(microsecond=500000)


def block(order, kind, body):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def section(order, resolution, units, offset=0):
    options = struct.pack(order + "HHB3xHHq", 9, 1, resolution, 14, 8, offset)
    return (
        block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))
        + block(order, 1, struct.pack(order + "HHI", 101, 0, 0))
        + block(order, 1, struct.pack(order + "HHI", 1, 0, 0) + options)
        + block(order, 0xBAD, b"unknown")
        + block(order, 6, struct.pack(order + "5I", 1, units >> 32, units % 2**32, len(FRAME), len(FRAME)) + FRAME)
    )


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(("magic", "fraction"), [(0xA1B2C3D4, 500_000), (0xA1B23C4D, 500_000_000)])
def test_pcap_in_either_order_and_resolution(order, magic, fraction):
    header = struct.pack(order + "IHHiIII4I", magic, 2, 4, 0, 0, 65535, 1, START, fraction, len(FRAME), len(FRAME))
    has(flows(header + FRAME)[0], start=WHEN, payload_toserver=5)


def test_pcapng_sections_each_have_their_own_order_and_resolution():
    sections = section("<", 3, START * 1000 + 500), section(">", 0x8A, 512, START), section(">", 12, 10**12 // 2, START)
    has(flows(b"".join(sections))[0], start=WHEN, end=WHEN, pkts_toserver=3)


def test_our_own_pcapng_reads_back():
    file = io.BytesIO()
    CaptureWriter(file).write(START * 10**9 + 500_000_000, FRAME, 99, 1)
    has(flows(file.getvalue())[0], start=WHEN, bytes_toserver=99)


@pytest.mark.parametrize("compress", [gzip.compress, lzma.compress, zstd.compress, bz2.compress])
def test_compression_is_recognised_by_content(compress):
    capture = office(0, 20).pcap()
    assert flows(compress(capture)) == flows(capture)


def test_a_cut_gzip_keeps_its_start():
    _, account = read(gzip.compress(office(0, 300).pcap())[:-2000])
    assert account.read > 1000
    assert any("cannot be decompressed to its end" in warning for warning in account.warnings)


def test_a_cut_capture_keeps_its_whole_packets():
    _, account = read(of_frames(FRAME, FRAME, FRAME)[:-3])
    assert account.read == 2
    assert "0.pcap: cut off" in account.warnings[0]


def test_an_absurd_record_length_ends_the_file_at_once():
    _, account = read(of_frames(FRAME) + struct.pack("<4I", 0, 0, 2**31, 2**31) + bytes(100))
    assert account.read == 1
    assert "damaged after 1 packets" in account.warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (Random(1).randbytes(999), "not a pcap"),
        (of_frames(FRAME)[:10], "cut short"),
        (of_frames(FRAME, link=147), "link type 147"),
        (b"\x1f\x8b" + bytes(50), "cannot be decompressed"),
    ],
    ids=range(5),
)
def test_bad_files_are_refused_by_name(content, cause):
    with pytest.raises(epitope.EpitopeError, match=rf"0\.pcap: .*{cause}"):
        read(content)


def test_any_damage_to_a_pcapng_is_survived_or_refused():
    whole, outcomes = section("<", 6, START * 10**6) * 2, set()
    for at in range(0, len(whole) // 2, 2):
        try:
            outcomes.add(read(whole[:at] + b"\xff" + whole[at + 1 :], block_bytes=4096)[1].read)
        except epitope.EpitopeError:
            outcomes.add("refused")
    assert {2, "refused"} <= outcomes


def conversation(start=START):
    wire = Wire(start)
    wire.connect(0, CLIENT, SERVER, 80).ask(b"a", b"b").wait(20).ask(b"c", b"d").close()
    return wire


def test_rotated_files_continue_each_other_whatever_their_names():
    whole = conversation()
    assert flows(Wire(frames=whole.frames[5:]), Wire(frames=whole.frames[:5])) == flows(whole)


@pytest.mark.parametrize("shift", [5, 86400 * 400])
def test_an_overlapping_or_much_later_capture_stays_apart(shift):
    assert [flow["pkts_toserver"] for flow in flows(conversation(), conversation(START + shift))] == [6, 6]


def test_one_packet_dated_2100_disturbs_nothing():
    capture = bytearray(conversation().pcap())
    struct.pack_into("<I", capture, 24 + 2 * 70, 4_102_444_800)
    for block_bytes in (64, 1 << 20):
        frames, account = read(bytes(capture), block_bytes=block_bytes)
        assert (len(frames["flows"]), account.limits["timestamps_corrected"]) == (1, 1)
        assert frames["flows"]["duration"][0] < 21


def test_a_folder_skips_other_files_with_a_warning(tmp_path):
    (tmp_path / "a").write_bytes(of_frames(FRAME))
    (tmp_path / "notes.txt").write_text("hello there")
    summary = epitope.scan([tmp_path, tmp_path / "a"]).summary
    assert summary["records"]["read"] == 1
    assert "notes.txt" in summary["warnings"][0]
