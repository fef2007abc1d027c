// Editing a filter: by picking from the shop's own catalogue, or as text.

import { ask } from "./answers.js";
import { ITEM_SET, TESTS, quoted, readFilter, unquoted, writeFilter } from "./filters.js";
import { count } from "./formats.js";
import { button, numberInput, quiet, removeButton, select } from "./parts.js";
import { query } from "./service.js";
import { h } from "./view.js";

const OWN_TYPES = { item_id: "text", title: "text", available: "boolean" };
const slowly = () => 30;

// In a form, a filter has `groups`, or else `text`.
export function filterForm(text = "") {
  const groups = readFilter(text);
  return groups ? { groups } : { text };
}

export const filterText = ({ groups, text }) => (groups ? writeFilter(groups) : text.trim() && text);

const askValues = (name, text = "") =>
  ask(query("attributes/values", { name, text }), { every: slowly, isTyped: Boolean(text) });
const setNames = () => ask("item-sets", { every: slowly }).data?.item_sets.map(({ name }) => name) ?? [];

// The type of each attribute that some item has, with `categories` first.
export function attributeTypes() {
  const attributes = ask("attributes").data?.attributes.filter(({ items }) => items) ?? [];
  const hasCategories = askValues("categories").data?.total !== 0;
  return new Map([
    ...(hasCategories ? [["categories", "list"]] : []),
    ...attributes.map(({ name, type }) => [name, type]),
  ]);
}

export const attributeLabel = (name) => (name === "categories" ? "category" : name);

const typeOf = (attribute) =>
  attribute === ITEM_SET ? "set" : (attributeTypes().get(attribute) ?? OWN_TYPES[attribute]);
const testsFor = (type) => [...TESTS.keys()].filter((name) => TESTS.get(name).types.includes(type));

export function newCondition(attribute = [...attributeTypes().keys()][0] ?? "title") {
  return { attribute, test: testsFor(typeOf(attribute))[0] ?? "is", value: "" };
}

// `holder` finds the filter in the draft. `error` is the service's, if it is about this filter.
export function filterEditor(label, edited, holder, error) {
  const filter = holder(edited.value);
  const edit = (apply) => edited.edit((value) => apply(holder(value)));
  const readable = filter.groups ?? readFilter(filter.text);
  const toggle = () =>
    edit((own) =>
      Object.assign(own, own.groups ? { groups: undefined, text: writeFilter(own.groups) } : { groups: readable }),
    );
  const first = newCondition();
  return h(
    "div",
    { class: "filter", role: "group", "aria-label": label },
    filter.groups
      ? h(
          "div",
          {},
          filter.groups.map((group, place) => groupRows(label, group, place, edit)),
        )
      : textForm(label, edited.bind("text", holder), error),
    h("div", {}, error && mistake(filter, error)),
    h(
      "p",
      { class: "row close" },
      Boolean(filter.groups) && button("Add a condition", () => edit((own) => own.groups.push([first]))),
      readable
        ? button(filter.groups ? "Edit as text" : "Back to the form", toggle, { class: "link" })
        : h("span", { class: "quiet" }, "The form cannot show this filter."),
    ),
  );
}

function groupRows(label, group, place, edit) {
  const attributes = [
    ...[...attributeTypes().keys()].map((name) => [name, attributeLabel(name)]),
    ...(setNames().length ? [[ITEM_SET, "the item"]] : []),
  ];
  const fresh = new Map(attributes.map(([name]) => [name, newCondition(name)]));
  const row = (condition, at) => {
    const set = (changes) => edit((own) => Object.assign(own.groups[place][at], changes));
    const remove = () =>
      edit((own) => (group.length > 1 ? own.groups[place].splice(at, 1) : own.groups.splice(place, 1)));
    const addAlternative = () => edit((own) => own.groups[place].splice(at + 1, 0, { ...condition, value: "" }));
    const tests = [...new Set([...testsFor(typeOf(condition.attribute)), condition.test])];
    return h(
      "div",
      { class: "condition" },
      h("span", { class: "quiet joint" }, at ? "or" : place ? "and" : "where"),
      select(
        {
          "aria-label": "Attribute",
          value: condition.attribute,
          oninput: ({ target }) => set(fresh.get(target.value)),
        },
        attributes,
      ),
      select(
        { "aria-label": "Test", value: condition.test, oninput: ({ target }) => set({ test: target.value }) },
        tests.map((name) => [name, TESTS.get(name).label]),
      ),
      TESTS.get(condition.test).needsValue &&
        valueInput(`${label}-${place}-${at}`, condition, (value) => set({ value })),
      button("or…", addAlternative, { title: "Also allow another value" }),
      removeButton("this condition", remove),
    );
  };
  return h("div", { class: group.length > 1 ? "alternatives" : "" }, group.map(row));
}

function valueInput(id, { attribute, value }, set) {
  const shared = { "aria-label": "Value", required: true, class: "value" };
  const choice = (options) => {
    const isListed = !value || options.some(([own]) => own === value);
    return select({ ...shared, value, oninput: ({ target }) => set(target.value) }, [
      ["", "Choose…"],
      ...options,
      ...(isListed ? [] : [[value, unquoted(value)]]),
    ]);
  };
  if (value.startsWith(":")) return choice([[value, `the request's ${value}`]]);
  if (attribute === ITEM_SET) return choice(setNames().map((name) => [quoted(name), `the set ${name}`]));
  const { values = [], total = 0, lowest, highest } = askValues(attribute).data ?? {};
  if (typeOf(attribute) === "number" || /^[-+.\d]/.test(value)) {
    const placeholder = lowest == null ? "" : `${lowest} to ${highest}`;
    return numberInput({
      ...shared,
      step: "any",
      placeholder,
      value: value.replace(/^\+|\.$/g, ""),
      oninput: ({ target }) => set(target.value),
    });
  }
  if (total <= values.length) {
    const sorted = values.toSorted((one, other) => String(one.value).localeCompare(other.value));
    return choice(sorted.map((own) => [quoted(String(own.value)), `${own.value} (${count(own.items)})`]));
  }
  const list = id.replaceAll(" ", "-");
  const matching = askValues(attribute, unquoted(value).slice(0, 200)).data?.values ?? [];
  return h(
    "span",
    { class: "value" },
    h("input", {
      ...shared,
      list,
      placeholder: "Type to search",
      value: unquoted(value),
      oninput: ({ target }) => set(target.value && quoted(target.value)),
    }),
    h(
      "datalist",
      { id: list },
      matching.map((own) => h("option", { value: own.value }, count(own.items))),
    ),
  );
}

function textForm(label, bound, error) {
  const types = attributeTypes();
  const examples = ["list", "number", "text"].flatMap((kind) => {
    const [attribute] = [...types].find(([, type]) => type === kind) ?? [];
    const [commonest] = (attribute && askValues(attribute).data?.values) || [];
    return commonest
      ? [[{ ...newCondition(attribute), value: kind === "number" ? String(commonest.value) : quoted(commonest.value) }]]
      : [];
  });
  return h(
    "div",
    {},
    h("textarea", {
      rows: 2,
      spellcheck: "false",
      "aria-label": `${label}, as text`,
      "aria-invalid": String(Boolean(error)),
      ...bound,
    }),
    quiet(
      examples.length > 0 && ["For example: ", h("code", {}, writeFilter(examples)), ". "],
      `You can name ${["title", ...types.keys()].join(", ")}.`,
    ),
  );
}

// The service names the field and the character, counted from 1. Here the place is marked instead.
function mistake({ groups, text }, { message }) {
  const place = Number(message.match(/^In \S+, character (\d+)/)?.[1]) - 1;
  const cause = message
    .replace(/^In \S+, character \d+(, at (['"]).*?\2)?: /s, "")
    .replace(/ GET \/attributes[^.]*\./, "");
  const characters = groups ? [] : [...text];
  const marked =
    !groups &&
    place >= 0 &&
    h(
      "pre",
      {},
      characters.slice(0, place).join(""),
      h("mark", {}, characters[place] ?? " "),
      characters.slice(place + 1).join(""),
    );
  return h(
    "div",
    { class: "mistake", role: "alert" },
    marked,
    h("p", { class: "bad" }, cause[0].toUpperCase() + cause.slice(1)),
  );
}
