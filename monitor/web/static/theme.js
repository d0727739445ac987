// Runs before the page is drawn, so that a chosen theme does not flash.
"use strict";

// A browser that blocks storage throws on every use of it. Choices then last as long as the page's place in history.
const choices = {
  get(key) {
    try {
      return history.state?.[key] ?? localStorage.getItem(key);
    } catch {
      return null;
    }
  },
  set(key, value) {
    try {
      localStorage.setItem(key, value);
    } catch {
      history.replaceState({ ...history.state, [key]: value }, "");
    }
  },
};

document.documentElement.classList.add("js");
document.documentElement.dataset.theme = choices.get("theme") ?? "";
