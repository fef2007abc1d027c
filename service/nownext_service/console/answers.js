// What came back. An answer is kept under its whole question, so it can never show under another one.
// A page asks while it is described. Questions that it no longer asks are dropped, and the others are kept fresh.

import { call } from "./service.js";
import { redraw } from "./view.js";

const USUAL_SECONDS = 3,
  TYPING_PAUSE_MS = 120;
let asked = new Map(),
  earlier = new Map();

// Returns {data} or {error}, or neither while the first reply is awaited.
// `about` is whatever else the answer depends on. `every` gives the seconds until it is asked again.
export function ask(path, { body, about, every = () => USUAL_SECONDS, admin = false, optional = false } = {}) {
  const name = JSON.stringify([path, body, about]);
  let answer = asked.get(name) ?? earlier.get(name);
  if (!answer) {
    answer = { path, body, every, admin, optional };
    answer.timer = setTimeout(() => load(answer), body ? TYPING_PAUSE_MS : 0);
  }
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
}

async function load(answer) {
  stop(answer);
  const { signal } = (answer.control = new AbortController());
  const outcome = await call(answer.body ? "POST" : "GET", answer.path, answer.body, {
    admin: answer.admin,
    signal,
  }).then(
    (data) => ({ data, error: undefined }),
    (error) => ({ data: undefined, error }),
  );
  if (signal.aborted) return;
  Object.assign(answer, outcome);
  redraw();
  const seconds = outcome.error ? USUAL_SECONDS : answer.every(outcome.data);
  if (!outcome.error?.needsKey && seconds < Infinity)
    answer.timer = setTimeout(() => document.hidden || load(answer), 1000 * seconds);
}

document.addEventListener("visibilitychange", () => document.hidden || refresh());
