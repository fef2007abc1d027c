// Items by name and picture, and choosing one.

import { ask } from "./answers.js";
import { typed } from "./drafts.js";
import { button, field, quiet, shown } from "./parts.js";
import { h } from "./view.js";

const IMAGE_ORIGINS = document.querySelector("meta[name=image-origins]").content.split(" ");
const PICTURE_NAME = /image|img|picture|photo|thumb/i;
const MOST_ATTRIBUTES = 5;
const MOST_CHOICES = 6;
const MOST_IDS = 1000;

// By id. It is empty until the records have come.
export function recordsOf(ids) {
  const item_ids = [...new Set(ids)].slice(0, MOST_IDS);
  const { data } = ids.length ? ask("items/search", { body: { item_ids }, every: () => 15 }) : {};
  return new Map(data?.items.map((item) => [item.item_id, item]));
}

export const askSearch = (text, start = 0) =>
  ask("items/search", { body: { text, start }, every: () => 60, isTyped: true });

const titleOf = (item) => item.title?.trim() || item.item_id;

export const nameOf = (id, records) => titleOf(records.get(id) ?? { item_id: id });

function picturesOf(record) {
  return Object.entries(record?.attributes ?? {})
    .filter(([name]) => PICTURE_NAME.test(name))
    .flatMap(([, value]) => value)
    .filter((text) => /^https?:\/\//i.test(text) && URL.canParse(text))
    .map((text) => new URL(text));
}

const isAllowed = (url) => IMAGE_ORIGINS.includes(url.origin);

// The sites of these items' pictures that the operator has not allowed.
export const blockedOrigins = (records) => [
  ...new Set(
    records
      .map(picturesOf)
      .filter((urls) => urls.length && !urls.some(isAllowed))
      .map(([url]) => url.origin),
  ),
];

export function attributesOf({ categories, attributes }, most = MOST_ATTRIBUTES) {
  const inWords = (value) => (typeof value === "boolean" ? (value ? "yes" : "no") : [value].flat().join(", "));
  const named = Object.entries(attributes)
    .filter(([, value]) => !/^https?:\/\//i.test(value))
    .sort(([a], [b]) => (b === "price") - (a === "price")) // A feed has many attributes, and only the first are shown.
    .map(([name, value]) => `${name}: ${inWords(value)}`);
  const kept = named.slice(0, most).map((text) => (text.length > 60 ? `${text.slice(0, 60)}…` : text));
  return [categories.join(", "), ...kept, named.length > most && "…"].filter(Boolean).join(" · ");
}

// `item` has an item_id and perhaps a title. `record` is the catalogue's, once it has come.
export function itemLine(item, record, ...below) {
  const picture = picturesOf(record).find(isAllowed);
  return h(
    "div",
    { class: "item", title: `Id ${item.item_id}` },
    picture && h("img", { key: picture.href, src: picture.href, alt: "", loading: "lazy", width: 44, height: 44 }),
    h("div", {}, h("span", { class: "name" }, titleOf({ ...item, ...record })), below),
  );
}

export const namedItem = (id, records, ...below) => itemLine({ item_id: id }, records.get(id), ...below);

// A search whose results are buttons. `choose` gets an item's id.
export function itemPicker(label, choose) {
  const words = typed(`picker:${label}`);
  const found = words.value.trim() && askSearch(words.value);
  const pick = (item) => {
    words.clear();
    choose(item.item_id);
  };
  const onkeydown = (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault(); // It would save the form around it.
    if (found.data?.items.length === 1) pick(found.data.items[0]);
  };
  const choice = (item) =>
    button(
      itemLine(item, item, h("div", { class: "quiet" }, `Id ${item.item_id}`, !item.available && " · not available")),
      () => pick(item),
    );
  const choices = ({ items }) => [
    h("div", { class: "choices" }, items.slice(0, MOST_CHOICES).map(choice)),
    !items.length && quiet("No item matches."),
    items.length > MOST_CHOICES && quiet("There are more. Type another word."),
  ];
  return h(
    "div",
    { class: "picker", role: "group", "aria-label": `Search: ${label}` },
    field(
      label,
      h("input", { type: "search", maxlength: 200, placeholder: "Title, category or id", onkeydown, ...words.input }),
    ),
    Boolean(found) && shown(found, choices),
  );
}
