import polars as pl
import pytest

from epitope.errors import EpitopeError
from epitope.sources.tables import names
from epitope.sources.tables.rows import Reading, Rows

CLEAN = "Size,Mean gap,Service,Label\n1200,0.5,http,BENIGN\n3,,dns,Port Scan\n4,1.25,ssh,normal\n"
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def rows(text, **reading):
        (tmp_path / "rows.csv").write_text(text, newline="")
        source = Rows(tmp_path / "rows.csv")
        return source.whole(Reading(**{"labelled": True} | reading)), source

    return rows


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1200", "\uff11200").replace("BENIGN", "\uff22ENIGN").replace("ssh", "\uff53sh"),
        f"Flows of Monday,,,\n\n{HEADER.upper()}\n,,,\n{BODY}",
        CLEAN.replace("\n3", f"\n{HEADER}\n3").replace(",,", ",Infinity,"),
        CLEAN.replace("1200", '"1,200"').replace("Mean gap", " mean_gap "),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, read):
    rows, source = read(text)
    assert rows.columns == ["size", "mean_gap", "service", "_label"]
    assert rows.rows() == [(1200, 0.5, "http", "normal"), (3, None, "dns", "port scan"), (4, 1.25, "ssh", "normal")]
    assert source.account.warnings == []


def test_a_bad_row_is_skipped_in_training_and_kept_in_scoring(read):
    text = CLEAN + "many,1,ssh,normal\n5,1\n"
    rows, source = read(text)
    assert (len(rows), "lines 5 and 6" in source.account.warnings[0]) == (3, True)
    rows, source = read(text, labelled=False)
    assert (rows["size"].to_list()[3:], rows.columns[-1]) == ([None, 5], "service")


def test_headerless_tables_are_known_by_their_width(read):
    rows, source = read(",".join(["0", "tcp", "http", "SF", *["0"] * 37, "neptune.", "21"]) + "\n")
    assert (source.layout.name, rows.columns[:41], rows["_label"][0]) == ("kdd", list(names.KDD[:41]), "dos")
    raw = ["10.0.0.1", "0x000b", "10.0.0.2", *["1"] * 44]
    rows, source = read("".join(",".join([*raw, *label]) + "\n" for label in (("", "0"), (" Backdoors", "1"))))
    assert (source.layout.name, rows["sport"][0], rows["_label"].to_list()) == ("unsw", 11, ["normal", "backdoor"])


def test_cics_spellings_and_its_clock_are_one(read):
    headers = (
        " Destination Port, Total Fwd Packets,Total Length of Bwd Packets,Init_Win_bytes_forward,Fwd Avg Bulk Rate",
        "Dst Port,Tot Fwd Pkts,TotLen Bwd Pkts,Init Fwd Win Byts,Fwd Blk Rate Avg",
    )
    row = "80,1,2,3,4,05/07/2017 02:30,Web Attack \ufffd XSS\n"
    one, other = (read(f"{header},Timestamp,Label\n{row}", with_context=True)[0] for header in headers)
    assert one.equals(other)
    assert (f"{one['_time'][0]:%B %d %H:%M}", one["_label"][0]) == ("July 05 14:30", "web attack - xss")


def test_iot23_gives_our_own_flow_columns_and_its_families(read):
    fields = "ts\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\tconn_state\ttunnel_parents   label   detailed-label"
    ends = "1545403816.9\t10.0.0.1\t4000\t10.0.0.2\t80\tS0\t-"
    rows, _ = read(f"#fields\t{fields}\n{ends}   Benign   -\n{ends}   Malicious   C&C\n")
    assert rows.select("dest_port", "_label").rows() == [(80, "normal"), (80, "c&c")]


def test_parquet_and_a_named_label(tmp_path):
    pl.DataFrame({"Kind": ["normal", "worm"], "size": [1, 2], "ok": [True, False]}).write_parquet(tmp_path / "t")
    assert Rows(tmp_path / "t").whole(Reading(True, "kind")).rows() == [(1, 1, "normal"), (2, 0, "worm")]
    with pytest.raises(EpitopeError, match="t: it has no column sort"):
        Rows(tmp_path / "t").whole(Reading(True, "sort"))


def test_what_is_no_table_is_refused_by_name(read):
    with pytest.raises(EpitopeError, match=r"rows\.csv: not a capture"):
        read("Dear reader\nthis is a letter\n")


def test_negative_numbers_in_any_spelling(read):
    rows, _ = read("size,label\n-1,a\n(2),a\n3.5-,a\n\u22124,a\n")
    assert rows["size"].to_list() == [-1, -2, -3.5, -4]


def test_a_published_layout_keeps_its_letter_case_and_its_numbers(read):
    row = ",".join(["0", "TCP", "irc", "sf", "5", *["0"] * 36, "normal", "21", "\n"])
    rows, source = read(row + 2 * row.replace(",5,", ",5 B,"))
    assert rows.select(names.KDD[1:5]).rows() == [("tcp", "IRC", "SF", 5)]
    assert "lines 2 and 3" in source.account.warnings[0]


def test_a_row_of_totals_is_no_family(read):
    rows, _ = read("dur,sbytes,dbytes,spkts,attack_cat,label\n" + "1,1,1,1,Worms,1\n" * 2 + "2,2,2,2,,2\n")
    assert rows["_label"].to_list() == ["worms", "worms"]


def test_context_survives_a_spreadsheet(read):
    rows, _ = read("time,protocol,port,label\n6 Jul 2017 12:39:06,17.0,53.0,a\n", with_context=True)
    assert (rows["_transport"][0], f"{rows['_time'][0]:%F %T}") == ("udp", "2017-07-06 12:39:06")
