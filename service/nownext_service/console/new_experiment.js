// Starting an experiment.

import { ask } from "./answers.js";
import { draft } from "./drafts.js";
import { loadedModels } from "./models.js";
import { button, field, form, NAME_PATTERN, quiet, select } from "./parts.js";
import { go } from "./place.js";
import { call } from "./service.js";
import { h } from "./view.js";

const NAME = {
  required: true,
  pattern: NAME_PATTERN,
  title: "Letters, digits, dots, dashes and underscores",
};
const GOALS = [
  ["hit", "An event on a shown item"],
  ["event", "Any event"],
  ["value", "Money for each user"],
];

export function newExperimentForm(existing) {
  const { data } = ask("models"),
    models = data ? loadedModels(data).map(([name]) => name) : [];
  const scenarios = Object.keys(ask("scenarios").data?.scenarios ?? {});
  const arm = (place) => ({
    name: String.fromCharCode(97 + place),
    weight: "1",
    model: models[place] ?? models[0] ?? "",
    scenario: "",
  });
  const plan = draft("new experiment", {
    name: "",
    arms: [arm(0), arm(1)],
    metric: "hit",
    types: "",
    horizon: "1d",
    cap: "",
    shadow: "",
  });

  async function send(value) {
    if (existing.some(({ name }) => name === value.name))
      throw new Error("An experiment has that name. Choose another.");
    if (new Set(value.arms.map(({ name }) => name)).size < value.arms.length)
      throw new Error("Two arms have the same name.");
    if (!confirm(`Start ${value.name}? The running experiment ends, and users get the new arms at once.`))
      throw new Error("It was not started.");
    await call("PUT", "experiment", asPlan(value), { admin: true });
    go({ name: value.name, start: null });
  }

  const armRow = (_, place) => {
    const row = (value) => value.arms[place];
    return h(
      "div",
      { class: "row rule", role: "group", "aria-label": `Arm ${place + 1}` },
      field(place ? "Arm" : "Control arm", h("input", { ...NAME, size: 8, ...plan.bind("name", row) })),
      field("Weight", h("input", { type: "number", min: 0, step: "any", required: true, ...plan.bind("weight", row) })),
      field("Model", select(plan.bind("model", row), [...models, ["", "Your own recommender"]])),
      field("Scenario", select(plan.bind("scenario", row), [["", "None"], ...scenarios])),
      place > 0 && button("Remove", () => plan.edit((value) => value.arms.splice(place, 1))),
    );
  };
  return form(
    { class: "card" },
    () => plan.save(send),
    h("h2", {}, "New experiment"),
    h("p", {}, field("Name", h("input", { ...NAME, ...plan.bind("name") }))),
    h("div", {}, plan.value.arms.map(armRow)),
    h(
      "p",
      {},
      button("Add an arm", () => plan.edit((value) => value.arms.push(arm(value.arms.length)))),
    ),
    h(
      "div",
      { class: "row" },
      field("Goal", select(plan.bind("metric"), GOALS)),
      field("Event types", h("input", { placeholder: "all", ...plan.bind("types") })),
      field("Horizon", h("input", { required: true, size: 5, ...plan.bind("horizon") })),
      plan.value.metric === "value" &&
        field(
          "Cap for one user",
          h("input", { type: "number", min: 0, step: "any", placeholder: "none", ...plan.bind("cap") }),
        ),
      field("Shadow model", select(plan.bind("shadow"), [["", "None"], ...models])),
    ),
    quiet(
      "A user's events count for the horizon, such as 30m or 7d, after their first list. The goal cannot change later. A shadow scores requests, but no user sees its lists.",
    ),
    h("p", { class: "row" }, h("button", {}, "Start"), plan.discardButton(), plan.status({}, "")),
  );
}

function asPlan({ name, arms, metric, types, horizon, cap, shadow }) {
  const listed = types
    .split(",")
    .map((type) => type.trim())
    .filter(Boolean);
  return {
    name,
    control: arms[0].name,
    arms: Object.fromEntries(
      arms.map((arm) => [
        arm.name,
        { weight: Number(arm.weight), model: arm.model || null, scenario: arm.scenario || null },
      ]),
    ),
    goal: {
      metric,
      horizon,
      types: listed.length ? listed : null,
      cap: metric === "value" && cap ? Number(cap) : null,
    },
    shadow: shadow ? [shadow] : [],
  };
}
