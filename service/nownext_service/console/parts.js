// The parts and formats that the pages share.

import { h } from "./view.js";

export const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}";

export const quiet = (...text) => h("p", { class: "quiet" }, text);

export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);

export const field = (label, input) => h("label", {}, h("span", {}, label), input);

// An option is a value, or a value and its label.
export function select(attributes, options) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  if (!pairs.some(([value]) => value === attributes.value)) pairs.push([attributes.value, attributes.value]);
  return h(
    "select",
    attributes,
    pairs.map(([value, label]) => h("option", { value }, label)),
  );
}

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", class: "plain", onclick, ...attributes }, label);

export function form(attributes, onsubmit, ...children) {
  return h("form", { ...attributes, onsubmit: (event) => (event.preventDefault(), onsubmit()) }, ...children);
}

// What an answer has: its error, a wait, or the description of its data.
export function shown({ data, error }, describe) {
  return h(
    "div",
    {},
    error ? h("p", { class: "bad", role: "alert" }, error.message) : data ? describe(data) : quiet("Loading…"),
  );
}

// A column is its name, its meaning, and how to make its cell from a row.
export function table(label, columns, rows) {
  const head = columns.map(([name, meaning]) => h("th", { scope: "col", title: meaning }, name));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([, , cell]) => h("td", {}, cell(row))),
    ),
  );
  const meanings = columns.map(([name, meaning]) => [h("dt", {}, name), h("dd", {}, meaning)]);
  return h(
    "div",
    {},
    h(
      "div",
      { class: "scroll", tabindex: 0, role: "group", "aria-label": label },
      h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)),
    ),
    h("details", { class: "quiet" }, h("summary", {}, "What the columns mean"), h("dl", {}, meanings)),
  );
}

export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

export const chartWidth = () => Math.min(document.documentElement.clientWidth, 1088) - 66;

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const fixed = (value, digits) => (value == null ? "–" : value.toFixed(digits));
export const share = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);
export const percent = (value, digits = 1) => `${value > 0 ? "+" : ""}${(100 * value).toFixed(digits)}%`;
export const minuteOf = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");

export function interval(estimate, low, high) {
  const range = low == null ? "" : ` (${percent(low)} to ${high == null ? "unknown" : percent(high)})`;
  return (estimate == null ? "–" : percent(estimate)) + range;
}

export function age(time) {
  const hours = Math.max(Date.now() - Date.parse(time), 0) / 3_600_000;
  return hours < 48 ? counted(Math.floor(hours), "hour") : counted(Math.floor(hours / 24), "day");
}
