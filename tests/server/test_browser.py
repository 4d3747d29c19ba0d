import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import expect, sync_playwright

import epitope
from epitope.synthetic.payloads import dns_answer, dns_query, http_response
from epitope.synthetic.wire import Wire
from tests.server.support import PASSWORD
from tests.store.made_up import incident, record
from tests.support import incidents

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
PATIENCE_MS = 120_000
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture
def page(browser, serve):
    """Logged in by way of the first-run link. A script error or a breach of the content policy fails the test."""
    listener, faults = serve(), []
    with browser.new_context(base_url=listener.url) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.goto(listener.setup_url)
        page.get_by_label("Name").fill("ana")
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Create account").click()
        page.wait_for_url("/")
        yield page
    assert faults == []


def test_from_login_through_confirming_to_an_active_signature(anomaly, state, page, days):
    page.get_by_role("button", name="Log out").click()
    page.get_by_label("Name").fill("ana")
    for password in ("not the password", PASSWORD):
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_text("Overview" if password == PASSWORD else "Wrong name or password").first).to_be_visible()
    page.get_by_role("link", name=anomaly.title).click()
    expect(page.locator(".proposal")).to_contain_text("0 flows in the whole benign pool")
    assert state.signatures() == []
    page.get_by_label("Reason").fill("seen on the host")
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#history")).to_contain_text("seen on the host")
    [signature] = state.knowledge().signatures
    page.get_by_role("link", name=signature.id).click()
    expect(page.locator("#headline .badge")).to_have_text("active")
    expect(page.locator(".conditions")).to_contain_text(str(signature.conditions[-1]))
    page.get_by_role("link", name="Scan a file").click()
    page.get_by_label("File").set_input_files(days / "wednesday.pcap")
    page.get_by_role("button", name="Scan").click()
    expect(page.locator("#matched")).to_contain_text("repeated a confirmed attack")


def test_the_queue_is_live_and_takes_keys_with_undo(state, page):
    page.goto("/incidents")
    expect(page.get_by_text("No open incidents")).to_be_visible()
    first, second = record(state, incident(1), incident(2, "10.0.0.6"))
    titles = page.locator(".row .title")
    expect(titles).to_have_text(["Case 1", "Case 2"])
    record(state, replace(second, flows=50))
    expect(titles).to_have_text(["Case 2", "Case 1"])
    for key, said in (("d", "Dismissed"), ("s", "Suppressed"), ("c", "Confirmed")):
        for press in ("j", "j", key):
            page.keyboard.press(press)
        expect(page.get_by_role("status")).to_contain_text(said)
        expect(titles).to_have_text(["Case 2"])
        page.keyboard.press("u")
        expect(titles).to_have_text(["Case 2", "Case 1"])
    assert (state.incident(first.id), state.suppressions(), state.audit()[0].who) == (first, [], "ana")
    page.keyboard.press("/")
    page.keyboard.type("10.0.0.6\n")
    expect(titles).to_have_text(["Case 2"])


def test_the_suppression_form_previews_before_it_adds(state, page):
    record(state, incident(1))
    page.goto("/suppressions")
    page.get_by_label("Address").fill("10.0.0.0/24")
    page.get_by_label("Reason").fill("our lab")
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#matched")).to_contain_text("Case 1")
    assert state.suppressions() == []
    page.get_by_role("button", name="Add").click()
    expect(page.locator("#suppressions")).to_contain_text("our lab")


def test_markup_in_a_host_name_or_user_agent_is_inert(state, page, days):
    name, agent, server = "<img/src=x/onerror=alert(1)>.example", "\"'><script>alert(2)</script>", "203.0.113.7"
    wire = Wire()
    wire.exchange(0, "10.0.0.20", "10.0.0.1", 53, dns_query(name), dns_answer(name, server))
    request = f"POST /x HTTP/1.1\r\nHost: {name}\r\nUser-Agent: {agent}\r\nContent-Length: 40000\r\n\r\n".encode()
    for number in range(30):
        wire.connect(1 + number**2, "10.0.0.20", server, 80).ask(request + bytes(40_000), http_response(b"k")).close()
    epitope.learn(days / "monday.pcap", state)
    [found] = incidents(wire, state=state)
    [signature] = state.confirm(found.id, agent)
    for path, text in (
        (f"/incidents/{found.id}", agent),
        (f"/incidents/{found.id}", name),
        (f"/hosts/{server}", name),
        ("/incidents?view=all", name),
        (f"/incidents?view=all&search={agent}", "Nothing matches"),
        (f"/signatures/{signature.id}", signature.id),
        ("/audit", agent),
        ("/incidents/<img src=x>", "<img src=x>"),
    ):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator("main img, main script").count() == 0
