// Which arm wins? An experiment's verdict, arms and phases.

import { ask } from "./answers.js";
import { endForm, weightsForm } from "./experiment_forms.js";
import { count, counted, minuteOf, money, percent, range, share } from "./formats.js";
import { liftChart } from "./lift_chart.js";
import { newExperimentForm } from "./new_experiment.js";
import { card, notice, quiet, shown, table, tag } from "./parts.js";
import { adjust, linkTo, place } from "./place.js";
import { pathTo } from "./service.js";
import { h } from "./view.js";

const servedBy = (arm) => [arm.model ?? "your own recommender", arm.scenario].filter(Boolean).join(" + ");
const withNote = (text, note) => [text, h("div", { class: "quiet" }, note)];
const ARM = [
  "Arm",
  "A group of users, with the model and scenario that earned these results.",
  (arm) => withNote(arm.name, servedBy(arm)),
];
const USERS = ["Users", "Users who got a list from this arm.", (arm) => count(arm.users)];
const CONVERTED = ["Converted", "The share of the counted users who met the goal.", (arm) => share(arm.rate)];
const VALUE = [
  "Value a user",
  "Money for each counted user, less refunds, and without any cap.",
  (arm) => money(arm.mean_value),
];
const INTERVAL = "Below it is the range that the true lift is in, with 95% confidence.";

function stateOf({ running, arms }) {
  const live = Object.keys(arms).filter((name) => arms[name].weight);
  return !running ? "ended" : live.length > 1 ? "running" : `all users get ${live[0]}`;
}

export function experimentsPage() {
  const listed = ask("experiments");
  const all = listed.data?.experiments ?? [];
  const { start, name } = place();
  // The URL names the experiment, so that the page stays with it when someone starts another.
  if (!start && !name && all.length) adjust({ name: all[0].name });
  const links = all.map((one) =>
    tag(linkTo("experiment", { name: one.name }), !start && one.name === name, `${one.name} (${stateOf(one)})`),
  );
  return [
    shown(listed, () =>
      h("p", {}, "Experiments: ", links, tag(linkTo("experiment", { start: 1 }), Boolean(start), "+ New experiment")),
    ),
    start ? newExperimentForm() : name && experiment(name),
  ];
}

function experiment(name) {
  const report = ask(`${pathTo("experiments", name)}/report`, { admin: true, seconds: 30 });
  const running = ask("experiment");
  return h(
    "div",
    { key: name },
    shown(report, (data) => [verdict(data), results(data)]),
    weightsForm(name, running),
    endForm(name, running, report.data),
    running.data?.name === name && running.data.shadow.length > 0 && shadows(running.data.shadow),
    h("div", {}, report.data && [charts(report.data), phases(report.data)]),
  );
}

function verdict({ name, verdict: text, warnings, decision, ended, open_users, measures, sample_ratio }) {
  const tone = ended && open_users ? "unknown" : { better: "better", broken_split: "bad" }[decision];
  const finding = warnings.reduce((rest, warning) => rest.replace(warning, ""), text);
  return card(
    name,
    h("p", { class: `verdict ${(!warnings.length && tone) || ""}` }, finding),
    h(
      "div",
      {},
      warnings.map((warning) => notice(warning)),
    ),
    quiet(`The goal: ${measures} The split of the users is ${sample_ratio.ok ? "as" : "not as"} weighted.`),
  );
}

function results({ arms: byName, control, goal }) {
  const arms = Object.entries(byName).map(([name, arm]) => ({ name, ...arm }));
  const hasMoney = arms.some((arm) => arm.mean_value != null);
  const lift = (key) => (arm) => {
    const { estimate, low, high } = arm[key] ?? {};
    if (arm.name === control) return "control";
    if (estimate != null) return withNote(percent(estimate), range(low, high));
    return withNote(
      "–",
      !arm[key]
        ? "has not run beside the control"
        : arm.control_rate == null
          ? "no results yet"
          : "the control has nothing to compare with",
    );
  };
  const columns = [
    ARM,
    USERS,
    [
      "Counted",
      "Of those, the users whose horizon has ended, from the phases in which the arms were compared.",
      (arm) => count(arm.compared),
    ],
    CONVERTED,
    hasMoney && VALUE,
    goal.cap && [
      "Capped value",
      `The same, with at most ${count(goal.cap)} for one user. The lift compares this.`,
      (arm) => money(arm.capped_mean_value),
    ],
    [
      "Lift",
      `How much better than the control it does in the goal, allowing for how active the users were before. ${INTERVAL}`,
      lift("lift"),
    ],
    hasMoney &&
      goal.metric !== "value" && [
        "Value lift",
        `How much more money for each user than the control. ${INTERVAL}`,
        lift("value_lift"),
      ],
    [
      "Fallbacks",
      "The share of lists that were only popular items, or were made while the store was away.",
      (arm) => withNote(share(arm.popular_share + arm.degraded_share), `of ${counted(arm.requests, "list")}`),
    ],
  ];
  return h("section", { id: "arms", class: "card" }, table("Arms", columns.filter(Boolean), arms));
}

function charts({ arms, control, looks }) {
  const chart = (arm) => {
    const drawn = liftChart(looks, arm);
    return (
      drawn &&
      card(
        `Lift of ${arm} over ${control}`,
        quiet("The band is a 95% interval that holds however often you look. Times are UTC."),
        drawn,
      )
    );
  };
  return h(
    "div",
    {},
    Object.keys(arms)
      .filter((arm) => arm !== control)
      .map(chart),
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

function phases({ phases: all, swaps, arms }) {
  const rows = all.flatMap((phase, number) =>
    Object.entries(phase.arms).map(([name, arm]) => ({ number, started: phase.started, name, ...arm })),
  );
  const columns = [
    [
      "Phase",
      "A period with fixed weights, models and scenarios, and when it began in UTC. A user belongs to the phase of their first list.",
      (row) => withNote(row.number, `from ${minuteOf(row.started)}`),
    ],
    ARM,
    ["Weight", "Its weight in this phase.", (row) => row.weight],
    USERS,
    ["Counted", "Of those, the users whose horizon has ended.", (row) => count(row.closed)],
    CONVERTED,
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
