// What came back. An answer is kept under its whole question, so it can never show under another one.
// A page asks while it is described. Questions that it no longer asks are dropped, and the others are kept fresh.

import { call } from "./service.js";
import { redraw } from "./view.js";

const USUAL_SECONDS = 3;
const TYPING_PAUSE_MS = 120;
let asked = new Map();
let earlier = new Map();

// Returns {data, tag} or {error}, or neither while the first reply is awaited.
// `about` is whatever else the answer depends on. `every` gives the seconds until it is asked again.
// `optional` says that the page can do without, so no key is asked for. `body`, `admin` and `seconds` go to `call`.
export function ask(path, { about, every = () => USUAL_SECONDS, optional = false, isTyped = false, ...options } = {}) {
  const name = JSON.stringify([path, options.body, about]);
  let answer = asked.get(name) ?? earlier.get(name);
  if (!answer) {
    answer = { path, options, every };
    answer.timer = setTimeout(() => load(answer), isTyped ? TYPING_PAUSE_MS : 0);
  }
  answer.optional = optional && (!asked.has(name) || answer.optional);
  asked.set(name, answer);
  return answer;
}

export function asking(describe) {
  [earlier, asked] = [asked, new Map()];
  const description = describe();
  for (const [name, answer] of earlier) if (!asked.has(name)) stop(answer);
  return description;
}

export const needsKey = () => [...asked.values()].some((answer) => answer.error?.needsKey && !answer.optional);

// After a change. A reply that was already on its way may be from before it, and is not used.
export const refresh = () => Promise.all([...asked.values()].map(load));

export function forgetAnswers() {
  asked.forEach(stop);
  asked = new Map();
  redraw();
}

function stop(answer) {
  clearTimeout(answer.timer);
  answer.control?.abort();
  answer.loading = undefined;
}

function load(answer) {
  stop(answer);
  answer.control = new AbortController();
  answer.loading = fetchInto(answer, answer.control.signal);
  return answer.loading;
}

async function fetchInto(answer, signal) {
  const { data, tag, error } = await call(answer.options.body ? "POST" : "GET", answer.path, {
    ...answer.options,
    signal,
  }).catch((error) => ({ error }));
  if (signal.aborted) return answer.loading; // That of the load which took its place, if there is one.
  Object.assign(answer, { data, tag, error });
  redraw();
  const seconds = error ? USUAL_SECONDS : answer.every(data);
  if (!error?.needsKey && seconds < Infinity)
    answer.timer = setTimeout(() => document.hidden || load(answer), 1000 * seconds);
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
