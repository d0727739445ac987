// A page that is left open keeps itself current. Only what changed is touched, so a selection, the focus, what was
// typed and what was unfolded all stay.
"use strict";

const REFRESH_MS = 60_000;
const FIRST_SCAN_MS = 5_000;

// Ages follow the service's clock, so that a reader whose own is wrong is not told that fresh data is old.
const clockErrorOf = (content) => (content.dataset.made ? Date.now() - content.dataset.made * 1000 : 0);
let clockError = clockErrorOf(main);

// An exported page has no time in it, so that it changes only when what it says does.
let scans = {};
async function loadScans() {
  if (!main.dataset.made) scans = await loadData(`${main.dataset.root}scans.js`).catch(() => scans);
}

function showAges(content) {
  for (const place of all("[data-scan]", content)) {
    const [scan, key] = [scans[place.dataset.scan], place.matches(".banner") ? "deadline" : "since"];
    if (scan) place.dataset[key] = scan[key];
  }
  const now = Date.now() - clockError;
  for (const span of all("[data-since]", content)) {
    const minutes = Math.max(0, Math.floor((now - Date.parse(span.dataset.since)) / 60_000));
    const [hours, days] = [Math.floor(minutes / 60), Math.floor(minutes / 1440)];
    const age = days > 1 ? `${days} days` : hours > 1 ? `${hours} h` : `${minutes} min`;
    const text = minutes ? ` (${age} ago)` : " (just now)";
    if (span.textContent !== text) span.textContent = text;
  }
  for (const banner of all("[data-deadline]", content)) {
    if (now > Date.parse(banner.dataset.deadline)) banner.hidden = false;
  }
}

// Names each child so that it is found again in the next copy: an element by what it is, text by what it follows.
function keyedChildren(parent) {
  const children = new Map();
  const seen = new Map();
  let element = "";
  for (const child of parent.childNodes) {
    const isElement = child.nodeType === Node.ELEMENT_NODE;
    const kind = isElement ? `${child.nodeName}#${child.id}.${child.classList[0]}` : `${element}+${child.nodeName}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    const key = `${kind}:${seen.get(kind)}`;
    if (isElement) element = key;
    children.set(key, child);
  }
  return children;
}

function patchAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "tabindex") continue; // the reader's to change
    const value = fresh.getAttribute(name);
    if (value === null) shown.removeAttribute(name);
    else if (value !== shown.getAttribute(name)) shown.setAttribute(name, value);
  }
}

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.matches?.("[data-scripted]")) return;
  if (shown.nodeType !== Node.ELEMENT_NODE) return void (shown.nodeValue = fresh.nodeValue);
  const chosen = shown.matches("select") && shown.value;
  patchAttributes(shown, fresh);
  const [before, after] = [keyedChildren(shown), keyedChildren(fresh)];
  for (const [key, child] of before) if (!after.has(key)) child.remove();
  let place = shown.firstChild;
  for (const [key, child] of after) {
    const kept = before.get(key);
    if (kept) patch(kept, child);
    if (kept && kept === place) place = place.nextSibling;
    else shown.insertBefore(kept ?? child, place);
  }
  if (chosen && shown.value !== chosen && [...shown.options].some((option) => option.value === chosen)) shown.value = chosen;
}

async function refresh() {
  const request = fetch(location.href, { cache: "no-cache", signal: AbortSignal.timeout(20_000) });
  const text = await request.then((answer) => (answer.status < 500 ? answer.text() : "")).catch(() => "");
  const page = new DOMParser().parseFromString(text, "text/html");
  const fresh = page.querySelector("main[data-root]"); // not there in a proxy's own page
  document.getElementById("offline").hidden = Boolean(fresh);
  if (!fresh) return;
  document.title = page.title;
  clockError = clockErrorOf(fresh);
  prepare(fresh);
  showAges(fresh);
  patch(main, fresh);
  for (const picker of all(".picker")) if (choiceOf(picker) !== picked.get(`cell:${picker.dataset.watch}`)) showChoice(picker);
  document.dispatchEvent(new Event("refreshed"));
}

async function tick() {
  await loadScans();
  if (location.protocol !== "file:") await refresh();
  showAges(main);
}

// Going back may show a copy from long ago, and menus as the browser remembers them.
addEventListener("pageshow", (event) => {
  if (!event.persisted && performance.getEntriesByType("navigation")[0]?.type !== "back_forward") return loadScans().then(() => showAges(main));
  all(".picker").forEach(showChoice);
  tick();
});
setInterval(tick, REFRESH_MS);
setInterval(() => main.querySelector("[data-waiting]") && tick(), FIRST_SCAN_MS);
document.addEventListener("visibilitychange", () => document.hidden || tick());
