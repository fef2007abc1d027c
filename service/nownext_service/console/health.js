// Is it working? Live quality, the store, the journal, and the last retraining.

import { ask } from "./answers.js";
import { dayChart } from "./day_chart.js";
import { age, card, count, minuteOf, quiet, share, shown, table } from "./parts.js";
import { h } from "./view.js";

const PROBLEMS = {
  unreachable: "The store does not answer. Lists are degraded, and events and changes are refused.",
  shard_down: "A part of the store does not answer. Its users' lists are degraded, and their events are refused.",
  full: "The store is full. Lists are normal, but events and changes are refused.",
  unwritable: "Writes to the store fail. Lists are normal, but events and changes are refused.",
  read_only: "The store takes no writes. Lists are normal, but events and changes are refused.",
};
const JOURNAL = {
  ok: ["better", "The journal keeps every event and list."],
  catching_up: ["", "The store and the journal are catching up with each other. Histories may be short meanwhile."],
  off: ["", "There is no journal, so no lists are kept, and there is no live quality."],
  full: ["bad", "The journal's disk is full, or nearly. Lists are served but not kept, and events may be refused."],
  unwritable: ["bad", "The journal cannot be written or read. Lists are served, but events may be refused."],
  unreachable: ["bad", "The journal's storage does not answer. Records wait on the servers' own disks."],
};
const RESULTS = {
  live: "went live",
  worse: "was worse, and did not go live",
  failed: "failed",
  skipped: "was skipped",
  waiting: "waits for more evidence",
};
const nameOf = ({ model, scenario }) => [model, scenario].filter(Boolean).join(" + ");

export const storeProblem = (ready) =>
  ready?.store === "unavailable" && (PROBLEMS[ready.store_problem] ?? PROBLEMS.unreachable);

export function healthPage() {
  return [
    card(
      "Store",
      shown(ask("readyz"), (ready) =>
        h(
          "p",
          { class: storeProblem(ready) ? "bad" : "better" },
          storeProblem(ready) || "The store answers, and takes writes.",
        ),
      ),
    ),
    card(
      "Journal",
      shown(ask("readyz"), (ready) => {
        const [tone, text] = JOURNAL[ready.journal_problem ?? ready.journal] ?? JOURNAL.unwritable;
        return h("p", { class: tone }, text);
      }),
    ),
    card(
      "Live quality",
      shown(ask("quality", { every: () => 5 }), ({ days }) =>
        days.length ? quality(days) : quiet("No list has been served yet. Lists in this console do not count."),
      ),
    ),
    card(
      "Retraining",
      shown(ask("models"), ({ models }) => Object.entries(models).map(retraining)),
    ),
  ];
}

function quality(days) {
  const series = Map.groupBy(days, nameOf);
  const columns = [
    ["Model", "The model, and the scenario if requests named one.", nameOf],
    ["Day", "Its newest day, in UTC.", (row) => row.day],
    ["Users", "Different users who were served.", (row) => count(row.users)],
    [
      "Took an item",
      "The share of those who had an event on a shown item within an hour.",
      (row) => share(row.hit_share),
    ],
    ["Coverage", "Different items shown, as a share of the model's items.", (row) => share(row.coverage)],
    ["Replies", "Lists that were served.", (row) => count(row.replies)],
    [
      "Fallbacks",
      "The share of replies that were popular items, or degraded because the store was away.",
      (row) => share(row.fallback_share),
    ],
  ];
  return [
    dayChart("Users who took a shown item", series, "hit_share"),
    dayChart("Fallback replies", series, "fallback_share"),
    table(
      "The newest day of each model",
      columns,
      [...series.values()].map((rows) => rows.at(-1)),
    ),
  ];
}

function retraining([name, { retraining: last }]) {
  if (!last)
    return h("p", {}, h("strong", {}, name), " has never been retrained. Run nownext retrain to keep it fresh.");
  const tone = { live: "better", worse: "bad", failed: "bad" }[last.result];
  return h(
    "div",
    {},
    h(
      "p",
      { class: tone },
      h("strong", {}, name),
      `: the run of ${minuteOf(last.time)} UTC, ${age(last.time)} ago, ${RESULTS[last.result]}.`,
    ),
    quiet(last.reason),
  );
}
