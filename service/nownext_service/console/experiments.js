// Which arm wins? An experiment's verdict, arms and phases, and changing or ending the running one.

import { ask } from "./answers.js";
import { draft } from "./drafts.js";
import { liftChart } from "./lift_chart.js";
import { newExperimentForm } from "./new_experiment.js";
import {
  card,
  count,
  counted,
  field,
  fixed,
  form,
  interval,
  minuteOf,
  quiet,
  select,
  share,
  shown,
  table,
} from "./parts.js";
import { link, place } from "./place.js";
import { call } from "./service.js";
import { h } from "./view.js";

const servedBy = (arm) => [arm.model ?? "external", arm.scenario].filter(Boolean).join(" + ");
const liftText = (lift) => (lift ? interval(lift.estimate, lift.low, lift.high) : "–");
const put = (plan) => call("PUT", "experiment", plan, { admin: true });
const MODEL = ["Model", "The model and scenario that earned these results.", servedBy];
const COUNTS = [
  ["Users", "Users who got a list from this arm.", (arm) => count(arm.users)],
  [
    "Closed",
    "Of those, the users whose horizon has ended. Only they count in the results.",
    (arm) => count(arm.closed),
  ],
  ["Converted", "The share of closed users who met the goal.", (arm) => share(arm.rate)],
];
const VALUE = ["Value a user", "Money for each closed user, less refunds.", (arm) => fixed(arm.mean_value, 2)];

export function experimentsPage() {
  const listed = ask("experiments"),
    all = listed.data?.experiments ?? [],
    { start, user } = place();
  const name = place().name ?? all[0]?.name,
    to = (parts) => link({ page: "experiment", user, ...parts });
  const links = all.map((one) =>
    h(
      "a",
      { class: "tag", href: to({ name: one.name }), "aria-current": !start && one.name === name && "true" },
      one.name,
      one.running && " (running)",
    ),
  );
  return [
    shown(listed, () =>
      h(
        "p",
        {},
        "Experiments: ",
        links,
        h("a", { class: "tag", href: to({ start: 1 }), "aria-current": Boolean(start) && "true" }, "+ New experiment"),
      ),
    ),
    start
      ? newExperimentForm(all)
      : name && shown(ask(`experiments/${encodeURIComponent(name)}/report`, { admin: true }), results),
  ];
}

function results(report) {
  const { data } = report.running ? ask("experiment") : {},
    plan = data?.name === report.name ? data : undefined;
  const split = `The split is ${report.sample_ratio.ok ? "as" : "not as"} weighted.`;
  const others = Object.keys(report.arms).filter((arm) => arm !== report.control);
  const chart = (arm) =>
    card(
      `Lift of ${arm} over ${report.control}`,
      quiet("The band is a 95% interval that holds however often you look. Times are UTC."),
      liftChart(report.looks, arm) ?? h("p", {}, "There are too few results to draw yet."),
    );
  return [
    card(
      report.name,
      h("p", { class: `verdict ${report.warnings.length ? "bad" : report.decision}` }, report.verdict),
      quiet(`${report.measures} ${split}`),
    ),
    armsForm(report, plan),
    Boolean(plan) && !report.ended && others.length > 0 && endForm(report, plan),
    plan?.shadow.length > 0 && shadows(plan.shadow),
    h("div", {}, others.map(chart)),
    phases(report),
  ];
}

const asWeights = (plan) => ({
  plan,
  weights: Object.fromEntries(Object.entries(plan?.arms ?? {}).map(([name, arm]) => [name, String(arm.weight)])),
});

const withWeights = (plan, weightOf) => ({
  ...plan,
  arms: Object.fromEntries(
    Object.entries(plan.arms).map(([name, arm]) => [name, { ...arm, weight: weightOf(name, arm) }]),
  ),
});

function armsForm(report, plan) {
  const edited = draft(`weights:${report.name}`, asWeights(plan));
  const weight = ({ name, weight }) =>
    plan && Object.hasOwn(edited.value.weights, name)
      ? h("input", {
          type: "number",
          min: 0,
          step: "any",
          required: true,
          "aria-label": `Weight of ${name}`,
          ...edited.bind(name, (value) => value.weights),
        })
      : weight;
  const arms = Object.entries(report.arms).map(([name, arm]) => ({ name, ...arm })),
    hasMoney = arms.some((arm) => arm.mean_value != null);
  const lift = (key) => (arm) => (arm.name === report.control ? "control" : liftText(arm[key]));
  const columns = [
    ["Arm", "A group of users who get the same model and scenario.", (arm) => arm.name],
    ["Weight", "The arm's share of the users, relative to the other weights.", weight],
    [
      "Lift",
      "How much better than the control it does in the goal, with a 95% interval. It allows for how active the users were before.",
      lift("lift"),
    ],
    MODEL,
    ...COUNTS,
    ...(hasMoney
      ? [
          VALUE,
          [
            "Value lift",
            "How much more money for each user than the control, with a 95% interval.",
            lift("value_lift"),
          ],
        ]
      : []),
    ["Requests", "Lists that were served.", (arm) => count(arm.requests)],
    [
      "Popular",
      "The share of lists that were popular items, because the model knew none of the history.",
      (arm) => share(arm.popular_share),
    ],
    ["Degraded", "The share of lists that were made while the store was away.", (arm) => share(arm.degraded_share)],
  ];

  // The revision is that of the plan which the edits began from, so a change made elsewhere is not overwritten.
  async function send({ weights }, base) {
    if (!edited.edited) return;
    try {
      return asWeights(await put(withWeights(base.plan, (name) => Number(weights[name]))));
    } catch (error) {
      throw error.code === "stale_revision"
        ? new Error("The experiment has changed elsewhere. Discard your changes to see that.")
        : error;
    }
  }

  return form(
    { class: "card", key: report.name },
    () => edited.save(send),
    h("div", { id: "arms" }, table("Arms", columns, arms)),
    Boolean(plan) &&
      h(
        "p",
        { class: "row" },
        h("button", {}, "Save weights"),
        edited.discardButton(),
        edited.status({ id: "saved" }),
        h("span", { class: "quiet" }, "New weights start a new phase."),
      ),
  );
}

function endForm(report, plan) {
  const names = Object.keys(plan.arms),
    ending = draft(`end:${report.name}`, { arm: names.includes(report.winner) ? report.winner : plan.control });
  const send = async ({ arm }) => void (await put(withWeights(plan, (name) => Number(name === arm))));
  return form(
    { class: "card row" },
    () =>
      !ending.isSaving &&
      confirm(`End ${report.name}, and give all users to ${ending.value.arm}?`) &&
      ending.save(send),
    field("Give all users to", select(ending.bind("arm"), names)),
    h("button", {}, "End the test"),
    Boolean(ending.error) && ending.status(),
  );
}

function shadows(names) {
  const line = (models) => (name) => {
    const { runs = 0, agreement } = (Object.hasOwn(models, name) && models[name].shadow) || {};
    return h(
      "p",
      {},
      h("strong", {}, name),
      runs
        ? ` gave ${share(agreement)} of the served items too, over ${counted(runs, "request")}.`
        : " has scored no request yet.",
    );
  };
  return card(
    "Shadows",
    quiet(
      "These models score requests too, but no user sees their lists. The counts start when a worker loads the model.",
    ),
    shown(ask("models"), ({ models }) => names.map(line(models))),
  );
}

function phases({ phases, swaps, arms }) {
  const rows = phases.flatMap(({ started, arms }, number) =>
    Object.entries(arms).map(([name, arm]) => ({ number, started, name, ...arm })),
  );
  const columns = [
    [
      "Phase",
      "A period with fixed weights, models and scenarios, and when it began in UTC.",
      (row) => `${row.number}, from ${minuteOf(row.started)}`,
    ],
    ["Arm", "Its figures are for the users who were first served in this phase.", (row) => row.name],
    ["Weight", "Its weight in this phase.", (row) => row.weight],
    MODEL,
    ...COUNTS,
    ...(Object.values(arms).some((arm) => arm.mean_value != null) ? [VALUE] : []),
  ];
  const swapLine = ({ time, model, bundle, version }) =>
    h("p", {}, h("span", { class: "quiet" }, minuteOf(time)), ` ${model} became ${bundle}, version ${version}`);
  return card(
    "Phases and swaps",
    table(
      "Phases",
      columns,
      rows.toSorted((a, b) => b.number - a.number),
    ),
    h("div", {}, swaps.slice(-20).reverse().map(swapLine)),
  );
}
