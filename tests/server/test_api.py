import gzip
import re
from pathlib import Path

import pytest

from epitope import Suppression
from epitope.server import pages
from tests.store.made_up import incident, record
from tests.support import read


def undo(client, outcome):
    return client.request(outcome["undo"]["method"], outcome["undo"]["path"]).raise_for_status().json()


def test_verdicts_and_their_undo_are_credited_to_the_account(anomaly, state, analyst):
    [proposal] = analyst.get(f"/api/incidents/{anomaly.id}/preview").json()
    outcome = analyst.post(f"/api/incidents/{anomaly.id[:6]}/confirm", json={"reason": "real"}).json()
    assert outcome["signatures"] == [proposal["signature"]] == analyst.get("/api/signatures").json()
    assert analyst.get("/api/blocklist").json()["addresses"] == anomaly.actors
    retired = analyst.post(f"/api/signatures/{proposal['signature']['id']}/retire").json()
    assert undo(analyst, retired)["signatures"][0]["standing"] == "active"
    undo(analyst, outcome)
    trail = analyst.get("/api/audit", params={"subject": anomaly.id}).json()
    assert [(e["who"], e["after"], e["why"]) for e in trail] == [("ana", "open", ""), ("ana", "confirmed", "real")]
    assert state.signatures() == []


def test_a_suppression_is_previewed_added_and_undone(state, analyst):
    [found] = record(state, incident(1))
    scope = {"reason": "ours", "network": "10.0.0.7", "kind": "", "days": "3"}
    assert analyst.post("/api/suppressions", json=scope | {"preview": True}).json()["incidents"][0]["id"] == found.id
    assert state.suppressions() == []
    outcome = analyst.post("/api/suppressions", json=scope).json()
    assert (analyst.get("/api/incidents").json()["incidents"], analyst.get("/api/suppressions").json()[0]["hits"]) == (
        [],
        1,
    )
    undo(analyst, outcome)
    assert analyst.get("/api/overview").json()["open"]["medium"] == 1


def test_an_upload_is_scanned_and_its_packets_can_be_downloaded(state, analyst, days):
    [found] = analyst.post("/api/scans", content=gzip.compress((days / "tuesday.pcap").read_bytes(), 1)).json()[
        "incidents"
    ]
    assert read(analyst.get(f"/api/incidents/{found['id']}/packets").content)[1].read == 2000
    assert analyst.get(f"/api/incidents/{found['id']}/flows").json()[0]["src_ip"] == "10.0.0.99"
    assert analyst.post("/api/scans", content=b"junk").json()["error"].startswith("the uploaded file: ")
    [kept] = (state.folder / "uploads").iterdir()
    kept.unlink()
    assert "Download packets" not in analyst.get(f"/incidents/{found['id']}").text


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/api/incidents?limit=0", None, 400, "limit"),
        ("/api/incidents?kind=nope", None, 400, "kind"),
        ("/api/audit?before=99999999999999999999", None, 400, "before"),
        ("/api/incidents/%00", None, 404, "no incident"),
        ("/api/suppressions", {"reason": "x", "network": "10.0.0.300"}, 400, "not an address"),
        ("/api/suppressions", {"reason": "x", "netwrok": "10.0.0.3"}, 400, "netwrok"),
    ],
)
def test_bad_input_names_its_cause(analyst, path, body, status, cause):
    answer = analyst.request("POST" if body else "GET", path, json=body)
    assert (answer.status_code, cause in answer.json()["error"]) == (status, True)


def test_an_empty_state_says_so(analyst):
    assert all(words in analyst.get("/").text for words in ("No sensor has reported", "No open incidents"))
    plain = [route.path for route in pages.router.routes if "{" not in route.path]
    assert {analyst.get(path).status_code for path in plain} == {200}


def test_every_link_leads_somewhere(anomaly, state, analyst, days):
    state.confirm(anomaly.id)
    analyst.post("/api/scans", content=(days / "wednesday.pcap").read_bytes())
    state.suppress(Suppression("ours", network="10.0.0.99"))
    state.report_health("edge", {"packets": 12345, "interface": "eth0"})
    seen, waiting = set(), {"/"}
    while waiting:
        seen.add(path := waiting.pop())
        answer = analyst.get(path).raise_for_status()
        for link in re.findall(r'(?:href|src|data-load)="([^"]+)"', answer.text) if "/api/" not in path else ():
            waiting |= {answer.url.join(link.replace("&amp;", "&")).raw_path.decode()} - seen
    assert {f"/signatures/{state.signatures()[0].id}", "/hosts/10.0.0.28"} <= seen
    assert "12,345" in analyst.get("/").text


def test_the_manual_lists_every_request(analyst):
    manual = (Path(__file__).parents[2] / "docs/console.md").read_text()
    paths = [re.sub(r"\{\w+\}", "ID", path) for path in analyst.get("/api/openapi.json").json()["paths"]]
    assert [path for path in paths if f"{path}`" not in manual] == []
