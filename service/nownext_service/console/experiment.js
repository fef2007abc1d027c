// The running experiment: its verdict, its arms and weights, and each lift over time.

import { call, onSubmit } from "./api.js";
import { byId, card, html, minuteOf, quiet, table } from "./dom.js";
import { liftChart, percent } from "./lift_chart.js";

const form = byId("weights-form");
let plan, edited = false;

const count = (number) => number.toLocaleString("en");
const share = (value) => (value == null ? "–" : `${(100 * value).toFixed(1)}%`);

function liftText(lift) {
  if (!lift) return "–";
  const interval = lift.low == null ? "" : ` (${percent(lift.low)} to ${lift.high == null ? "unknown" : percent(lift.high)})`;
  return (lift.estimate == null ? "–" : percent(lift.estimate)) + interval;
}

export async function showExperiment() {
  const current = await call("GET", "experiment");
  const report = await call("GET", `experiments/${current.name}/report`);
  const split = `The split is ${report.sample_ratio.ok ? "as" : "not as"} weighted.`;
  byId("summary").replaceChildren(
    card(report.name, html("p", { class: `verdict ${report.decision}` }, report.verdict), quiet(`${report.measures} ${split}`)),
  );
  // What the user is editing stays, with the revision that it began from.
  if (!edited && !(document.activeElement.matches("input") && form.contains(document.activeElement))) {
    plan = current;
    byId("arms").replaceChildren(armsTable(report));
    form.hidden = false;
  }
  const width = byId("results").clientWidth - 34;
  const charts = Object.keys(report.arms)
    .filter((arm) => arm !== report.control)
    .map((arm) =>
      card(
        `Lift of ${arm} over ${report.control}`,
        quiet("The band is a 95% interval that holds however often you look. Times are UTC."),
        liftChart(report.looks, arm, width) ?? html("p", {}, "There are too few conversions to draw yet."),
      ),
    );
  byId("results").replaceChildren(...charts, card("Phases and swaps", ...changes(report)));
}

function armsTable(report) {
  const weight = (name) =>
    Object.hasOwn(plan.arms, name)
      ? html("input", { type: "number", min: 0, step: "any", required: "", "data-arm": name, value: plan.arms[name].weight, "aria-label": `Weight of ${name}` })
      : "ended";
  return table(
    ["Arm", "Weight", "Lift", "Model", "Users", "Closed", "Converted", "Value a user", "Requests", "Popular", "Degraded"],
    Object.entries(report.arms).map(([name, arm]) => [
      name, weight(name), name === report.control ? "control" : liftText(arm.lift),
      [arm.model ?? "external", arm.scenario].filter(Boolean).join(" + "), count(arm.users), count(arm.closed),
      share(arm.rate), arm.mean_value?.toFixed(2) ?? "–", count(arm.requests), share(arm.popular_share), share(arm.degraded_share),
    ]),
  );
}

function changes({ phases, swaps }) {
  const weights = (arms) => Object.entries(arms).map(([name, arm]) => `${name} ${arm.weight} (${arm.model ?? "external"}, ${share(arm.rate)} converted)`).join(", ");
  return [
    ...phases.map((phase, number) => [phase.started, `phase ${number}: ${weights(phase.arms)}`]),
    ...swaps.map((swap) => [swap.time, `${swap.model} became ${swap.bundle}, version ${swap.version}`]),
  ]
    .sort(([a], [b]) => Date.parse(b) - Date.parse(a))
    .slice(0, 20)
    .map(([time, text]) => html("p", {}, html("span", { class: "quiet" }, minuteOf(time)), " ", text));
}

form.addEventListener("input", () => (edited = true));
onSubmit("weights-form", async () => {
  for (const input of form.querySelectorAll("input")) plan.arms[input.dataset.arm].weight = input.valueAsNumber;
  const note = byId("saved");
  try {
    plan = await call("PUT", "experiment", plan);
    [note.textContent, note.className] = ["Saved.", "quiet"];
  } catch (error) {
    [note.textContent, note.className] = [`Not saved. ${error.message}`, "bad"];
  }
  edited = false;
  document.activeElement.blur();
});
