// Every page can be read, and every link and form used, without this file.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const main = document.querySelector("main");

function on(type, selector, act) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) act(target, event);
  });
}

// An export's data comes as scripts, since a page opened from a folder may not fetch.
function loadData(address) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: `${address}?${Date.now()}` });
    script.onload = () => (script.remove(), resolve(script.data));
    script.onerror = () => (script.remove(), reject(new Error("The data of this export could not be loaded.")));
    document.head.append(script);
  });
}

on("click", "#theme", () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  choices.set("theme", root.dataset.theme);
});

on("click", "[data-copy]", async (button) => {
  const code = button.parentElement.querySelector("code");
  try {
    await navigator.clipboard.writeText(code.textContent);
  } catch {
    // A page served over plain HTTP to another machine has no clipboard API, and a browser may refuse it.
    const fill = (event) => (event.clipboardData.setData("text/plain", code.textContent), event.preventDefault());
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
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

// The matrix, or an axis of nights, is one stop for the Tab key. The arrow keys go to the nearest link in their direction.
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

on("keydown", "[data-arrows] a", (cell, event) => {
  if (!(event.key in DIRECTIONS) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [dx, dy] = DIRECTIONS[event.key];
  const from = cell.getBoundingClientRect();
  const ahead = all("a", cell.closest("[data-arrows]")).flatMap((other) => {
    const to = other.getBoundingClientRect();
    const [x, y] = [to.x - from.x, to.y - from.y];
    const along = x * dx + y * dy;
    return along > 1 ? [{ other, distance: along + 100 * Math.abs(x * dy + y * dx) }] : [];
  });
  ahead.sort((a, b) => a.distance - b.distance)[0]?.other.focus();
});

function makeTabStop(cell) {
  for (const other of all("a", cell.closest("[data-arrows]"))) other.tabIndex = other === cell ? 0 : -1;
}
on("focusin", "[data-arrows] a", makeTabStop);

// Pointing at a finding shows its cells.
function spotlight(event) {
  const finding = event.target.closest?.(".board .finding[data-cells]");
  const names = new Set(finding?.dataset.cells.split(" ").filter(Boolean));
  const board = names.size ? finding.closest(".board") : null;
  for (const cell of all(".matrix [data-cell]")) {
    cell.classList.toggle("faded", cell.closest(".board") === board && !names.has(cell.dataset.cell));
  }
}
document.addEventListener("mouseover", spotlight);
document.addEventListener("focusin", spotlight);

const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
const choiceOf = (picker) => all("select", picker).map((select) => select.value).join("/");

// The cell that each watch's picker shows. Its menus and its command are only ever set together, from here.
const picked = new Map();

function showChoice(picker) {
  const key = `cell:${picker.dataset.watch}`;
  const parts = (picked.get(key) ?? choices.get(key))?.split("/") ?? [];
  all("select", picker).forEach((select, place) => {
    if ([...select.options].some((option) => option.value === parts[place])) select.value = parts[place];
  });
  const name = choiceOf(picker);
  const cell = all("[data-cell]", picker.closest(".board")).find((tile) => tile.dataset.cell === name);
  const { command = "", note = "This combination is not built.", pruned = "" } = cell?.dataset ?? {};
  const words = command.split(" ").flatMap((word) => [" ", element("span", word)]);
  const prose = note.split("`").map((part, place) => (place % 2 ? element("code", part) : part));
  picker.querySelector(".command code").replaceChildren(...words.slice(1));
  picker.querySelector("[data-pinned]").hidden = !command;
  picker.querySelector("[data-note]").replaceChildren(...prose);
  Object.assign(picker.querySelector("[data-pruning]"), { hidden: !pruned, textContent: pruned });
  const link = Object.assign(picker.querySelector("[data-more]"), { hidden: !cell });
  link.setAttribute("href", cell?.getAttribute("href") ?? "");
  picked.set(key, name);
}

on("change", ".picker", (picker) => {
  const key = `cell:${picker.dataset.watch}`;
  picked.set(key, choiceOf(picker));
  choices.set(key, choiceOf(picker));
  showChoice(picker);
});

// Without a `public_url`, only the browser knows the address at which it reached this site.
function completeAddresses(content) {
  const root = new URL(main.dataset.root, location.href).href;
  for (const code of all("[data-address]", content)) {
    for (const word of code.children.length ? code.children : [code]) {
      word.textContent = word.textContent.replaceAll(main.dataset.standIn, () => root);
    }
  }
}

// Adds what the script knows to the page's content, or to a newer copy of it.
function prepare(content) {
  for (const matrix of all(".matrix", content)) makeTabStop(matrix.querySelector("a"));
  for (const axis of all(".axis", content)) makeTabStop(axis.lastElementChild);
  all(".picker", content).forEach(showChoice);
  completeAddresses(content);
}

prepare(main);
