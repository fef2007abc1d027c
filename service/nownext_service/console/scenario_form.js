// A scenario's fields as a form holds them, which is as text.

import { button, field, select } from "./parts.js";
import { h } from "./view.js";

export function asForm(name, { k, filter, boost, pin, max_per, exclude_seen, ...others }) {
  return {
    name,
    k: String(k ?? ""),
    filter: filter ?? "",
    seen: String(exclude_seen ?? ""),
    boost: (boost ?? []).map(({ filter, factor }) => ({ filter, factor: String(factor) })),
    pin: (pin ?? []).map(({ item_id, position }) => ({ item_id, position: String(position) })),
    max_per: Object.entries(max_per ?? {}).map(([attribute, most]) => ({ attribute, most: String(most) })),
    others: Object.keys(others).length ? JSON.stringify(others) : "",
  };
}

// It throws if `others` is not a JSON object. The service checks the rest.
export function asScenario({ k, filter, seen, boost, pin, max_per, others }) {
  const some = (rows, make) => (rows.length ? make(rows) : undefined);
  const own = {
    k: k ? Number(k) : undefined,
    filter: filter.trim() ? filter : undefined,
    exclude_seen: seen ? seen === "true" : undefined,
    boost: some(boost, (rows) => rows.map((row) => ({ ...row, factor: Number(row.factor) }))),
    pin: some(pin, (rows) => rows.map((row) => ({ ...row, position: Number(row.position) }))),
    max_per: some(max_per, (rows) => Object.fromEntries(rows.map((row) => [row.attribute, Number(row.most)]))),
  };
  return { ...jsonObject(others, "Other fields"), ...JSON.parse(JSON.stringify(own)) };
}

export function jsonObject(text, label) {
  try {
    const value = JSON.parse(text.trim() || "{}");
    if (value && typeof value === "object" && !Array.isArray(value)) return value;
  } catch {}
  throw new Error(`${label} must be a JSON object, such as {"name": 1}.`);
}

// `error` is the service's, about these very values.
export function scenarioFields(edited, attributes, error) {
  const number = (name, holder, more) => h("input", { type: "number", min: 1, ...more, ...edited.bind(name, holder) });
  const filter = (label, path, holder = (value) => value) => [
    h(
      "label",
      { class: "wide" },
      h("span", {}, label),
      h("textarea", {
        rows: 2,
        spellcheck: "false",
        "aria-invalid": String(error?.field === path),
        ...edited.bind("filter", holder),
      }),
    ),
    error?.field === path && mistake(holder(edited.value).filter, error.message),
  ];
  const rows = (name, label, empty, cells) =>
    h(
      "div",
      {},
      edited.value[name].map((_, place) =>
        h(
          "div",
          { class: "row rule" },
          cells((value) => value[name][place], place),
          button("Remove", () => edited.edit((value) => value[name].splice(place, 1))),
        ),
      ),
      h(
        "p",
        {},
        button(label, () => edited.edit((value) => value[name].push(empty))),
      ),
    );
  return [
    filter("Filter", "filter"),
    h(
      "p",
      { class: "quiet" },
      "For example: price < 3 and 'Yogurt' in categories. You can name: ",
      ["title", "categories", ...attributes].join(", "),
    ),
    h(
      "div",
      { class: "row" },
      field("Items in the list", number("k", undefined, { placeholder: 10 })),
      field(
        "The user's own items",
        select(edited.bind("seen"), [
          ["", "As the model says"],
          ["true", "Leave out"],
          ["false", "Keep"],
        ]),
      ),
    ),
    rows("boost", "Add a boost", { filter: "", factor: "2" }, (row, place) => [
      filter("Boost items where", `boost.${place}.filter`, row),
      field("Factor", number("factor", row, { min: 0, step: "any", required: true })),
    ]),
    rows("pin", "Pin an item", { item_id: "", position: "1" }, (row) => [
      field("Pinned item id", h("input", { required: true, ...edited.bind("item_id", row) })),
      field("Position", number("position", row, { required: true })),
    ]),
    rows("max_per", "Limit items that are alike", { attribute: "categories", most: "2" }, (row) => [
      field("At most", number("most", row, { required: true })),
      field("with the same", select(edited.bind("attribute", row), ["categories", ...attributes])),
    ]),
    h(
      "label",
      { class: "wide" },
      h("span", {}, "Other fields"),
      h("textarea", {
        rows: 1,
        spellcheck: "false",
        placeholder: '{"exclude_recent": "2d"}',
        ...edited.bind("others"),
      }),
    ),
  ];
}

// The service counts a filter's characters from 1.
function mistake(text, message) {
  const characters = [...text],
    place = Number(message.match(/character (\d+)/)?.[1]) - 1;
  const marked =
    place >= 0 &&
    h(
      "pre",
      {},
      characters.slice(0, place).join(""),
      h("mark", {}, characters[place] ?? " "),
      characters.slice(place + 1).join(""),
    );
  return h("div", { class: "mistake wide", role: "alert" }, marked, h("p", { class: "bad" }, message));
}
