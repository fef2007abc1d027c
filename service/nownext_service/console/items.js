// Items by name, and a model's list with its reasons.

import { ask } from "./answers.js";
import { quiet, shown } from "./parts.js";
import { h } from "./view.js";

const SOURCES = {
  popular: "Popular items: the model knows none of this history.",
  degraded: "Degraded: the store does not answer.",
};
const MOST_LISTED = 50,
  MOST_ATTRIBUTES = 6;

// By id. It is empty until the records have come.
export function recordsOf(ids) {
  const { data } = ids.length ? ask("items/search", { body: { item_ids: [...new Set(ids)] }, every: () => 15 }) : {};
  return new Map(data?.items.map((item) => [item.item_id, item]));
}

export const nameOf = (id, records) => records.get(id)?.title ?? id;

export function attributesOf({ categories, attributes }, most = Infinity) {
  const named = Object.entries(attributes).map(([name, value]) => `${name}: ${[value].flat().join(", ")}`);
  const kept = named.slice(0, most).map((text) => (text.length > 60 ? `${text.slice(0, 60)}…` : text));
  return [categories.join(", "), ...kept, named.length > most && "…"].filter(Boolean).join(" · ");
}

// It counts in no experiment. `about` is whatever else should make it be asked again.
export function askList(request, about) {
  const body = { ...request, k: request.k && Math.min(request.k, MOST_LISTED), explain: true, track: false };
  return ask("recommend", { body, about, every: ({ source }) => (source === "degraded" ? 2 : 15) });
}

function inWords(reason, names) {
  const words = {
    had_before: "Had it before",
    followed: `Others went on to it from ${names}`,
    like: `Like ${names}`,
    popular: "Popular now",
  };
  return words[reason] ?? `Because of ${names}`;
}

export function list(answer) {
  return shown(answer, ({ source, items, warnings = [] }) => {
    items = items.slice(0, MOST_LISTED);
    const records = recordsOf(items.flatMap((item) => [item.item_id, ...(item.because ?? [])]));
    const line = ({ item_id, title, because, reason, pinned }) =>
      h(
        "li",
        { title: item_id },
        h("span", { class: "name" }, title ?? item_id),
        pinned && h("span", { class: "tag" }, "pinned"),
        records.has(item_id) && h("div", { class: "quiet" }, attributesOf(records.get(item_id), MOST_ATTRIBUTES)),
        (reason || because?.length > 0) &&
          h("div", { class: "because" }, inWords(reason, because.map((id) => nameOf(id, records)).join("; "))),
      );
    const notes = [SOURCES[source], ...warnings].filter(Boolean);
    return [
      h(
        "div",
        {},
        notes.map((note) => quiet(note)),
      ),
      items.length ? h("ol", {}, items.map(line)) : quiet("No item is eligible."),
    ];
  });
}
