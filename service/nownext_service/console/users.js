// Choosing a user, and reading their history.

import { ask } from "./answers.js";
import { draft } from "./drafts.js";
import { nameOf, recordsOf } from "./items.js";
import { button, counted, field, form, minuteOf, quiet } from "./parts.js";
import { adjust, go, link, place } from "./place.js";
import { h } from "./view.js";
import { toWall } from "./zones.js";

const EVENTS_A_PAGE = 15;

export function userForm() {
  const typed = draft("user", { user: place().user ?? "" });
  const { data, error } = ask("users", {
    admin: true,
    optional: true,
    every: ({ user_ids }) => (user_ids.length ? Infinity : 3),
  });
  const to = (user) => ({ ...place(), user, skip: null });
  const others = data?.user_ids.map((user) =>
    h("a", { href: link(to(user)), class: "tag", onclick: () => typed.discard() }, user),
  );
  return form(
    { class: "row" },
    () => (go(to(typed.value.user)), typed.discard()),
    field("User", h("input", { id: "user", autocomplete: "off", required: true, ...typed.bind("user") })),
    h("button", {}, "Show"),
    h(
      "span",
      { class: "quiet" },
      others?.length
        ? ["Or try ", others]
        : data
          ? "The store has no users."
          : error?.needsKey && "With the admin key, users are suggested here.",
    ),
  );
}

export const askHistory = (user) => ask(`history?${new URLSearchParams({ user_id: user })}`, { every: () => 10 });

// Newest first, a page at a time.
export function historyList(events, at, zone) {
  const skip = Math.min(Math.max(parseInt(place().skip) || 0, 0), Math.max(events.length - 1, 0)),
    end = events.length - skip;
  const page = events.slice(Math.max(end - EVENTS_A_PAGE, 0), end).reverse(),
    records = recordsOf(page.map((event) => event.item_id));
  const line = ({ item_id, type, timestamp, value }) => {
    const time = Date.parse(timestamp),
      notes = [type, minuteOf(toWall(time, zone)), value, time > at ? "after the request" : null];
    return h(
      "li",
      { title: item_id },
      nameOf(item_id, records),
      h("div", { class: "quiet" }, notes.filter((note) => note != null).join(" · ")),
    );
  };
  return [
    h(
      "p",
      { id: "history-note", class: "quiet" },
      events.length ? `${counted(events.length, "event")}, newest first` : "This user has no events.",
    ),
    h("ul", { id: "history" }, page.map(line)),
    events.length > EVENTS_A_PAGE &&
      quiet(
        button("Newer", () => adjust({ skip: Math.max(skip - EVENTS_A_PAGE, 0) || null }), { disabled: !skip }),
        ` ${skip + 1} to ${skip + page.length} `,
        button("Older", () => adjust({ skip: skip + EVENTS_A_PAGE }), { disabled: end <= EVENTS_A_PAGE }),
      ),
  ];
}
