// Changing the running experiment's weights, and ending it.

import { change } from "./changes.js";
import { draft, isSame, typed } from "./drafts.js";
import { share } from "./formats.js";
import { busy, field, form, inSeconds, notice, numberInput, quiet, select } from "./parts.js";
import { call } from "./service.js";
import { h } from "./view.js";

const mapValues = (object, make) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, make(value, name)]));
const asNumbers = (weights) => mapValues(weights, (weight) => (weight === "" ? null : Number(weight)));

export function requireAWeight(weights) {
  if (!weights.some((weight) => Number(weight) > 0)) throw new Error("At least one weight must be above 0.");
}

// What a plan means, however it is spelled.
const meaningOf = ({ name, control, arms, goal, shadow }) => [
  name,
  control,
  mapValues(arms, (arm) => [arm.weight, arm.model, arm.scenario]),
  [goal.metric, goal.types, inSeconds(goal.horizon), goal.cap],
  shadow,
];

// A write of a plan. It is found if the running experiment is the same in every part.
export function planWrite({ revision, ...plan }) {
  const look = async () => {
    const found = await call("GET", "experiment");
    return isSame(meaningOf(found.data), meaningOf(plan)) && found;
  };
  return { method: "PUT", path: "experiment", body: plan, look };
}

const withWeights = (plan, weightOf) =>
  planWrite({ ...plan, arms: mapValues(plan.arms, (arm, name) => ({ ...arm, weight: weightOf(name) ?? arm.weight })) });

// `running` is the answer about the running experiment, which may be another one.
export function weightsForm(name, running) {
  const plan = running.data?.name === name ? running.data : undefined;
  const stored = { value: mapValues(plan?.arms ?? {}, (arm) => String(arm.weight)), tag: plan && running.tag };
  const edited = draft(`weights:${name}`, `the weights of ${name}`, stored, asNumbers);
  if (!plan && !edited.edited) return false;
  const weights = new Map(Object.entries(asNumbers(edited.value)));
  const total = [...weights.values()].reduce((sum, weight) => sum + weight, 0);
  const input = ([arm, weight]) =>
    h(
      "span",
      { class: "row close" },
      field(
        arm,
        numberInput({
          min: 0,
          max: 1e9,
          step: "any",
          required: true,
          "aria-label": `Weight of ${arm}`,
          ...edited.bind(arm),
        }),
      ),
      h("span", { class: "quiet" }, total > 0 && share(weight / total)),
    );
  const prepare = () => {
    requireAWeight([...weights.values()]);
    return withWeights(plan, (arm) => weights.get(arm));
  };
  const theirs = () =>
    h(
      "p",
      {},
      `The weights are now: ${Object.entries(stored.value)
        .map((pair) => pair.join(" "))
        .join(", ")}.`,
    );
  return form(
    { id: "weights", class: "card" },
    () => edited.save(prepare),
    h("h2", {}, "Weights"),
    quiet("Each arm gets users in proportion to its weight. New weights start a new phase."),
    running.data &&
      !plan &&
      notice(`The experiment ${running.data.name} has taken this one's place, so these weights cannot be saved.`),
    h("div", { class: "row" }, [...weights].map(input)),
    edited.footer({ submit: "Save weights", theirs, isReady: Boolean(plan) }),
  );
}

export function endForm(name, { data: plan, tag }, report) {
  const ending = change(`end:${name}`);
  const arms = plan?.name === name ? Object.keys(plan.arms) : [];
  const canEnd = report && arms.filter((arm) => plan.arms[arm].weight).length > 1;
  if (!canEnd) return ["unknown", "refused"].includes(ending.state) && h("p", {}, ending.status("ended"));
  const chosen = typed(`end:${name}`, arms.includes(report.winner) ? report.winner : plan.control);
  const end = () => ({
    ...withWeights(plan, (arm) => Number(arm === chosen.value)),
    tag,
    question: `End ${name}, and give all users to ${chosen.value}?`,
  });
  return form(
    { class: "card row" },
    () => ending.send(end),
    field("Give all users to", select(chosen.input, arms)),
    h("button", busy(ending.isSending), "End the test"),
    ending.status("ended"),
  );
}
