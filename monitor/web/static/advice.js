// The GPU form of an export. It holds no rule of advice: it finds the GPU, and looks up the answer that the export made.
"use strict";

const form = document.querySelector("#advice form");
const loaded = new Map();

function load(name) {
  if (!loaded.has(name)) loaded.set(name, loadData(`${name}.js`).catch((error) => (loaded.delete(name), Promise.reject(error))));
  return loaded.get(name);
}

// The compile target of a name, or null. The longest match wins.
async function findGpu(name) {
  const { exact, rewrites, patterns } = await load("gpu-names");
  const text = name.trim().toLowerCase();
  const target = new Map(exact).get(text.split(":")[0].replace(/[ _.-]/g, ""));
  const words = rewrites.reduce((words, [pattern, by]) => words.replace(new RegExp(pattern, "g"), by), text);
  const matches = patterns.flatMap(([pattern, gpu]) => [...words.matchAll(pattern)].map(([match]) => [match.length, gpu]));
  return target ?? matches.sort(([a], [b]) => b - a)[0]?.[1] ?? null;
}

// A driver that is given by its branch alone counts as the newest of that branch.
function isAtLeast(numbers, driver) {
  const needed = driver.split(".").map(Number);
  return (numbers.map((number, place) => number - (needed[place] ?? number)).find(Boolean) ?? 0) >= 0;
}

async function lookUp({ platform, python, gpu, driver }) {
  const target = gpu ? await findGpu(gpu) : "";
  if (target === null) throw new Error(`'${gpu}' is not a GPU known here. Give a name from the list, or a target such as sm_80.`);
  const version = driver && new RegExp((await load("gpu-names")).driver).exec(driver.toLowerCase())?.[1];
  if (driver && !version) throw new Error(`'${driver}' is not an NVIDIA driver version such as 535.104.05 or 550.`);
  const { texts, gpus } = await load(`${platform}/${python}`);
  const [withoutDriver, ...steps] = gpus[target];
  const numbers = version.split(".").map(Number);
  return [texts[(driver ? steps.findLast(([from]) => isAtLeast(numbers, from)) : withoutDriver)[1]], version];
}

let asked = null;

async function showAnswer() {
  const [place, question, shown] = [document.getElementById("answer"), asked, document.createElement("div")];
  place.setAttribute("aria-busy", "true");
  try {
    const [answer, driver] = await lookUp(question);
    shown.innerHTML = answer;
    for (const span of all("[data-driver]", shown)) {
      span.textContent = span.dataset.driver && !driver.includes(".") ? `of the ${driver} series` : driver;
    }
  } catch (error) {
    shown.append(Object.assign(element("p", error.message), { className: "answer" }));
  }
  if (question !== asked) return;
  if (place.innerHTML !== shown.innerHTML) place.replaceChildren(...shown.childNodes);
  place.removeAttribute("aria-busy");
}

function ask() {
  asked = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));
  showAnswer();
}

on("submit", "#advice form", (_, event) => {
  event.preventDefault();
  ask();
  history.replaceState(history.state, "", `?${new URLSearchParams(asked)}`);
});

document.addEventListener("refreshed", () => {
  loaded.clear();
  if (asked) showAnswer();
});

// An address that holds a question is answered, as the service would.
const given = [...new URLSearchParams(location.search)].filter(([name]) => form?.querySelector(`[name="${CSS.escape(name)}"]`));
for (const [name, value] of given) {
  const field = form.elements[name];
  if (!field.options || [...field.options].some((option) => option.value === value)) field.value = value;
}
if (given.length) ask();
