import gzip
import hashlib
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from epitope.flows.tracker import FlowTracker
from epitope.rules import inspector
from epitope.rules.memory import Table
from epitope.rules.screen import http_reader
from epitope.rules.screen.records import STREAM_DEPTH
from epitope.settings import FlowSettings
from epitope.sources.inspection import Inspection
from epitope.sources.source import Source
from epitope.synthetic.payloads import dns_query, http_request, http_response, tls_hello, tls_record
from epitope.synthetic.wire import Wire
from tests.protocols.dialogues import server_flight
from tests.rules.running import datagrams, rule, rule_set, run, sids, talk
from tests.support import CLIENT, SERVER, flows, saved

PAGE = gzip.compress(b"<p>a secret page</p>", mtime=0)
UPLOAD = b'--b\r\nContent-Disposition: form-data; name="f"; filename="x.EXE"\r\n\r\nMZ\r\n--b--\r\n'
HEADERS = "User-Agent: Odd  Tool\r\nCookie: a=1\r\nContent-Type: multipart/form-data; boundary=b\r\n"
WEB = (
    http_request("WWW.Example.com:8080", "/a/..//b%2ephp?q=%41", UPLOAD, HEADERS),
    b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    + b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in (PAGE[:9], PAGE[9:], b"")),
)
ON_WEB = [
    'http.uri; content:"/b.php?q=A"; bsize:10;',
    'content:"/a/..//b%2e"; http_raw_uri; urilen:10;',
    'http.host; content:"www.example.com"; startswith; endswith;',
    'http.host; dotprefix; content:".www.";',
    'http.user_agent; compress_whitespace; to_lowercase; content:"odd tool";',
    'http.cookie; content:"a=1"; http.header; content:!"Cookie";',
    'http.header_names; content:"|0d 0a|Host|0d 0a|User-Agent|0d 0a|";',
    'pcre:"/^POST$/M"; content:"form-data"; http_client_body;',
    'file.data; content:"MZ"; bsize:2; fileext:"exe";',
    'http.stat_code; content:"200"; file_data; content:"secret page";',
]


def numbered(conditions):
    return [rule(options, sid=sid) for sid, options in enumerate(conditions, 1)]


@given(st.integers(1, 200))
def test_http_buffers_match_once_however_the_stream_is_cut(segment):
    assert sorted(sids(talk(*WEB, segment=segment), *numbered(ON_WEB))) == list(range(1, len(ON_WEB) + 1))


def test_conditions_must_hold_in_one_transaction():
    wire = talk(http_request("a", "/x") + http_request("b", "/y"), http_response() * 2)
    conditions = [f'http.host; content:"{host}"; http.uri; content:"/y";' for host in "ab"]
    assert sids(wire, *numbered(conditions)) == [2]


@given(st.randoms(use_true_random=False))
def test_content_is_found_across_shuffled_and_repeated_segments(chance):
    wire = talk(b"some words, then an evil plan", port=7, segment=3)
    times, frames = zip(*wire.frames, strict=True)
    middle = list(frames[3:-3])
    chance.shuffle(middle)
    wire.frames = [*zip(times, [*frames[:3], *middle, *frames[-3:]], strict=True), (times[5], middle[0])]
    assert sids(wire, rule('flow:established,to_server; content:"an evil plan";')) == [1]


def test_a_stream_that_falls_silent_is_still_inspected():
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 7).say(0, b"evil")
    wire.exchange(100, CLIENT, SERVER, 9, b"later", None)
    assert sids(wire, rule('content:"evil";'), rule("", "udp any any -> any any", 2)) == [1, 2]


def test_tls_buffers_and_nothing_once_it_is_encrypted():
    wire = talk(tls_hello("Bad.Example"), server_flight(), tls_record(b"x"), tls_record(b"y"), tls_record(b"evil"))
    (flow,) = flows(wire)
    conditions = [
        'tls_sni; content:"Bad.Example";',
        f'ja3.hash; content:"{flow["ja3"]}"; ja4.hash; content:"{flow["ja4"]}";',
        f'tls.cert_subject; content:"{flow["cert_subject"]}"; tls.version:1.2;',
        f'tls.certs; to_sha1; content:"|{flow["cert_sha1"]}|";',
        'content:"evil";',
    ]
    assert sids(wire, *numbered(conditions)) == [1, 2, 3, 4]


def test_dns_names_keep_their_case_over_udp_and_tcp():
    query, rules = dns_query("A.Example.com"), [rule('dns_query; content:"A.Example";', "dns any any -> any any")]
    assert sids(datagrams(query, port=53), *rules) == [1]
    assert sids(talk((len(query).to_bytes(2) + query) * 2, port=53, segment=20), *rules) == [1, 1]


def test_ssh_banners_and_hassh():
    lists = b"".join(len(name).to_bytes(4) + name for name in b"k h c1 c2 m1 m2 z1 z2".split())
    kexinit = (len(lists) + 18).to_bytes(4) + b"\0\x14" + bytes(16) + lists
    conditions = ['ssh.software; content:"Tool"; flow:to_server;', 'ssh.hassh.string; content:"k\\;c1\\;m1\\;z1";']
    conditions.append(f'ssh.hassh.server; content:"{hashlib.md5(b"k;c2;m2;z2").hexdigest()}";')
    assert sids(talk(*[b"SSH-2.0-Tool\r\n" + kexinit] * 2, port=22), *numbered(conditions)) == [1, 2, 3]


def test_mail_attachments_are_decoded():
    mail = b'Content-Disposition: attachment; filename="a.js"\r\n'
    mail += b"Content-Transfer-Encoding: base64\r\n\r\nZXZpbA==\r\n.\r\n"
    wire = talk(b"", b"220 mail ESMTP ready\r\n", b"EHLO example.com\r\nDATA\r\n", b"354 go\r\n", mail, port=25)
    assert sids(wire, rule('file.data; content:"evil"; file.name; content:".js";', "smtp any any -> any any")) == [1]


def test_alerts_do_not_depend_on_batches_workers_or_a_full_table():
    wire = Wire()
    for number in range(300):
        wire.connect(number / 10, f"10.1.0.{number % 200}", SERVER, 80).ask(*WEB).close()
    whole = run(wire, *numbered(ON_WEB))[0]
    assert len(whole) == 300 * len(ON_WEB)
    assert run(wire, *numbered(ON_WEB), workers=3, block_bytes=4096)[0] == whole
    assert run(wire, *numbered(ON_WEB), settings=FlowSettings(most_flows=64))[0] == whole


def test_damaged_dialogues_raise_nothing():
    chance, wire = Random(1), Wire()
    for number in range(60):
        for turns in (WEB, (tls_hello("a.b"), server_flight()), (b"SSH-2.0-a\r\n" + bytes(40),) * 2):
            connection = wire.connect(number, CLIENT, SERVER, chance.choice((53, 80, 443)))
            for side, data in enumerate(turns):
                damaged = bytes(chance.randrange(256) if chance.random() < 0.02 else byte for byte in data)
                connection.say(side, damaged[: chance.randrange(20, 2000)], 60)
    wire.frames = [frame for frame in wire.frames if chance.random() > 0.02]
    others = [
        'ja3.hash; content:"0";',
        'tls.cert_issuer; content:"=";',
        'ssh.hassh; content:"0";',
        'ipv4.hdr; content:"E";',
    ]
    assert {3, 11} <= set(sids(wire, *numbered([*ON_WEB, *others])))


def test_past_the_depth_packets_are_inspected_one_by_one():
    wire = talk(b"-" * STREAM_DEPTH + b"." * 3000 + b"evil", port=7)
    matches, limits = run(wire, rule('content:"evil";'))
    assert (len(matches), limits) == (1, {"rule_streams_past_depth": 1})


@pytest.mark.parametrize(
    ("body", "memory", "limit"), [(200_000, 1000, "rule_bodies_cut"), (9000, 4, "rule_http_cut_for_memory")]
)
def test_the_start_of_a_long_body_is_inspected_and_the_cut_counted(body, memory, limit, monkeypatch):
    monkeypatch.setattr(http_reader, "MOST_BLOCKS", memory)
    matches, limits = run(talk(http_request("a"), http_response(b"MZ" + bytes(body))), rule('file.data; content:"MZ";'))
    assert (len(matches), limits) == (1, {limit: 1})


def test_a_full_table_forgets_the_longest_unused():
    table = Table(2)
    for key in "abac":
        table.put(key, 0)
    assert (list(table), table.evicted) == (["a", "c"], 1)


def test_rules_can_change_between_batches_and_keep_their_bits():
    wire = talk(
        http_request("a", "/first"), http_response(bytes(20_000)), http_request("a", "/second"), http_response()
    )
    old = rule_set(rule('http.uri; content:"first"; flowbits:set,seen; noalert;'))
    new = rule_set(rule('http.uri; content:"second"; flowbits:isset,seen;', sid=2))
    inspection, tracker = Inspection(old, FlowSettings()), FlowTracker(FlowSettings())

    def items(paths):
        for number, packets in enumerate(Source(paths, block_bytes=4096).packets()):
            inspection.follow(new if number > 1 else old)
            yield from inspection.track(tracker, packets)
        yield from (*inspection.finish(), *tracker.finish())

    with saved(wire) as paths:
        batches = [each for each in inspection.judge(items(paths)) if hasattr(each, "frames")]
    assert [each.frames["match"]["sid"].to_list() for each in batches] == [[2]]


@pytest.mark.parametrize(
    ("target", "normal"),
    [
        (b"/a//b/./c/../d", "/a/b/d"),
        (b"/../../etc/..", "/"),
        (b"/a%2f..%5cb?c=%41/../%", "/b?c=A/../%"),
        (b"/%u0041%uff21%u4e00%u12", "/AA?%u12"),
        (b"http://user@Host:81/x", "/x"),
    ],
)
def test_a_target_is_normalised(target, normal):
    wire = talk(b"GET " + target + b" HTTP/1.1\r\n\r\n", http_response(b""))
    assert sids(wire, rule(f'http.uri; content:"{normal}"; bsize:{len(normal)};')) == [1]


@pytest.mark.parametrize(
    ("options", "matches"),
    [
        ('http.header; content:"X-A: 1 2, 3|0d 0a|";', True),
        ('http.header; content:"secret";', False),
        ('http.header_names; content:!"Referer"; content:"Cookie";', True),
        ('http.header_names; content:"Cookie"; content:!"Host"; distance:0;', True),
        ('http.header_names; content:!"Host";', False),
        ('http.referer; content:!"elsewhere";', False),
        ('http.host; dotprefix; content:".example.org"; endswith;', True),
        ('http.request_header; content:"Cookie: secret"; startswith;', True),
    ],
)
def test_the_sieve_passes_every_head_that_matches(options, matches):
    head = b"GET / HTTP/1.1\r\nHost: Example.org:80\r\nX-A:1\r\n 2\r\nCookie: secret\r\nx-a: 3\r\n\r\n"
    assert sids(talk(head, http_response(b"")), rule(f"flow:to_server; {options}")) == [1] * matches


def test_a_mail_past_the_memory_limit_is_inspected_as_it_stands(monkeypatch):
    monkeypatch.setattr(inspector, "MOST_HELD_BYTES", 4000)
    mail = b"Content-Disposition: attachment; filename=a.exe\r\n\r\nMZ" + b"x" * 9000
    turns = b"", b"220 mail ESMTP\r\n", b"EHLO a\r\n", b"250 ok\r\n", b"DATA\r\n", b"354 go\r\n", mail
    matches, limits = run(talk(*turns, port=25), rule('file.data; content:"MZ";'))
    assert (len(matches), limits) == (1, {"rule_messages_cut_for_memory": 1})


def test_two_feeds_can_share_one_rule_set():
    compiled = rule_set(rule('file.data; content:"MZ";'))
    wire = talk(*[http_request("a"), http_response(b"MZ" + bytes(9000))] * 100)

    def count(paths):
        return sum(
            len(batch.frames.get("match", ())) for batch in Source(paths).batches(FlowSettings(), rules=compiled)
        )

    with saved(wire) as paths, ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, [paths] * 16)) == [100] * 16
