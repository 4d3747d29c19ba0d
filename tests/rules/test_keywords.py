import pytest

from epitope.capture.packets import ACK, FIN, SYN, TCP
from epitope.synthetic.wire import Wire, tcp
from tests.rules.running import datagrams, rule, rule_set, run, sids, talk
from tests.support import CLIENT, SERVER

UDP = "udp any any -> any any"


@pytest.mark.parametrize(
    ("options", "hit", "miss"),
    [
        ('content:"a|00 3b|\\;b";', b"xa\0;;b", b"xa\0;b"),
        ('content:"Needle"; nocase;', b"a nEEDLE", b"a nEEDL"),
        ('content:"b"; offset:1; depth:2;', b"aab", b"baab"),
        ('content:"abcd"; startswith; endswith;', b"abcd", b"abcdabcd"),
        ('content:"a"; content:"b"; distance:1; within:1;', b"ab-a-b", b"ab--b"),
        ('content:"b"; content:"a"; distance:-2; within:1;', b"ab", b"a-b"),
        ('content:"a"; content:!"b"; within:1;', b"abac", b"abab"),
        ('content:!"com"; endswith;', b"com.org", b"org.com"),
        ('content:"a"; pcre:"/^\\d{2}\\x{3b}/R";', b"a1a12;", b"a1;12;"),
        ('pcre:"/a$/E";', b"a", b"a\n"),
        ('pcre:"/^b.c/ism";', b"a\nB\nc", b"aB\nc"),
        ('content:"a"; pcre:!"/b/";', b"ac", b"ab"),
        ('content:"a"; isdataat:!1,relative;', b"aba", b"ab"),
        ("isdataat:2;", b"abc", b"ab"),
        ("byte_test:2,>,256,1,little;", b"-\0\2", b"-\2\0"),
        ("byte_test:3,=,26,0,string,hex;", b"01a", b"026"),
        ("byte_test:1,!&,0x80,0;", b"\x7f", b"\x80"),
        ("byte_test:1,=,3,0,bitmask 0x30;", b"\xf0", b"\xe0"),
        ('byte_jump:1,0,multiplier 2,align; content:"x"; within:1;', b"\1----x", b"\1--x--"),
        ('byte_jump:0,0,from_end,post_offset -2; content:"x"; within:1;', b"--x-", b"---x"),
        ('byte_extract:1,0,size; content:"x"; distance:size; within:1;', b"\2--x", b"\1--x"),
        ("byte_math:bytes 1,offset 0,oper /,rvalue 2,result half; byte_test:1,=,half,1;", b"\4\2", b"\4\4"),
        ('content:"="; base64_decode:relative; base64_data; content:"hi"; startswith;', b"a=aGk", b"a=aGo"),
        ("dsize:2<>4;", b"abc", b"abcd"),
        ('udp.hdr; content:"|00 09|"; offset:4; depth:2;', b"a", b"ab"),
    ],
)
def test_a_condition_tells_two_payloads_apart(options, hit, miss):
    matches, _ = run(datagrams(miss, hit), rule(options, UDP))
    assert [match["time"].second for match in matches] == [1]


def test_header_keywords():
    wire = Wire()
    for flags in (SYN, SYN | FIN, ACK):
        wire.send(0, CLIENT, SERVER, TCP, tcp((wire.port(), 80), flags, window=flags))
    tests = ["flags:S;", "flags:S+;", "flags:*FA;", "flags:S,F;", "window:16;", "ttl:<64;", "ttl:64; ip_proto:tcp;"]
    found = sids(wire, *(rule(options, sid=sid) for sid, options in enumerate(tests, 1)))
    assert [found.count(sid) for sid in range(1, 8)] == [1, 2, 2, 2, 1, 0, 3]


@pytest.mark.parametrize(
    ("header", "count"),
    [
        ("tcp $HOME_NET any -> any 80", 1),
        ("tcp any 80 <> any any", 2),
        ("tcp [10.0.0.0/8,!10.0.0.9] any -> any [1:100,!81]", 6),  # with a negation, each packet counts
        ("tcp 10.0.0.1-10.0.0.5 any -> any any", 1),
        ("tcp $EXTERNAL_NET any -> any any", 0),
        ("ipv6 any any -> any any", 0),
        ("udp any any -> any any", 0),
    ],
)
def test_a_header_alone_alerts_once_each_way(header, count):
    assert len(sids(talk(b"a", b"b", b"c"), rule("", header))) == count


def test_flowbits_carry_from_request_to_reply_in_one_flow_only():
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 7).ask(b"knock", b"open").close()
    wire.connect(1, CLIENT, SERVER, 7).ask(b"other", b"open").close()
    asked = rule('dsize:5; content:"knock"; flowbits:set,asked; noalert;')
    assert sids(wire, rule('flow:to_client; content:"open"; flowbits:isset,x|asked;', sid=2), asked) == [2]


def test_xbits_carry_between_flows_until_they_expire():
    rules = (
        rule('content:"a"; xbits:set,seen,track ip_src,expire 15;', UDP),
        rule("xbits:isset,seen,track ip_src;", UDP, 2),
    )
    assert sids(datagrams(b"b", b"a", b"b", b"b", apart=10), *rules) == [1, 2, 2]


@pytest.mark.parametrize(
    ("options", "seconds"),
    [
        ("threshold:type limit, track by_src, count 2, seconds 4;", [0, 1, 5, 6]),
        ("threshold:type threshold, track by_dst, count 3, seconds 60;", [2, 5]),
        ("threshold:type both, track by_both, count 2, seconds 4;", [1, 6]),
        ("detection_filter:track by_rule, count 5, seconds 60;", [5, 6]),
    ],
)
def test_thresholds(options, seconds):
    assert [each["time"].second for each in run(datagrams(*[b"a"] * 7), rule(options, UDP))[0]] == seconds


def test_a_pass_rule_spares_its_flow():
    wire = Wire()
    wire.connect(0, CLIENT, SERVER, 7).say(0, b"friend evil").close()
    wire.connect(1, CLIENT, SERVER, 7).say(0, b"evil").close()
    assert sids(wire, rule('content:"evil";'), rule('content:"friend";', sid=2, action="pass")) == [1]


def test_a_runaway_expression_is_counted_and_other_rules_go_on():
    rules = rule('pcre:"/^(a|aa)+(b|c)\\1$/";', UDP), rule('content:"aa";', UDP, 2)
    matches, limits = run(datagrams(b"a" * 80 + b"b!"), *rules)
    assert ([each["sid"] for each in matches], limits) == ([2], {"rule_regex_limits": 1})


def test_endless_retries_are_counted():
    options = 'content:"a"; content:"a"; distance:0; content:"a"; distance:0; content:"b"; distance:0;'
    assert run(datagrams(b"b" + b"a" * 999), rule(options, UDP)) == ([], {"rule_retry_limits": 1})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (rule('content:"a"; lua:x.lua;'), "the keyword lua is not supported"),
        (rule("", "modbus any any -> any any"), "the protocol modbus is not supported"),
        (rule("", "tcp $NOWHERE any -> any any"), "$NOWHERE is not defined"),
        (rule("", "tcp any 70000 -> any any"), "not a range of ports"),
        (rule("", "tcp !any any -> any any"), "can never match"),
        (rule('content:"|0g|";'), "not hexadecimal"),
        (rule('content:"abc"; depth:2;'), "smaller than the content"),
        (rule("nocase;"), "no content comes before it"),
        (rule('pcre:"/(/";'), "expression is not valid"),
        (rule("byte_test:4,>,1,0,dce;"), "dce is not supported"),
        (rule('http.uri; content:"a"; http.stat_code; content:"2";'), "opposite directions"),
        (rule('http.uri; content:"a"; dns.query; content:"b";'), "about http"),
        (rule("http.uri;"), "no condition after it"),
        (rule("", sid=2).replace("tcp", "udp"), "same sid"),
        ('alert tcp any any -> any any (content:"a";)', "no sid"),
        ("alert tcp any any", "not of the form"),
    ],
)
def test_a_rule_that_is_not_understood_is_refused_alone(text, reason):
    rules = rule_set(rule("", sid=2), "# a comment", text)
    (refusal,) = rules.index.refusals
    assert (len(rules), refusal.line) == (1, 3)
    assert reason in refusal.reason


def test_tuning_files():
    rules = [rule('msg:"one"; classtype:mine;', UDP), rule("", UDP, 2), rule("", UDP, 3), "#" + rule("", UDP, 4)]
    matches, _ = run(
        datagrams(b"a", b"a"),
        *rules,
        classification_config="config classification: mine,My own,1",
        threshold_config=f"suppress gen_id 1, sig_id 2, track by_src, ip [{CLIENT},1.1.1.1]\n"
        "threshold gen_id 1, sig_id 1, type limit, track by_src, count 1, seconds 60",
        disable_conf="re:sid:[34]",
        enable_conf="1:4",
    )
    assert [(each["sid"], each["category"], each["priority"]) for each in matches] == [
        (1, "My own", 1),
        *[(4, "", 3)] * 2,
    ]
