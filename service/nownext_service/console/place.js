// What is asked for. The URL holds all of it, so a view can be shared, reloaded and gone back to.

import { redraw } from "./view.js";

const URL_PAUSE_MS = 150; // Browsers limit how often the URL may change.
const CARRIED = /^(user|at|zone|scenario|days)$|^:/; // A parameter's name begins with a colon.
let current = read();
let timer;

function read() {
  const [page, ...rest] = location.hash.slice(1).split("?");
  return { page, ...Object.fromEntries([...new URLSearchParams(rest.join("?"))].filter(([name]) => name !== "page")) };
}

export const place = () => current;

// The user, the time and the scenario go along from page to page.
export function linkTo(page, parts = {}) {
  const kept = Object.entries(current).filter(([name]) => CARRIED.test(name));
  return link({ page, ...Object.fromEntries(kept), ...parts });
}

export function link({ page, ...parts }) {
  const query = String(new URLSearchParams(Object.entries(parts).filter(([, value]) => value != null && value !== "")));
  return `#${page}${query && `?${query}`}`;
}

export function go(changes) {
  clearTimeout(timer);
  current = { ...current, ...changes };
  location.hash = link(current);
  redraw();
}

// For typing and dragging, which should not fill the browser's history.
export function adjust(changes) {
  current = { ...current, ...changes };
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", link(current)), URL_PAUSE_MS);
  redraw();
}

// It comes as the URL changes. "hashchange" comes later, so a step in between would undo a click or be lost.
addEventListener("popstate", () => {
  clearTimeout(timer);
  current = read();
  redraw();
});
