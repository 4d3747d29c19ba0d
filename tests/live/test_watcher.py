"""What a sensor remembers, forgets, sheds and learns."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

import epitope
from epitope.capture.packets import SYN, TCP
from epitope.engine import Knowledge
from epitope.flows.schema import Batch
from epitope.incidents.suppression import Suppression
from epitope.incidents.terms import Kind, Severity, Stage
from epitope.live.ledger import Ledger
from epitope.live.load import CALM_SECONDS, Load
from epitope.live.recorder import Recorder
from epitope.live.updates import Given, Loaded, Updates
from epitope.live.watcher import Watcher
from epitope.settings import Settings, Watch
from epitope.synthetic.story import office
from epitope.synthetic.wire import Wire, tcp
from tests.healing.test_unattended import with_implant
from tests.live.running import scanning
from tests.support import CLIENT, SERVER, incidents, only, read


def batch(wire):
    return Batch({name: frame for name, frame in read(wire)[0].items() if len(frame)})


def shown(watcher, wire):
    watcher.add(batch(wire))
    return watcher.review()


def test_old_counts_are_forgotten_and_a_later_attack_is_a_new_incident():
    watcher = Watcher(Loaded(Settings(watch=Watch(memory_hours=1))))
    news = [each for day in range(8) for each in shown(watcher, scanning(time=day * 86400)).news]
    assert len(set(news)) == 8
    assert len(watcher.ledger.incidents) <= 4
    assert max(window.rows for window in watcher.engine.windows.values()) <= 3 * 60


def test_a_flood_of_forged_sources_does_not_push_out_a_slow_scan():
    watcher, flood = Watcher(Loaded(Settings(watch=Watch(most_counts=400)))), Wire()
    for number in range(3000):
        flood.send(100 + number / 1000, f"10.9.{number // 250}.{number % 250}", "10.0.0.80", TCP, tcp((999, 80), SYN))
    first, second = scanning(ports=24), scanning(ports=24, time=200)
    first.frames, second.frames = first.frames[:24], second.frames[24:]
    kinds = [[each.kind for each in shown(watcher, wire).news.values()] for wire in (first, flood, second)]
    assert kinds == [[], ["flood"], ["port_scan"]]
    assert max(window.rows for window in watcher.engine.windows.values()) <= 400
    assert watcher.engine.limits["counts_evicted"] > 0


def test_one_stray_timestamp_ages_nothing():
    watcher, stray = Watcher(Loaded()), Wire()
    stray.exchange(2e9, CLIENT, SERVER, 9, b"?", None)
    for wire in (scanning(ports=10), stray, scanning(ports=10, time=5)):
        shown(watcher, wire)
    assert only(list(shown(watcher, scanning(time=9)).news.values()), "port_scan").flows == 80


def test_a_growing_suppressed_finding_counts_once():
    silencer = Suppression(kind=Kind.PORT_SCAN, reason="ours")
    watcher = Watcher(Loaded(knowledge=Knowledge(suppressions=[silencer])))
    works = [shown(watcher, scanning(time=time)) for time in (50, 0)]
    assert [(len(each.suppressed), each.incidents) for each in works] == [(1, {}), (0, {})]


def test_a_low_beacon_is_reported_once_it_has_lasted():
    def calls(first, last):
        wire = Wire()
        for number in range(first, last):
            wire.connect(60 * number, CLIENT, "198.51.100.7", 443).ask(bytes(300), bytes(300)).close()
        return wire

    watcher = Watcher(Loaded())
    assert only(incidents(calls(0, 20)), "beacon").severity == "low"
    news = [len(shown(watcher, calls(first, first + 20)).news) for first in range(0, 100, 20)]
    assert (news[0], sum(news)) == (0, 1)


def test_only_a_rise_is_news_and_it_escapes_a_dismissal():
    found, ledger = only(incidents(scanning()), "port_scan"), Ledger()
    assert ledger.update([found]).news == [found]
    assert ledger.update([replace(found, severity=Severity.LOW)]).changed == []
    high = replace(found, id="other", severity=Severity.HIGH)
    assert [each.id for each in ledger.update([high]).news] == [found.id]
    critical = replace(high, severity=Severity.CRITICAL)
    [follower] = ledger.update([critical], dismissed={found.id}).news
    assert follower.id != found.id == follower.evidence["follows"]
    assert ledger.update([critical], dismissed={found.id}).changed == []
    assert Ledger().update([found], fresh_since=found.last_seen + timedelta(hours=5)).news == []


def test_costly_stages_go_first_and_come_back_last():
    load, running = Load(), {Stage.BEHAVIOURS, Stage.BASELINE, Stage.RULES}
    shed = []
    for now, behind, dropped in ((0, 0, 0), (1, 5, 0), (2, 5, 0), (4, 0, 9), (9, 5, 9), (9 + CALM_SECONDS, 0, 9)):
        load.judge(now, behind, dropped, running)
        shed.append(" ".join(load.shed))
    assert shed == ["", "baseline", "baseline", "baseline rules", "baseline rules", "baseline"]


def test_what_is_shed_is_counted_and_teaches_nothing(days, state):
    epitope.learn(days / "monday.pcap", state)
    watcher = Watcher(Updates(state, Given()).current)
    watcher.engine.shed = (Stage.BASELINE,)
    assert shown(watcher, with_implant(1, "10.0.0.21", "203.0.113.66")).news == {}
    assert watcher.engine.limits["flows_shed_by_baseline"] == watcher.engine.rows["flows"] > 0
    assert watcher.stretch(is_last=True)[1].is_empty()


def test_it_warms_up_and_then_heals_with_no_person(state):
    (state.folder / "indicators").mkdir(parents=True)
    (state.folder / "indicators" / "listed.txt").write_text("203.0.113.66\n")
    (state.folder / "epitope.toml").write_text("[healing]\nshadow_hours = 1\nshadow_flows = 1000")
    updates, recorder = Updates(state, Given()), Recorder(state, "test", lambda *_: None)
    watcher = Watcher(updates.current)

    def morning(wire):
        """In five parts, reviewed and healed as a sensor does."""
        frames, news = batch(wire).frames, []
        for part in range(5):
            updates.check()
            watcher.follow(updates.current)
            cut = {name: rows.sort("time" if "time" in rows.columns else "end") for name, rows in frames.items()}
            cut = {name: rows.filter(pl.int_range(pl.len()) * 5 // pl.len() == part) for name, rows in cut.items()}
            watcher.add(Batch(cut))
            recorder.add(work := watcher.review())
            recorder.write()
            news += work.news.values()
            if stretch := watcher.stretch():
                state.heal(*stretch, updates.current.settings)
        return news

    assert morning(office(0)) == [] and state.knowledge().baseline
    assert {each.kind for each in morning(with_implant(1, "10.0.0.21", "203.0.113.66"))} == {"anomaly", "indicator"}
    morning(office(2, 600))
    assert "203.0.113.66" not in state.benign_rows()["dest_ip"]
    [signature] = state.signatures()
    assert signature.standing == "active" and state.incident(signature.learned_from).kind == "anomaly"
    assert only(morning(with_implant(3, "10.0.0.24", "198.51.100.7")), "learned").actors == ["10.0.0.24"]
    state.retire(signature.id)
    assert morning(office(3, 20)) == []
