// Choosing a user, and reading their history.

import { ask } from "./answers.js";
import { typed } from "./drafts.js";
import { counted, minuteOf, money } from "./formats.js";
import { namedItem, recordsOf } from "./items.js";
import { button, field, form, quiet } from "./parts.js";
import { adjust, go, link, place } from "./place.js";
import { query } from "./service.js";
import { h } from "./view.js";
import { isZone, toWall } from "./zones.js";

const EVENTS_A_PAGE = 15;
let userOnShow;

export function userForm() {
  // A text that was typed earlier would put another name over this user's lists.
  if (userOnShow !== place().user) typed("user").clear();
  userOnShow = place().user;
  const id = typed("user", userOnShow ?? "");
  const { data, error } = ask("users", {
    admin: true,
    optional: true,
    every: ({ user_ids }) => (user_ids.length ? Infinity : 3),
  });
  const to = (user) => ({ ...place(), user, skip: null });
  const others = data?.user_ids.map((user) => h("a", { href: link(to(user)), class: "tag", onclick: id.clear }, user));
  const hint = data ? "The store has no users." : error?.needsKey && "With the admin key, users are suggested here.";
  return form(
    { class: "row" },
    () => go(to(id.value)),
    field("User", h("input", { id: "user", autocomplete: "off", size: 14, ...id.input })),
    h("button", {}, "Show"),
    h("span", { class: "quiet" }, others?.length ? ["Or try ", others] : hint),
  );
}

// The user of the URL: their `history`, the request's `time` and `zone`, and their `events` up to that time.
export function chosenUser() {
  const { user, at, zone } = place();
  const history = user ? ask(query("history", { user_id: user }), { every: () => 10 }) : { data: { events: [] } };
  const all = history.data?.events ?? [];
  const time = at ? Date.parse(at) : Date.now();
  return {
    history,
    time,
    zone: [zone, all.findLast((event) => event.timezone)?.timezone, "UTC"].find(isZone),
    events: at ? all.filter((event) => Date.parse(event.timestamp) <= time) : all,
    fields: { ...(user ? { user_id: user } : { history: [] }), at: at || undefined, timezone: zone || undefined },
  };
}

// Newest first, a page at a time.
export function historyList(events, at, zone) {
  const skip = Math.min(Math.max(parseInt(place().skip) || 0, 0), Math.max(events.length - 1, 0));
  const end = events.length - skip;
  const page = events.slice(Math.max(end - EVENTS_A_PAGE, 0), end).reverse();
  const records = recordsOf(page.map((event) => event.item_id));
  const line = ({ item_id, type, timestamp, value }) => {
    const time = Date.parse(timestamp);
    const notes = [
      minuteOf(toWall(time, zone)),
      type !== "interaction" && type,
      value != null && money(value),
      time > at && "after the request",
    ];
    return h("li", {}, namedItem(item_id, records, h("div", { class: "quiet" }, notes.filter(Boolean).join(" · "))));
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
