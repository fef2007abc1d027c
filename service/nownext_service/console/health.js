// Is it working? The store, the journal, events, live quality and the last retraining.

import { ask } from "./answers.js";
import { arrivalsReport } from "./arrivals.js";
import { dayChart, legend } from "./day_chart.js";
import { ago, count, dayOf, minuteOf, share } from "./formats.js";
import { STORE_AWAY, bundleName, servingOf, trainingNote } from "./models.js";
import { card, quiet, shown, table } from "./parts.js";
import { h } from "./view.js";
import { DAY } from "./zones.js";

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

const storeProblem = (ready) =>
  ready.store === "unavailable" && (PROBLEMS[ready.store_problem] ?? PROBLEMS.unreachable);

const lossNote = ({ store_lost_writes: time, journal }) =>
  `The store lost writes ${ago(time)}, at ${minuteOf(time)} UTC: it was emptied or restored. ` +
  `${journal === "off" ? "There is no journal to give the events back" : "The journal gives the events back"}. ` +
  "Check your items, scenarios, swaps and experiment.";

// What every page says of the answer to /readyz.
export function serviceProblem({ data, error }) {
  if (error?.code === "not_ready")
    return `The server is not ready, so stored swaps, rules and experiments may not be in force. ${error.message}`;
  if (error) return error.message;
  return data && (storeProblem(data) || (Date.now() - Date.parse(data.store_lost_writes) < DAY && lossNote(data)));
}

export function healthPage() {
  const ready = ask("readyz");
  const store = (data) => {
    if (storeProblem(data)) return h("p", { class: "bad" }, storeProblem(data));
    if (data.store_lost_writes) return h("p", { class: "unknown" }, `It answers again. ${lossNote(data)}`);
    return h(
      "p",
      { class: data.warnings ? "unknown" : "better" },
      ["The store answers, and takes writes.", ...(data.warnings ?? [])].join(" "),
    );
  };
  const journal = (data) => {
    const [tone, text] = JOURNAL[data.journal_problem ?? data.journal] ?? JOURNAL.unwritable;
    return h("p", { class: tone }, text);
  };
  const noQuality = () =>
    quiet(
      ready.data?.journal === "off"
        ? "Unknown, because there is no journal."
        : "The journal has no list from the last 30 days. Lists in this console do not count.",
    );
  return [
    h("div", { class: "cards" }, card("Store", shown(ready, store)), card("Journal", shown(ready, journal))),
    card("Events", shown(ask("arrivals"), arrivalsReport)),
    card(
      "Live quality",
      shown(ask("quality", { every: () => 15, seconds: 90 }), ({ days }) =>
        days.length ? quality(days) : noQuality(),
      ),
    ),
    card(
      "Retraining",
      shown(ask("models"), ({ models, is_complete }) =>
        is_complete ? Object.entries(models).map(retraining) : h("p", { class: "unknown" }, STORE_AWAY),
      ),
    ),
  ];
}

function quality(days) {
  const series = Map.groupBy(days, nameOf);
  const hits = "The share of served users who had an event on a shown item within an hour.";
  const fallbacks = "The share of lists that were only popular items, or were made while the store was away.";
  const columns = [
    ["Model", "The model, and the scenario if requests named one.", nameOf],
    [
      "Day",
      "Its newest day, in UTC. A day's figures can change until three hours after its end.",
      (row) => `${dayOf(row.day)}${row.final ? "" : ", so far"}`,
    ],
    ["Users", "Different users who were served.", (row) => count(row.users)],
    ["Took an item", hits, (row) => share(row.hit_share)],
    ["Coverage", "Different items shown, as a share of the model's items.", (row) => share(row.coverage)],
    ["Lists", "Lists that were served.", (row) => count(row.replies)],
    ["Fallbacks", fallbacks, (row) => share(row.fallback_share)],
  ];
  return [
    legend(series),
    h(
      "div",
      { class: "charts" },
      h("div", {}, dayChart("Took an item", series, "hit_share", share), quiet(hits)),
      h("div", {}, dayChart("Fallbacks", series, "fallback_share", share), quiet(fallbacks)),
    ),
    table(
      "The newest day of each model",
      columns,
      [...series.values()].map((rows) => rows.at(-1)),
    ),
  ];
}

function retraining([name, status]) {
  const { retraining: last, wanted, loaded } = status;
  const title = h("strong", {}, name);
  if (!last)
    return h(
      "div",
      {},
      h(
        "p",
        {},
        title,
        ": the store has no retraining of it. ",
        h("code", {}, "nownext retrain"),
        " keeps a model fresh.",
      ),
      trainingNote(status),
    );
  const serving = wanted ?? servingOf(loaded);
  const isUndone = last.result === "live" && serving && serving.bundle !== last.bundle;
  const tone = isUndone ? "unknown" : { live: "better", worse: "bad", failed: "bad" }[last.result];
  return h(
    "div",
    {},
    h(
      "p",
      { class: tone },
      title,
      `: the run of ${minuteOf(last.time)} UTC, ${ago(last.time)}, ${RESULTS[last.result]}.`,
      isUndone && ` It has since been rolled back or swapped out, for ${bundleName(serving.bundle)}.`,
    ),
    quiet(last.reason),
    trainingNote(status),
  );
}
