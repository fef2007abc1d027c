// Asking for a list as a user would get it, and showing it with its reasons.

import { ask } from "./answers.js";
import { parametersIn } from "./filters.js";
import { attributesOf, itemLine, nameOf, recordsOf } from "./items.js";
import { field, quiet, shown } from "./parts.js";
import { adjust, place } from "./place.js";
import { reasonOf } from "./reasons.js";
import { query } from "./service.js";
import { h } from "./view.js";

const SOURCES = {
  popular: "These are popular items, because the model has nothing else to go by.",
  degraded: "Degraded: the store does not answer, so the user's history is not used.",
};
const MOST_LISTED = 50;
const FORM_WORDS = {
  "the filter or the categories": "the conditions",
  "exclude leaves": "“Never show” leaves",
  "be recent": "be “The user's own”",
  "the sort recent": "the order “The user's own”",
  min_new: "“New to the user, at least”",
  only_seen: "“Show only those”",
  exclude_seen: "“Leave out”",
};

// A sentence of the service, with what the form calls its fields.
export const inFormWords = (text) => Object.entries(FORM_WORDS).reduce((own, pair) => own.replace(...pair), text);

export const askArm = (user) => ask(user ? query("experiment/arm", { user_id: user }) : "experiment/arm");

// The fields that give the list of a request which names the scenario `name`, if that had these rules.
// The arm's own scenario applies too. Returns the request, or the `missing` parameters.
export function requestFor(name, rules, arm) {
  const stored = ask("scenarios").data?.scenarios ?? {};
  const ofArm = arm.scenario && arm.scenario !== name ? arm.scenario : undefined;
  const armRules = (ofArm && stored[ofArm]) || {};
  const filters = [rules, armRules].flatMap(({ filter, boost = [] }) => [
    filter ?? "",
    ...boost.map((one) => one.filter),
  ]);
  const parameters = [...new Set(filters.flatMap(parametersIn))];
  const given = parameters.filter((one) => place()[`:${one}`]).map((one) => [one, parameterValue(place()[`:${one}`])]);
  const params = { ...armRules.params, ...rules.params, ...Object.fromEntries(given) };
  const missing = parameters.filter((one) => !Object.hasOwn(params, one));
  return { parameters, missing, request: { ...rules, params, model: arm.model, scenario: ofArm } };
}

function parameterValue(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

export const parameterFields = (names) =>
  names.map((name) =>
    field(
      `Value of :${name}`,
      h("input", {
        size: 12,
        title: 'Your shop sends this with each request. Write a list as ["a", "b"].',
        value: place()[`:${name}`] ?? "",
        oninput: ({ target }) => adjust({ [`:${name}`]: target.value }),
      }),
    ),
  );

export const missingNote = (names) => quiet(`Give a value for :${names.join(" and :")} to see the list.`);

// It counts in no experiment. It is asked again when a model, the store's state or the arm's rules change.
export function askList(route, request) {
  const { models, store } = ask("readyz").data ?? {};
  const about = [models, store, request.scenario && ask("scenarios").data];
  const every = ({ source }) => (source === "degraded" ? 2 : 15);
  return ask(route, { body: { ...request, track: false }, about, every, isTyped: true });
}

export const explained = (request) => ({ ...request, explain: !(request.k > MOST_LISTED) });

// The service's warning about a pin, as the item's id and the cause.
export function pinWarning(warning) {
  const [, id, cause] = warning.match(/^The pin of "(.*)" does not apply: (.*)$/s) ?? [];
  return id && { id, cause: inFormWords(cause) };
}

// `user` is as `reasonOf` takes it.
export function list(answer, user) {
  return shown(answer, ({ source, items, warnings = [] }) => {
    const first = items.slice(0, MOST_LISTED);
    const pins = warnings.map(pinWarning).filter(Boolean);
    const records = recordsOf([
      ...first.flatMap((item) => [item.item_id, ...(item.because ?? [])]),
      ...pins.map(({ id }) => id),
    ]);
    const line = (item) => {
      const record = records.get(item.item_id);
      const reason = item.pinned ? "Pinned here" : reasonOf(item, (id) => nameOf(id, records), user);
      return h(
        "li",
        {},
        itemLine(
          item,
          record,
          reason && h("div", { class: "because" }, reason),
          record && h("div", { class: "quiet" }, attributesOf(record)),
        ),
      );
    };
    const warning = (text) => {
      const pin = pinWarning(text);
      return h(
        "p",
        { class: "notice" },
        pin ? `The pin of ${nameOf(pin.id, records)} does not apply: ${pin.cause}` : inFormWords(text),
      );
    };
    return [
      h("div", {}, warnings.map(warning), SOURCES[source] && quiet(SOURCES[source])),
      items.length ? h("ol", {}, first.map(line)) : quiet("No item passes the rules."),
      items.length > first.length && quiet(`These are the first ${first.length} of ${items.length}.`),
    ];
  });
}
