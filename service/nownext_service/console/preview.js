// The list that a user would get under the rules that are being edited, and why an item is not in it.

import { attributeTypes } from "./filter_form.js";
import { quoted } from "./filters.js";
import { count, minuteOf } from "./formats.js";
import { itemPicker, nameOf, namedItem, recordsOf } from "./items.js";
import { askArm, askList, explained, list, missingNote, parameterFields, pinWarning, requestFor } from "./lists.js";
import { button, field, problem, quiet, removeButton, select, shown } from "./parts.js";
import { adjust, place } from "./place.js";
import { asScenario, inLabels } from "./scenario_form.js";
import { chosenUser, userForm } from "./users.js";
import { h } from "./view.js";

export const ROUTES = new Map([
  ["recommend", "Items for the user"],
  ["similar", "Items like one item"],
  ["complements", "Items that go with one item"],
]);
const DEEPEST = 1000;
const NEED_A_USER = ["exclude_seen", "only_seen", "exclude_recent", "seen_types"];

// Returns the preview's `card`, and the service's `error` about these rules.
export function preview(name, form) {
  const { user: id, at, item, why } = place();
  const route = ROUTES.has(place().route) ? place().route : "recommend";
  const user = chosenUser();
  const arm = askArm(id);
  const asked = arm.data ? question(name, form, arm.data, route, user) : { instead: shown(arm) };
  const answer = asked.request && askList(route, route === "recommend" ? explained(asked.request) : asked.request);
  const error = answer?.error;
  const records = recordsOf([item, why].filter(Boolean));
  const chosen = (part, itemId, ...below) =>
    h(
      "div",
      { class: "row close rule" },
      h("div", { class: "grow" }, namedItem(itemId, records, ...below)),
      removeButton(nameOf(itemId, records), () => adjust({ [part]: null })),
    );
  const card = h(
    "section",
    { class: "card" },
    h("h2", {}, "Preview"),
    userForm(),
    h(
      "p",
      { class: "row" },
      field(
        "Kind of list",
        select({ value: route, oninput: ({ target }) => adjust({ route: target.value }) }, [...ROUTES]),
      ),
      parameterFields(asked.parameters ?? []),
    ),
    h(
      "div",
      {},
      route !== "recommend" &&
        (item ? chosen("item", item) : itemPicker("The page's item", (own) => adjust({ item: own }))),
    ),
    quiet(
      arm.data?.model && audience(id, arm.data, name),
      route !== "recommend" &&
        Boolean(form.sort || form.min_new) &&
        " A list about an item has its own order, and no places for new items.",
      at &&
        route === "recommend" && [
          ` It is for ${Number.isNaN(user.time) ? at : minuteOf(user.time)} UTC. `,
          button("Use the present time", () => adjust({ at: null }), { class: "link" }),
        ],
    ),
    h(
      "div",
      { id: "why" },
      why
        ? chosen("why", why, answer?.data && whereIs(why, route, asked.request, answer.data, user))
        : itemPicker("Why is an item missing?", (own) => adjust({ why: own })),
    ),
    h("div", { id: "preview" }, asked.instead ?? (error?.field ? problem(inLabels(error)) : list(answer, user))),
  );
  return { card, error };
}

// Returns the `request`, or what to show `instead`.
function question(name, form, arm, route, user) {
  if (!arm.model)
    return {
      instead: quiet(
        `Your own recommender serves the arm ${arm.arm}, so these rules do not reach this user. Try another.`,
      ),
    };
  let rules;
  try {
    rules = asScenario(form);
  } catch (error) {
    return { instead: problem(error.message) };
  }
  const { user: id, item } = place();
  const { request, parameters, missing } = requestFor(
    name,
    rules,
    id || route === "recommend" ? arm : { model: arm.model },
  );
  if (missing.length) return { parameters, instead: missingNote(missing) };
  if (route === "recommend") return { parameters, request: { ...request, ...user.fields } };
  if (!item) return { parameters, instead: quiet("Choose the page's item to see the list.") };
  const { sort, min_new, explain, target_type, candidates, ...related } = request;
  if (!id) for (const rule of NEED_A_USER) delete related[rule];
  if (candidates) return { parameters, instead: quiet("A list about an item cannot be previewed with `candidates`.") };
  return {
    parameters,
    request: {
      ...related,
      user_id: id || undefined,
      ...(route === "similar" ? { item_id: item } : { item_ids: [item] }),
    },
  };
}

function audience(user, { model, scenario }, name) {
  const alsoApplies = scenario && scenario !== name ? ` Their arm's scenario ${scenario} applies too.` : "";
  return `What ${user ? `the user ${user}` : "a new visitor"} would get from the model ${model}, with your changes.${alsoApplies}`;
}

const said = (text) => h("p", { class: "because" }, text);
const positionIn = (items, id) => items.findIndex((item) => item.item_id === id) + 1;

// The service tells why a pin cannot apply, so a request that pins the item shows whether the rules allow it.
function whereIs(id, route, request, { items }, user) {
  if (positionIn(items, id)) return said(`It is in the list, at position ${positionIn(items, id)}.`);
  const pinned = { ...request, k: 1, min_new: request.min_new && 0, pin: [{ item_id: id, position: 1 }] };
  return shown(askList(route, pinned), ({ warnings = [] }) => {
    const refused = warnings.map(pinWarning).find((pin) => pin?.id === id);
    if (refused) return said(`It cannot be listed: ${refused.cause}`);
    const unlimited = { ...request, k: DEEPEST, max_per: {}, pin: [] };
    const deep = askList(route, unlimited);
    const only = askList(route, { ...unlimited, filter: `item_id = ${quoted(id)}` });
    return shown(only, (alone) =>
      shown(deep, (all) => {
        const cause = alone.items.length ? rankOf(id, all.items, items.length) : leftOut(id, user);
        return said(`The rules allow it, but ${cause}. A pin brings it in.`);
      }),
    );
  });
}

// `all` is the ranking without pins and limits.
function rankOf(id, all, length) {
  const position = positionIn(all, id);
  if (position > length) return `it comes at about position ${count(position)}, and the list has ${length}`;
  if (position) return "pins, a limit on items that are alike, or the places for new items push it out";
  const cause = all.length >= DEEPEST ? `it is not among the best ${count(DEEPEST)}` : "it is not ranked";
  return hasFamilies() ? `${cause}. Another size or colour of it may stand in its place` : cause;
}

const hasFamilies = () => attributeTypes().has("parent_id");

// For an item that is missing even from a list that may hold no other.
function leftOut(id, { events }) {
  if (events.some((event) => event.item_id === id)) return "the user has had it, and the model leaves such items out";
  return hasFamilies() ? "it is not ranked. The user may have had another size or colour of it" : "it is not ranked";
}
