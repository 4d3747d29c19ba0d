"""Real captures, against values from tshark and the captures' publishers."""

import csv

import polars as pl

import epitope


def cases(corpus, group):
    with (corpus / group / "EXPECTED.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def test_conversations_and_messages_agree_with_tshark(corpus):
    for case in cases(corpus, "formats"):
        if "other" in case["link_types"]:
            continue
        flows = pl.concat(epitope.read_flows(corpus / case["path"]))
        for proto in ("TCP", "UDP"):
            ends = flows.filter(pl.col("proto") == proto).select("src_ip", "src_port", "dest_ip", "dest_port").rows()
            assert len({frozenset((row[:2], row[2:])) for row in ends}) == int(case[f"{proto.lower()}_tuples_inner"]), (
                case["path"]
            )
        expected = [int(case[name]) for name in ("http_requests", "dns_queries", "distinct_sni")]
        found = [flows["http_requests"].sum(), flows["dns_queries"].sum(), flows["sni"].drop_nulls().n_unique()]
        assert found == expected or not any(expected), case["path"]


def test_each_attack_is_one_incident_that_names_its_actor(corpus):
    for case in cases(corpus, "attacks"):
        found = epitope.scan(corpus / case["path"]).incidents
        assert [incident.kind for incident in found] == [case["kind"]], case["path"]
        assert case["actor"] in found[0].actors or (case["actor"] == "*" and case["target"] in found[0].targets)


def test_ordinary_captures_raise_nothing_serious(corpus):
    for case in cases(corpus, "benign"):
        assert {incident.severity for incident in epitope.scan(corpus / case["path"]).incidents} <= {"low"}, case[
            "path"
        ]


def test_every_record_of_every_text_log_is_read(corpus):
    for case in cases(corpus, "logs"):
        if ".pcap" not in case["path"] and "binary" not in case["kind"]:
            records = epitope.scan(corpus / case["path"]).summary["records"]
            assert (records["read"], "bad_row" in records["skipped"]) == (int(case["records"]), False), case["path"]


def test_netflow_totals_are_tsharks_times_the_sampling_rate(corpus):
    for case in cases(corpus, "logs"):
        if ".pcap" in case["path"] and int(case["packets"]):
            flows = pl.concat(epitope.read_flows(corpus / case["path"], netflow=True))
            packets, size = (
                flows[f"{name}_toserver"].sum() + flows[f"{name}_toclient"].sum() for name in ("pkts", "bytes")
            )
            rate, rest = divmod(packets, int(case["packets"]))
            assert (rest, size - 14 * packets) == (0, rate * int(case["bytes"])), case["path"]


def test_day_long_logs_name_their_culprits_in_a_short_queue(corpus):
    for case in cases(corpus, "days"):
        serious = [each for each in epitope.scan(corpus / case["path"]).incidents if each.severity != "low"]
        assert len(serious) <= int(case["most_serious"]), case["path"]
        assert set(case["must_name"].split()) <= {f"{i.kind}={host}" for i in serious for host in i.actors + i.targets}
