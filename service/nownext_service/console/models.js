// Each model's bundle and figures, with swaps and rollbacks.

import { ask } from "./answers.js";
import { change } from "./changes.js";
import { typed } from "./drafts.js";
import { ago, count, counted, dayOf, fixed, minuteOf, percent, range, share } from "./formats.js";
import { NAME, busy, button, facts, field, form, notice, problem, quiet, select, shown } from "./parts.js";
import { call, pathTo } from "./service.js";
import { h } from "./view.js";

export const STORE_AWAY = "Unknown, because the store does not answer.";
const FROM_FLAG = "--model";
const MOST_BUNDLES_LISTED = 100;
const VERDICTS = {
  better: ["better", "✓ Beats the baseline"],
  same: ["unknown", "≈ Not clearly better than the baseline"],
  worse: ["bad", "✗ Loses to the baseline"],
};
const SPLITS = { time: "the newest events of its log", "leave-one-out": "each user's last event" };

export const bundleName = (bundle) => (bundle === FROM_FLAG ? "the bundle that the server started with" : bundle);
export const loadedModels = ({ models }) => Object.entries(models).filter(([, status]) => status.loaded);
export const servingOf = (loaded) => loaded && { bundle: loaded.bundle ?? FROM_FLAG, version: loaded.version };
const isSameBundle = (one, other) => one?.bundle === other?.bundle && one?.version === other?.version;

export function trainingNote({ training }) {
  const tone = { failed: "bad", running: "better" }[training?.state];
  return (
    training &&
    h("p", { class: tone }, training.message, h("span", { class: "quiet" }, ` Updated ${ago(training.updated_at)}.`))
  );
}

export function modelsPage() {
  const bundles = ask("bundles", { admin: true, optional: true });
  const plan = ask("experiment").data;
  return shown(ask("models"), ({ models, is_complete }) => [
    !is_complete &&
      notice(
        "The store does not answer. This is what one worker serves. Swaps, rollbacks and the other workers are unknown.",
      ),
    h(
      "div",
      {},
      Object.entries(models).map(([name, status]) =>
        modelCard(name, status, plan, is_complete && changeForm(name, status, plan, bundles)),
      ),
    ),
    is_complete && bundles.data?.bundles.length > 0 && addForm(bundles.data.bundles, models),
  ]);
}

function modelCard(name, status, plan, changes) {
  const { wanted, loaded, workers, error, warnings, is_starter } = status;
  const spread = Object.entries(workers)
    .map(([version, number]) => `${counted(number, "worker")} with version ${version}`)
    .join(", ");
  const isLoading = wanted && !error && (!loaded || Object.keys(workers).some((version) => version !== wanted.version));
  return h(
    "section",
    { class: "card", key: name },
    h("h2", {}, name),
    quiet(
      loaded ? `Serving ${loaded.bundle ?? loaded.folder}: ${spread}.` : "Not loaded.",
      loaded && plan && ` ${reach(name, plan)}`,
      isLoading && ` Loading ${bundleName(wanted.bundle)}…`,
    ),
    error && problem(`${wanted?.bundle ?? "The bundle"} did not load. ${error}`),
    h(
      "div",
      {},
      warnings.map((warning) => notice(warning)),
    ),
    is_starter &&
      h(
        "p",
        {},
        "This is the starter. It is not trained, and ranks items by live events and the catalogue. It has no test figures.",
      ),
    trainingNote(status),
    loaded && !is_starter && figures(loaded),
    changes,
  );
}

function reach(name, { arms, shadow }) {
  const weight = (some) => some.reduce((sum, arm) => sum + arm.weight, 0);
  const own = weight(Object.values(arms).filter((arm) => arm.model === name)) / weight(Object.values(arms));
  if (own) return own === 1 ? "It has all the users." : `It has ${share(own)} of the users.`;
  return shadow.includes(name)
    ? "It is a shadow, so no user sees its lists."
    : "It has no users until an experiment has an arm for it.";
}

function figures({ encoding, items, newest_event, offline, latency_ms, known_share, training }) {
  const { split, context, signals, verdict, best_rule, best_rule_lists, best_rule_ndcg } = training;
  const [tone, result] = VERDICTS[verdict?.result] ?? [];
  return facts([
    verdict && [
      "Verdict",
      h("strong", { class: tone }, result),
      `Its NDCG@10 differs by ${percent(verdict.lift)} (95% interval: ${range(...verdict.interval)}).`,
    ],
    [
      "Hit rate, HR@10",
      share(offline["hr@10"]),
      `How often the item that a user took next was in the first ten. It was tested on ${SPLITS[split]}.`,
    ],
    [
      "Ranking, NDCG@10",
      fixed(offline["ndcg@10"], 4),
      "Like the hit rate, but first place scores 1 and tenth 0.29. Compare it only on the same log and test.",
    ],
    best_rule && [
      "Best baseline's NDCG@10",
      fixed(best_rule_ndcg, 4),
      `A simple rule that needs no training: ${best_rule} lists ${best_rule_lists ?? "items"}.`,
    ],
    ["Newest event learned", ago(newest_event), `Its log ends ${minuteOf(newest_event)} UTC.`],
    ["Items", count(items), known_share != null && `They cover ${share(known_share)} of the newest events.`],
    [
      "Encoding",
      encoding,
      `How it is told the order and times of events. Other signals: ${[context && "the request's hour and day", ...signals].filter(Boolean).join(", ") || "none"}.`,
    ],
    latency_ms.p50 != null && [
      "Time in the model",
      `${fixed(latency_ms.p50, 1)} ms`,
      `Half of the requests are quicker. 99% take under ${fixed(latency_ms.p99, 1)} ms.`,
    ],
  ]);
}

// A bundle's test figure is left out, because each was tested on other events.
const bundleOptions = (bundles) => [
  ["", "Choose…"],
  ...bundles.map(({ bundle, newest_event }) => [bundle, `${bundle} (log to ${dayOf(newest_event)})`]),
];

// A write's `look`: whether the stored state of this model passes the test.
const modelIs = (name, test) => async () => {
  const { data } = await call("GET", "models");
  if (!data.is_complete) throw new Error("The store does not answer.");
  return test(Object.hasOwn(data.models, name) ? data.models[name] : undefined) && {};
};

// A bundle can be replaced under its name, so the version tells whether the swap has arrived.
const swapping = (name, bundle, bundles, tag) => ({
  method: "PUT",
  path: pathTo("models", name),
  body: { bundle },
  tag,
  look: modelIs(name, (status) =>
    bundles.some((one) => one.bundle === bundle && isSameBundle(one, status?.wanted)),
  ),
  done: "The workers have been told. The model's card shows what they serve.",
});

function changeForm(name, { etag, wanted, loaded, earlier }, plan, { data, error }) {
  if (!data && !error) return null; // The list of bundles would push Roll back from under the pointer.
  const chosen = typed(`bundle:${name}`);
  const changing = change(`model:${name}`);
  const { isSending } = changing;
  const choice = { required: true, disabled: isSending, "aria-label": `Bundle for ${name}`, ...chosen.input };
  const bundles = data?.bundles ?? [];
  const serving = servingOf(loaded);
  // A rollback only calls off a swap that has not worked.
  const before = wanted && serving && !isSameBundle(wanted, serving) ? serving : earlier[0];
  const isGone =
    before &&
    before.bundle !== FROM_FLAG &&
    data &&
    bundles.length < MOST_BUNDLES_LISTED &&
    !bundles.some((one) => isSameBundle(one, before));
  const isUnused = plan && ![...Object.values(plan.arms).map((arm) => arm.model), ...plan.shadow].includes(name);
  const swap = () => ({
    ...swapping(name, chosen.value, bundles, etag),
    question: `Serve ${chosen.value} as ${name}? It is not judged first.`,
    after: chosen.clear,
  });
  const rollBack = () => ({
    question: `Roll ${name} back to ${bundleName(before.bundle)}?`,
    method: "POST",
    path: `${pathTo("models", name)}/rollback`,
    body: { from_bundle: wanted.bundle, from_version: wanted.version },
    look: modelIs(name, (status) => isSameBundle(status?.wanted, before)),
    done: `The workers have been told to go back to ${bundleName(before.bundle)}.`,
  });
  const remove = () => ({
    question: `Remove the model ${name}? Its bundle stays in the folder.`,
    method: "DELETE",
    path: pathTo("models", name),
    tag: etag,
    look: modelIs(name, (status) => !status),
  });
  return form(
    { class: "row footer" },
    () => changing.send(swap),
    bundles.length > 0 && field("Bundle", select(choice, bundleOptions(bundles))),
    bundles.length > 0 && h("button", busy(isSending), "Swap"),
    before &&
      (isGone
        ? h("span", { class: "quiet" }, `It cannot roll back: ${before.bundle} was deleted or replaced.`)
        : button(`Roll back to ${bundleName(before.bundle)}`, () => changing.send(rollBack), busy(isSending))),
    isUnused && button("Remove model", () => changing.send(remove), busy(isSending)),
    h(
      "span",
      { class: "quiet" },
      error
        ? `To swap: ${error.message}`
        : data && !bundles.length && "To swap, start the server with --models-dir, and put bundles there.",
    ),
    changing.status(),
  );
}

function addForm(bundles, models) {
  const name = typed("new model");
  const bundle = typed("new model's bundle");
  const adding = change("new model");
  const taken = "A model has that name. Swap it above.";
  const add = () => {
    if (Object.hasOwn(models, name.value)) throw new Error(taken);
    const after = () => [name, bundle].forEach((one) => one.clear());
    return { ...swapping(name.value, bundle.value, bundles, null), after };
  };
  return form(
    { class: "card row", oninput: () => adding.forget() },
    () => adding.send(add),
    field("New model's name", h("input", { ...NAME, ...name.input })),
    field("Its bundle", select({ required: true, ...bundle.input }, bundleOptions(bundles))),
    h("button", busy(adding.isSending), "Add model"),
    adding.status("added", (error) => (error.isStale ? taken : error.message)),
  );
}
