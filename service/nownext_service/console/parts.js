// The parts that the pages share.

import { h } from "./view.js";

export const NAME = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9._\\-]{0,63}",
  title: "Letters, digits, dots, dashes and underscores, with no spaces",
};
const UNITS = [
  ["s", "seconds"],
  ["m", "minutes"],
  ["h", "hours"],
  ["d", "days"],
  ["w", "weeks"],
];

export const quiet = (...text) => h("p", { class: "quiet" }, text);
export const notice = (...text) => h("p", { class: "notice" }, text);
export const problem = (...text) => h("p", { class: "bad", role: "alert" }, text);
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);
export const field = (label, input) => h("label", {}, h("span", {}, label), input);
export const tag = (href, isCurrent, ...text) =>
  h("a", { class: "tag", href, "aria-current": isCurrent && "true" }, text);
export const numberInput = (attributes) => h("input", { type: "number", ...attributes });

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

// A duration is {amount, unit} in a form, and such as "2d" in the service.
export const asDuration = ({ amount, unit }) => (amount ? `${Number(amount)}${unit}` : undefined);

export function inSeconds(duration) {
  const { amount, unit } = fromDuration(duration);
  return amount * { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, w: 604_800 }[unit];
}

export function fromDuration(text) {
  const [, amount = "", unit = "d"] = text?.match(/^([\d.]+)(\D+)$/) ?? [];
  return { amount, unit };
}

export const durationField = (label, edited, name, attributes) =>
  h(
    "span",
    { class: "row close" },
    field(label, numberInput({ min: 1, ...attributes, ...edited.bind("amount", (value) => value[name]) })),
    select({ "aria-label": "Unit", ...edited.bind("unit", (value) => value[name]) }, UNITS),
  );

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", class: "plain", onclick, ...attributes }, label);

// For a button that does nothing for the moment. A disabled one would lose the focus.
export const busy = (isBusy) => ({ "aria-disabled": isBusy && "true" });

export const removeButton = (what, onclick) =>
  button("×", onclick, { class: "plain remove", "aria-label": `Remove ${what}`, title: `Remove ${what}` });

export function form(attributes, onsubmit, ...children) {
  return h("form", { ...attributes, onsubmit: (event) => (event.preventDefault(), onsubmit()) }, ...children);
}

// What an answer has: its error, a wait, or the description of its data.
export function shown({ data, error }, describe) {
  if (error?.isUnknown) return h("div", {}, h("p", { class: "unknown", role: "alert" }, `Unknown. ${error.message}`));
  return h("div", {}, error ? problem(error.message) : data ? describe(data) : quiet("Loading…"));
}

// A column is its name, its meaning, and how to make its cell from a row. On a phone, each row is a block.
export function table(label, columns, rows) {
  const head = columns.map(([name, meaning]) => h("th", { scope: "col", title: meaning }, name));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      columns.map(([name, , cell]) => h("td", { "data-column": name }, cell(row))),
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

// A fact is its name, its value, and perhaps its meaning.
export const facts = (entries, kind = "facts") =>
  h(
    "dl",
    { class: kind },
    entries
      .filter(Boolean)
      .map(([name, value, meaning]) =>
        h("div", {}, h("dt", {}, name), h("dd", {}, value), meaning && h("dd", { class: "quiet" }, meaning)),
      ),
  );

// The width inside a card that spans the page, as console.css makes it.
export const chartWidth = () => Math.min(document.documentElement.clientWidth, 1248) - 66;
