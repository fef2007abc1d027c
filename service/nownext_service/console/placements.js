// What does each place in the shop earn? A placement is a route with a scenario.

import { ask } from "./answers.js";
import { dayChart, legend } from "./day_chart.js";
import { count, counted, money, share } from "./formats.js";
import { namedItem, recordsOf } from "./items.js";
import { card, facts, quiet, shown, table, tag } from "./parts.js";
import { link, linkTo, place } from "./place.js";
import { query } from "./service.js";
import { h } from "./view.js";

const PERIODS = new Map([
  ["1", "Today"],
  ["7", "7 days"],
  ["30", "30 days"],
]);
const KINDS = { "/recommend": "for the user", "/similar": "similar items", "/complements": "goes with" };
const BEST_ITEMS = 5;
const POSITIONS = 10;
const MEANINGS = {
  revenue:
    "The value of events on a listed item within 24 hours, less refunds. Some would have come anyway: an experiment tells how much.",
  clickRate: "The share of lists that led to an event, such as a click or a purchase.",
  lists: "Lists that were served to your shop. Those in this console do not count.",
  orders: "One user's purchases at one time are one order.",
};

const chosenDays = () => (PERIODS.has(place().days) ? place().days : "7");
const kindOf = ({ route }) => KINDS[route] ?? route;
const nameOf = (placement) => `${placement.scenario ?? "No scenario"} (${kindOf(placement)})`;

// A large journal takes a while to read.
export const askPlacements = (options) =>
  ask(query("placements", { days: chosenDays() }), {
    admin: true,
    every: ({ placements }) => (placements.length ? 30 : 3),
    seconds: 90,
    ...options,
  });

export function placementsPage() {
  const answer = askPlacements();
  const periods = [...PERIODS].map(([days, label]) => tag(link({ ...place(), days }), days === chosenDays(), label));
  const none = () =>
    card(
      "No lists",
      quiet(
        "The journal has no list from these days. ",
        h("a", { href: linkTo("setup") }, "Set-up"),
        " shows how to ask for one.",
      ),
    );
  return [
    h("p", {}, periods, h("span", { class: "quiet" }, " Days are in UTC.")),
    shown(answer, (data) => (data.placements.length ? report(data) : none())),
  ];
}

function report({ since, placements: found }) {
  const placements = found.toSorted((one, other) => other.revenue - one.revenue || other.lists - one.lists);
  const total = (figure) => placements.reduce((sum, one) => sum + one[figure], 0);
  const hasMoney = placements.some((one) => one.orders || one.refunds);
  const series = new Map(found.map((one) => [nameOf(one), one.days]));
  const records = recordsOf(placements.flatMap((one) => one.items.slice(0, BEST_ITEMS).map((item) => item.item_id)));
  const columns = [
    [
      "Placement",
      "A kind of list, with the scenario that its requests name. Give each place in your shop its own scenario.",
      nameOf,
    ],
    hasMoney && ["Revenue", MEANINGS.revenue, (one) => money(one.revenue)],
    hasMoney && [
      "For 1,000 lists",
      "The revenue that 1,000 lists bring.",
      (one) => money((1000 * one.revenue) / one.lists),
    ],
    hasMoney && ["Orders", MEANINGS.orders, (one) => count(one.orders)],
    ["Click rate", MEANINGS.clickRate, (one) => share(one.click_rate)],
    ["Lists", MEANINGS.lists, (one) => count(one.lists)],
    ["Users", "Different users who got one.", (one) => count(one.users)],
  ];
  return [
    facts(
      [
        hasMoney
          ? ["Revenue", money(total("revenue")), MEANINGS.revenue]
          : ["Revenue", "–", "No event on a listed item had a value. Send purchases with their value to see it."],
        ["Click rate", share(total("clicked_lists") / total("lists")), MEANINGS.clickRate],
        ["Lists", count(total("lists")), MEANINGS.lists],
      ],
      "tiles",
    ),
    card("Placements", table("Placements", columns.filter(Boolean), placements)),
    chosenDays() !== "1" &&
      card(
        "By day",
        legend(series),
        h(
          "div",
          { class: "charts" },
          hasMoney && dayChart("Revenue", series, "revenue", money, since),
          dayChart("Click rate", series, "click_rate", share, since),
          dayChart("Lists", series, "lists", count, since),
        ),
      ),
    h(
      "div",
      { class: "cards" },
      placements.map((one) => details(one, records, hasMoney)),
    ),
  ];
}

function details(placement, records, hasMoney) {
  const { route, scenario, items, positions } = placement;
  const line = ({ item_id, clicked_lists, revenue }) =>
    h(
      "li",
      {},
      namedItem(
        item_id,
        records,
        h("div", { class: "quiet" }, hasMoney && `${money(revenue)} · `, `chosen ${counted(clicked_lists, "time")}`),
      ),
    );
  return h(
    "section",
    { class: "card placement" },
    h("h2", {}, nameOf(placement)),
    h(
      "p",
      {},
      h(
        "a",
        { href: linkTo("rules", { scenario, route: route.slice(1) }) },
        scenario ? "Edit its rules" : "Make a scenario for it",
      ),
    ),
    h("h3", {}, "Best items"),
    items.length ? h("ol", {}, items.slice(0, BEST_ITEMS).map(line)) : quiet("No item has been chosen yet."),
    items.length > 0 && positions.length > 1 && positionBars(positions.slice(0, POSITIONS)),
  );
}

function positionBars(positions) {
  const top = Math.max(...positions.map((one) => one.click_rate)) || 1;
  const bar = ({ position, click_rate }, place) => {
    const height = (40 * click_rate) / top;
    const middle = { x: `${(100 * (place + 0.5)) / POSITIONS}%`, "text-anchor": "middle" };
    return [
      h("rect", {
        class: "point",
        x: `${(100 * (place + 0.15)) / POSITIONS}%`,
        width: `${70 / POSITIONS}%`,
        y: 54 - height,
        height,
      }),
      h("text", { ...middle, y: 50 - height }, (100 * click_rate).toFixed(1)),
      h("text", { ...middle, y: 68 }, position),
    ];
  };
  const label = "Click rate by position, in %";
  return h(
    "figure",
    {},
    h("h3", {}, label),
    h("svg", { height: 70, role: "img", "aria-label": label }, positions.map(bar)),
  );
}
