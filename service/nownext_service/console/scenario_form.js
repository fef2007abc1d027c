// A scenario's fields as a form holds them, which is as text.

import { attributeLabel, attributeTypes, filterEditor, filterForm, filterText, newCondition } from "./filter_form.js";
import { itemPicker, namedItem, recordsOf } from "./items.js";
import { inFormWords } from "./lists.js";
import {
  asDuration,
  button,
  durationField,
  field,
  fromDuration,
  numberInput,
  quiet,
  removeButton,
  select,
} from "./parts.js";
import { h } from "./view.js";

const LABELS = {
  k: "Items in the list",
  sort: "Order",
  min_new: "New to the user, at least",
  exclude_seen: "Items that the user has had",
  only_seen: "Items that the user has had",
  exclude_recent: "Leave out their items of the last",
  filter: "Which items",
  boost: "Boost",
  pin: "Pin",
  exclude: "Never show",
  max_per: "Variety",
  others: "Other fields",
};
const SORTS = [
  ["", "Best for the user"],
  ["trending", "Trending"],
  ["recent", "The user's own, newest first"],
];
const SEEN = [
  ["", "As the model says"],
  ["false", "Keep"],
  ["true", "Leave out"],
  ["only", "Show only those"],
];
const MOST_EXCLUDED_SHOWN = 50;

export function asForm(
  name,
  { k, sort, min_new, filter, boost, pin, exclude, max_per, exclude_seen, only_seen, exclude_recent, ...others },
) {
  return {
    name,
    k: String(k ?? ""),
    sort: sort ?? "",
    min_new: String(min_new ?? ""),
    seen: only_seen ? "only" : String(exclude_seen ?? ""),
    recent: fromDuration(exclude_recent),
    filter: filterForm(filter),
    boost: (boost ?? []).map(({ filter, factor }) => ({ filter: filterForm(filter), factor: String(factor) })),
    pin: (pin ?? []).map(({ item_id, position }) => ({ item_id, position: String(position) })),
    exclude: exclude ?? [],
    max_per: Object.entries(max_per ?? {}).map(([attribute, most]) => ({ attribute, most: String(most) })),
    others: Object.keys(others).length ? JSON.stringify(others) : "",
  };
}

const wholeBoosts = (boosts) => boosts.filter((row) => filterText(row.filter) && row.factor);

// Rows that are not filled in yet are left out. It throws if `others` is not a JSON object. The service checks the rest.
export function asScenario({ k, sort, min_new, seen, recent, filter, boost, pin, exclude, max_per, others }) {
  const some = (rows) => (rows.length ? rows : undefined);
  const limits = some(max_per.filter((row) => row.most).map((row) => [row.attribute, Number(row.most)]));
  const own = {
    k: k ? Number(k) : undefined,
    sort: sort || undefined,
    min_new: min_new ? Number(min_new) : undefined,
    exclude_seen: { true: true, false: false }[seen],
    only_seen: seen === "only" || undefined,
    exclude_recent: asDuration(recent),
    filter: filterText(filter) || undefined,
    boost: some(wholeBoosts(boost).map((row) => ({ filter: filterText(row.filter), factor: Number(row.factor) }))),
    pin: some(pin.filter((row) => row.position).map((row) => ({ ...row, position: Number(row.position) }))),
    exclude: some(exclude),
    max_per: limits && Object.fromEntries(limits),
  };
  return { ...jsonObject(others), ...JSON.parse(JSON.stringify(own)) };
}

function jsonObject(text) {
  try {
    const value = JSON.parse(text.trim() || "{}");
    if (value && typeof value === "object" && !Array.isArray(value)) return value;
  } catch {}
  throw new Error(`${LABELS.others} must be a JSON object, such as {"target_type": "purchase"}.`);
}

export function requireWhole({ boost }) {
  if (wholeBoosts(boost).length < boost.length)
    throw new Error("A boost needs a condition. Add one, or remove the boost.");
}

export const isInFilter = (error) => /^(boost\.\d+\.)?filter$/.test(error?.field);

// The service's refusal, with the form's labels in place of the names of fields.
export function inLabels(error) {
  const [name, row, part] = error.field?.split(".") ?? [];
  if (!name) return error.message;
  const label = Object.hasOwn(LABELS, name)
    ? `“${LABELS[name]}${/^\d+$/.test(row) ? ` ${Number(row) + 1}` : ""}”`
    : `“${LABELS.others}”, ${name}`;
  if (isInFilter(error)) return `${label} has a mistake.`;
  const where = part && part !== "item_id" ? `${label}, ${part}` : label;
  const message = error.message.includes(error.field)
    ? error.message.replace(error.field, where)
    : `${where}: ${error.message}`;
  return inFormWords(message)
    .replace("Input should", "It must")
    .replace("a valid integer", "a whole number")
    .replace(/ (Text goes in single quotes|GET \/attributes).*/, "");
}

// `error` is the service's, about these very values.
export function scenarioFields(edited, error) {
  const { value } = edited;
  const types = attributeTypes();
  const records = recordsOf([...value.pin.map((row) => row.item_id), ...value.exclude.slice(-MOST_EXCLUDED_SHOWN)]);
  const number = (name, holder, more) => numberInput({ min: 1, ...more, ...edited.bind(name, holder) });
  const add = (name, row) => edited.edit((own) => own[name].push(row));
  const remove = (name, place, what) => removeButton(what, () => edited.edit((own) => own[name].splice(place, 1)));
  const section = (legend, ...children) => h("fieldset", {}, h("legend", {}, legend), ...children);
  const rows = (name, describe) =>
    h(
      "div",
      {},
      value[name].map((row, place) => describe(row, place, (own) => own[name][place])),
    );

  const orders = [...types]
    .filter(([, type]) => type === "number" || type === "text")
    .flatMap(([name, type]) => [
      [name, `${name}, ${type === "number" ? "lowest" : "A or oldest"} first`],
      [`-${name}`, `${name}, ${type === "number" ? "highest" : "Z or newest"} first`],
    ]);

  const boost = (row, place, holder) => {
    const sent = wholeBoosts(value.boost).indexOf(row);
    return h(
      "div",
      { class: "rule" },
      h(
        "div",
        { class: "row close" },
        field(
          `Boost ${place + 1}: multiply the chances by`,
          number("factor", holder, { min: 1e-12, step: "any", required: true }),
        ),
        h("span", { class: "quiet grow" }, row.factor < 1 ? "Moves them down" : "Under 1 moves them down"),
        remove("boost", place, `boost ${place + 1}`),
      ),
      filterEditor(
        `Boost ${place + 1}`,
        edited,
        (own) => holder(own).filter,
        error?.field === `boost.${sent}.filter` && error,
      ),
    );
  };
  const newBoost = { filter: { groups: [[newCondition()]] }, factor: "2" };

  const pin = ({ item_id }, place, holder) =>
    h(
      "div",
      { class: "row close rule" },
      h("div", { class: "grow" }, namedItem(item_id, records)),
      field("Position", number("position", holder, { required: true })),
      remove("pin", place, `pin ${place + 1}`),
    );
  const addPin = (item_id) => {
    let position = 1;
    while (value.pin.some((row) => Number(row.position) === position)) position++;
    if (!value.pin.some((row) => row.item_id === item_id)) add("pin", { item_id, position: String(position) });
  };

  const firstShown = value.exclude.length - MOST_EXCLUDED_SHOWN;
  const excluded = (id, place) =>
    place >= firstShown &&
    h(
      "div",
      { class: "row close rule" },
      h("div", { class: "grow" }, namedItem(id, records)),
      remove("exclude", place, "from Never show"),
    );

  // An attribute can have only one limit, so those that have one are not offered again.
  const unlimited = [...types.keys()].filter((name) => !value.max_per.some((row) => row.attribute === name));
  const limit = ({ attribute }, place, holder) =>
    h(
      "div",
      { class: "row close rule" },
      field("At most", number("most", holder, { required: true })),
      field(
        "with the same",
        select(
          edited.bind("attribute", holder),
          [attribute, ...unlimited].map((name) => [name, attributeLabel(name)]),
        ),
      ),
      h("span", { class: "grow" }),
      remove("max_per", place, `limit ${place + 1}`),
    );

  return h(
    "div",
    {},
    section(
      "The list",
      h(
        "div",
        { class: "row" },
        field(LABELS.k, number("k", undefined, { max: 1000, placeholder: 10 })),
        field(LABELS.sort, select(edited.bind("sort"), [...SORTS, ...orders])),
        field(LABELS.exclude_seen, select(edited.bind("seen"), SEEN)),
        field(LABELS.min_new, number("min_new", undefined, { min: 0, max: 1000, placeholder: 0 })),
        durationField(LABELS.exclude_recent, edited, "recent"),
      ),
    ),
    section(
      LABELS.filter,
      filterEditor(LABELS.filter, edited, (own) => own.filter, error?.field === "filter" && error),
    ),
    section(
      "Boosts",
      rows("boost", boost),
      h(
        "p",
        {},
        button("Add a boost", () => add("boost", newBoost)),
      ),
    ),
    section("Pins", rows("pin", pin), itemPicker("Pin an item", addPin)),
    section(
      LABELS.exclude,
      firstShown > 0 && quiet(`These are the last ${MOST_EXCLUDED_SHOWN} of ${value.exclude.length}.`),
      rows("exclude", excluded),
      itemPicker("Hide an item", (id) => value.exclude.includes(id) || add("exclude", id)),
    ),
    section(
      LABELS.max_per,
      rows("max_per", limit),
      h(
        "p",
        {},
        button("Limit items that are alike", () => add("max_per", { attribute: unlimited[0], most: "2" }), {
          disabled: !unlimited.length,
        }),
      ),
    ),
    h(
      "details",
      { open: Boolean(edited.stored.value.others) },
      h("summary", { class: "quiet" }, `${LABELS.others}, as JSON`),
      h("textarea", {
        rows: 2,
        spellcheck: "false",
        "aria-label": LABELS.others,
        placeholder: '{"fields": ["title"]}',
        ...edited.bind("others"),
      }),
    ),
  );
}
