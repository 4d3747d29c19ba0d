// Pages are rendered by the server. This calls the JSON API, keeps [data-live] parts current, and handles keys.
// Text from the server is only ever set as textContent, or arrives as markup that the server has escaped.
"use strict";

const POLL_MS = 2000;
const STALE_MS = 30000; // ages and expiries move on without any change to the state
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const csrfToken = one("meta[name=csrf-token]")?.content;
let undo = null;
let busy = false;
let refreshes = 0;

async function call(method, path, body) {
  const isFile = body instanceof File;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  if (csrfToken) headers["X-CSRF-Token"] = csrfToken;
  const response = await fetch(path, { method, headers, body: isFile ? body : JSON.stringify(body) }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (response.status === 401) location.assign("/login");
  const answer = await response.json().catch(() => ({ error: `the server answered ${response.status}` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function tell(message, { undoBy = null, failed = false } = {}) {
  const toast = one("#toast");
  undo = undoBy;
  one("span", toast).textContent = failed ? message[0].toUpperCase() + message.slice(1) : message;
  one("#undo").hidden = !undo;
  toast.classList.toggle("failed", failed);
  toast.hidden = false;
}

async function fetchPage(url) {
  const response = await fetch(url);
  if (response.redirected) location.assign(response.url);
  if (!response.ok) throw new Error(`the server answered ${response.status}`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function loadSlowParts() {
  for (const part of all("[data-load]")) {
    const url = part.dataset.load;
    delete part.dataset.load;
    fetchPage(url).then(
      (page) => part.replaceChildren(...page.body.childNodes),
      (error) => (part.textContent = `This could not be loaded: ${error.message}.`),
    );
  }
}

function select(row) {
  one(".row.selected")?.classList.remove("selected");
  row?.classList.add("selected");
}

// A part is replaced only when the server's version of it differs, so that focus and selected text survive.
const served = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));

async function refresh() {
  const turn = ++refreshes;
  const page = await fetchPage(location.href);
  if (turn !== refreshes) return null;
  const selected = one(".row.selected")?.id;
  for (const fresh of all("[data-live]", page)) {
    if (served.get(fresh.id) === fresh.innerHTML) continue;
    served.set(fresh.id, fresh.innerHTML);
    document.getElementById(fresh.id)?.replaceChildren(...fresh.childNodes);
  }
  if (selected) select(document.getElementById(selected));
  loadSlowParts();
}

async function act(method, path, body, source) {
  if (busy) return;
  busy = true;
  document.body.classList.add("busy");
  const place = all(".row").indexOf(one(".row.selected"));
  try {
    if (source?.dataset.waiting) tell(source.dataset.waiting);
    const outcome = await call(method, path, body);
    if (source?.dataset.then) return location.assign(source.dataset.then);
    await refresh().catch(() => null); // the act is done, and polling will say that the server has gone
    listIncidents(outcome.incidents);
    if (place >= 0 && !one(".row.selected")) select(all(".row")[place] ?? all(".row").at(-1));
    tell(outcome.message, { undoBy: outcome.undo });
  } catch (error) {
    tell(error.message, { failed: true });
  } finally {
    busy = false;
    document.body.classList.remove("busy");
  }
}

function listIncidents(incidents) {
  const list = one("#matched");
  if (!list) return;
  list.hidden = !incidents.length;
  list.replaceChildren(
    ...incidents.map(({ id, severity, title }) => {
      const item = one("#matched-item").content.cloneNode(true);
      Object.assign(one(".badge", item), { textContent: severity, className: `badge ${severity}` });
      Object.assign(one("a", item), { textContent: title, href: `/incidents/${encodeURIComponent(id)}` });
      return item;
    }),
  );
}

async function keepCurrent() {
  let seen = null;
  let refreshed = Date.now();
  for (;;) {
    // Rows must not move under a pointer that is about to click one's buttons.
    if (!document.hidden && !busy && !one(".row button:hover")) {
      try {
        const changes = await call("GET", "/api/changes");
        if (changes !== seen || Date.now() - refreshed > STALE_MS) {
          await refresh();
          [seen, refreshed] = [changes, Date.now()];
        }
        one("#offline").hidden = true;
      } catch {
        one("#offline").hidden = false;
      }
    }
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.id === "undo" && undo) act(undo.method, undo.path);
  if (button?.id === "close-toast") one("#toast").hidden = true;
  if (!button?.dataset.path) return;
  if (button.dataset.question && !confirm(button.dataset.question)) return;
  const body = JSON.parse(button.dataset.body ?? "{}");
  const reason = one("#reason");
  if (reason?.value) [body.reason, reason.value] = [reason.value, ""];
  act(button.dataset.method ?? "POST", button.dataset.path, body, button);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.path) return;
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(form, event.submitter));
  if (fields.file?.size > Number(form.dataset.largest)) return tell(form.dataset.tooLarge, { failed: true });
  act("POST", form.dataset.path, fields.file ?? fields, form);
});

document.addEventListener("change", (event) => event.target.closest("form.filters select")?.form.requestSubmit());

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const rows = all(".row");
  const row = one(".row.selected");
  if (event.key === "j" || event.key === "k") {
    const next = rows[row ? rows.indexOf(row) + (event.key === "j" ? 1 : -1) : 0];
    if (next) select(next);
    return next?.scrollIntoView({ block: "nearest" });
  }
  if (event.repeat) return; // a held key must not give a verdict on row after row
  if (event.key === "Enter" && event.target.closest("a, button")) return;
  const target = all("[data-key]").find(
    (each) => each.dataset.key === event.key && !each.closest("[hidden]") && [null, row].includes(each.closest(".row")),
  );
  if (!target) return;
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
});

const setupToken = one("input[name=token]");
if (setupToken && location.hash) {
  setupToken.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
}
loadSlowParts();
if (csrfToken && served.size) keepCurrent();
