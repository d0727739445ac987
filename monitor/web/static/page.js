// Comforts only: every page can be read, and every link and form used, without this file.
"use strict";

const REFRESH_MS = 60_000;
const FIRST_SCAN_MS = 5_000;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const main = document.querySelector("main");

function on(type, selector, act) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) act(target, event);
  });
}

on("click", "#theme", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
});

on("click", "[data-copy]", async (button) => {
  const code = button.parentElement.querySelector("code");
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(code.textContent);
  } else {
    // A page served over plain HTTP to another machine has no clipboard API.
    getSelection().selectAllChildren(code);
    document.execCommand("copy");
    getSelection().removeAllRanges();
  }
  const announcer = document.getElementById("announcer");
  button.textContent = announcer.textContent = "Copied";
  setTimeout(() => ([button.textContent, announcer.textContent] = ["Copy", ""]), 1500);
});

on("click", "[data-expand]", () => {
  const groups = all(".nights details");
  const open = groups.some((group) => !group.open);
  for (const group of groups) group.open = open;
});

// The matrix is one stop for the Tab key; the arrow keys go to the nearest cell in their direction.
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

on("keydown", ".matrix a", (cell, event) => {
  if (!(event.key in DIRECTIONS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [dx, dy] = DIRECTIONS[event.key];
  const from = cell.getBoundingClientRect();
  const ahead = all("a", cell.closest(".matrix")).flatMap((other) => {
    const to = other.getBoundingClientRect();
    const [x, y] = [to.x - from.x, to.y - from.y];
    const along = x * dx + y * dy;
    return along > 1 ? [{ other, distance: along + 100 * Math.abs(x * dy + y * dx) }] : [];
  });
  ahead.sort((a, b) => a.distance - b.distance)[0]?.other.focus();
});

function makeTabStop(cell) {
  for (const other of all("a", cell.closest(".matrix"))) other.tabIndex = other === cell ? 0 : -1;
}
on("focusin", ".matrix a", makeTabStop);

// Pointing at a finding shows its cells.
function spotlight(event) {
  const finding = event.target.closest?.(".board .finding");
  const names = new Set(finding?.dataset.cells.split(" ").filter(Boolean));
  const board = names.size ? finding.closest(".board") : null;
  for (const cell of all("[data-cell]")) {
    cell.classList.toggle("faded", cell.closest(".board") === board && !names.has(cell.dataset.cell));
  }
}
document.addEventListener("mouseover", spotlight);
document.addEventListener("focusin", spotlight);

function showChoice(picker) {
  const name = all("select", picker).map((select) => select.value).join("/");
  const cell = all("[data-cell]", picker.closest(".board")).find((each) => each.dataset.cell === name);
  const command = cell?.dataset.command ?? "";
  const words = command.split(" ").map((word) => Object.assign(document.createElement("span"), { textContent: word }));
  picker.querySelector("code").replaceChildren(...words.flatMap((word) => [" ", word]).slice(1));
  picker.querySelector("[data-pinned]").hidden = !command;
  picker.querySelector("[data-note]").textContent = cell?.dataset.note ?? "This combination is not built.";
  Object.assign(picker.querySelector("[data-more]"), { hidden: !cell, href: cell?.href ?? "", textContent: name });
  return name;
}
on("change", ".picker", (picker) => localStorage.setItem(`cell:${picker.dataset.watch}`, showChoice(picker)));

function recallChoice(picker) {
  const parts = localStorage.getItem(`cell:${picker.dataset.watch}`)?.split("/") ?? [];
  all("select", picker).forEach((select, place) => {
    if ([...select.options].some((option) => option.value === parts[place])) select.value = parts[place];
  });
  showChoice(picker);
}

function showAges() {
  for (const span of all("[data-since]")) {
    const minutes = Math.max(0, Math.floor((Date.now() - Date.parse(span.dataset.since)) / 60_000));
    const [hours, days] = [Math.floor(minutes / 60), Math.floor(minutes / 1440)];
    const age = days > 1 ? `${days} days` : hours > 1 ? `${hours} h` : `${minutes} min`;
    span.textContent = minutes ? ` (${age} ago)` : " (just now)";
  }
  for (const banner of all("[data-deadline]")) {
    if (Date.now() > Date.parse(banner.dataset.deadline)) banner.hidden = false;
  }
}

function prepare() {
  for (const matrix of all(".matrix")) makeTabStop(matrix.querySelector("a"));
  showAges();
  all(".picker").forEach(recallChoice);
}

// A page that is left open keeps itself current, without moving the reader's focus or closing what they opened.
const FOCUSABLE = "a, button, summary, select, input, [tabindex]";
let shown = main.innerHTML;

function replaceMain(fresh) {
  const opened = new Map(all("details[id]", main).map((each) => [each.id, each.open]));
  const focused = all(FOCUSABLE, main).indexOf(document.activeElement);
  shown = fresh.innerHTML;
  main.replaceChildren(...fresh.childNodes);
  for (const each of all("details[id]", main)) each.open = opened.get(each.id) ?? each.open;
  prepare();
  all(FOCUSABLE, main)[focused]?.focus({ preventScroll: true });
}

on("input", "form", (form) => form.classList.add("edited"));

async function refresh() {
  const answer = await fetch(location.href, { cache: "no-cache", signal: AbortSignal.timeout(20_000) }).catch(() => null);
  document.getElementById("offline").hidden = Boolean(answer) && answer.status < 500;
  if (!answer?.ok) return;
  const page = new DOMParser().parseFromString(await answer.text(), "text/html");
  const fresh = page.getElementById("main");
  const busy = main.querySelector("form.edited") || (document.hasFocus() && !getSelection().isCollapsed);
  document.title = page.title;
  if (fresh && fresh.innerHTML !== shown && !busy) replaceMain(fresh);
}

async function tick() {
  if (location.protocol !== "file:") await refresh();
  showAges();
}

setInterval(tick, REFRESH_MS);
setInterval(() => main.querySelector("[data-waiting]") && tick(), FIRST_SCAN_MS);
document.addEventListener("visibilitychange", () => document.hidden || tick());
prepare();
