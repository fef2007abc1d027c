// Starting an experiment.

import { ask } from "./answers.js";
import { draft } from "./drafts.js";
import { planWrite, requireAWeight } from "./experiment_forms.js";
import { loadedModels } from "./models.js";
import {
  NAME,
  asDuration,
  button,
  durationField,
  field,
  form,
  numberInput,
  quiet,
  removeButton,
  select,
} from "./parts.js";
import { go, place } from "./place.js";
import { call } from "./service.js";
import { h } from "./view.js";

const EXTERNAL = "(external)";
const MOST_ARMS = 16;
const LONGEST_HORIZON = { s: 7_776_000, m: 129_600, h: 2160, d: 90, w: 12 };
const GOALS = [
  ["hit", "An event on a shown item"],
  ["event", "Any event"],
  ["value", "Money for each user"],
];
const LABELS = {
  name: "Name",
  "goal.cap": "Cap for one user",
  "goal.horizon": "Horizon",
  "goal.types": "Event types",
  "goal.metric": "Goal",
};
const TAKEN = "An experiment has that name. Choose another.";

// An arm's model is null until it is chosen. It then follows the list of models, which may come late.
const newArm = (name) => ({ name, weight: "1", model: null, scenario: "" });

export function newExperimentForm() {
  const { data } = ask("models");
  const models = data ? loadedModels(data).map(([name]) => name) : [];
  const scenarios = Object.keys(ask("scenarios").data?.scenarios ?? {});
  const types = Object.keys(ask("arrivals", { every: () => 60 }).data?.types ?? {});
  const blank = {
    name: "",
    arms: [newArm("a"), newArm("b")],
    metric: "hit",
    types: "",
    horizon: { amount: "1", unit: "d" },
    cap: "",
    shadow: "",
  };
  const edited = draft("new experiment", "a new experiment", { value: blank });
  const { value } = edited;
  const modelOf = (arm, at) => arm.model ?? models[at] ?? models[0] ?? "";

  const armRow = (arm, at) => {
    const row = (own) => own.arms[at];
    return h(
      "div",
      { class: "row rule", role: "group", "aria-label": `Arm ${at + 1}` },
      field(at ? "Arm" : "Control arm", h("input", { ...NAME, size: 8, ...edited.bind("name", row) })),
      field("Weight", numberInput({ min: 0, max: 1e9, step: "any", required: true, ...edited.bind("weight", row) })),
      field(
        "Model",
        select({ required: true, ...edited.bind("model", row), value: modelOf(arm, at) }, [
          ...models,
          [EXTERNAL, "Your own recommender"],
        ]),
      ),
      arm.model !== EXTERNAL && field("Scenario", select(edited.bind("scenario", row), [["", "None"], ...scenarios])),
      at > 0 && removeButton(`arm ${at + 1}`, () => edited.edit((own) => own.arms.splice(at, 1))),
    );
  };
  const freeName = [..."abcdefghijklmnopq"].find((name) => !value.arms.some((arm) => arm.name === name));
  return form(
    { class: "card" },
    () =>
      edited.save((sent) =>
        starting({ ...sent, arms: sent.arms.map((arm, at) => ({ ...arm, model: modelOf(arm, at) })) }),
      ),
    h("h2", {}, "New experiment"),
    quiet(
      "The users are divided between the arms. The others are compared with the control, which is most often what you serve today.",
    ),
    h("p", {}, field("Name", h("input", { ...NAME, ...edited.bind("name") }))),
    h("div", {}, value.arms.map(armRow)),
    h(
      "p",
      {},
      button("Add an arm", () => edited.edit((own) => own.arms.push(newArm(freeName))), {
        disabled: value.arms.length >= MOST_ARMS,
      }),
    ),
    h(
      "div",
      { class: "row" },
      field("Goal", select(edited.bind("metric"), GOALS)),
      field("Event types", h("input", { placeholder: "all", list: "event-types", ...edited.bind("types") })),
      h(
        "datalist",
        { id: "event-types" },
        types.map((type) => h("option", { value: type })),
      ),
      durationField("Horizon", edited, "horizon", { required: true, max: LONGEST_HORIZON[value.horizon.unit] }),
      value.metric === "value" &&
        field(
          "Cap for one user",
          numberInput({ min: 0.01, max: 1e15, step: "any", placeholder: "none", ...edited.bind("cap") }),
        ),
      field("Shadow model", select(edited.bind("shadow"), [["", "None"], ...models])),
    ),
    quiet(
      "A user's events count for the horizon after their first list. The goal cannot change later. A shadow scores requests, but no user sees its lists.",
    ),
    edited.footer({ submit: "Start", verb: "started", inWords, isReady: models.length > 0 }),
  );
}

function inWords({ field: path, message }) {
  const [, name] = Object.entries(LABELS).find(([own]) => path?.startsWith(own)) ?? [];
  if (name) return message.replace(path, `“${name}”`);
  const [, arm, part] = path?.match(/^arms\.(.+)\.(\w+)$/) ?? [];
  return arm ? message.replace(path, `The ${part} of the arm ${arm}`) : message;
}

// The names are read after the running plan, and the write is conditional on that. So no one can take the name between.
async function starting(value) {
  const { name, arms, metric } = value;
  requireAWeight(arms.map((arm) => arm.weight));
  if (new Set(arms.map((arm) => arm.name)).size < arms.length) throw new Error("Two arms have the same name.");
  if (metric === "hit" && arms.some((arm) => arm.model === EXTERNAL))
    throw new Error("What your own recommender shows is unknown here, so choose another goal.");
  const running = await call("GET", "experiment");
  const { data } = await call("GET", "experiments");
  if (data.experiments.some((one) => one.name === name)) throw new Error(TAKEN);
  return {
    ...planWrite(asPlan(value)),
    tag: running.tag,
    question: `Start ${name}? The experiment ${running.data.name} ends, and users get the new arms at once.`,
    done: "",
    after: () => place().page === "experiment" && place().start && go({ name, start: null }),
  };
}

function asPlan({ name, arms, metric, types, horizon, cap, shadow }) {
  const listed = types
    .split(",")
    .map((type) => type.trim())
    .filter(Boolean);
  const asArm = ({ weight, model, scenario }) =>
    model === EXTERNAL
      ? { weight: Number(weight), model: null }
      : { weight: Number(weight), model, scenario: scenario || null };
  return {
    name,
    control: arms[0].name,
    arms: Object.fromEntries(arms.map((arm) => [arm.name, asArm(arm)])),
    goal: {
      metric,
      horizon: asDuration(horizon),
      types: listed.length ? listed : null,
      cap: metric === "value" && cap ? Number(cap) : null,
    },
    shadow: shadow ? [shadow] : [],
  };
}
