// Each model's bundle and figures, with swaps and rollbacks.

import { ask } from "./answers.js";
import { draft } from "./drafts.js";
import {
  age,
  button,
  count,
  counted,
  facts,
  field,
  fixed,
  form,
  interval,
  minuteOf,
  NAME_PATTERN,
  quiet,
  select,
  share,
  shown,
} from "./parts.js";
import { call } from "./service.js";
import { h } from "./view.js";

const VERDICTS = { better: "Beats it", same: "Does not clearly beat it", worse: "Loses to it" };
const nameOf = (bundle) => (bundle === "--model" ? "the bundle from --model" : bundle);

export const loadedModels = ({ models }) => Object.entries(models).filter(([, status]) => status.loaded);

export function modelsPage() {
  const bundles = ask("bundles", { admin: true, optional: true });
  return shown(ask("models"), ({ models }) => [
    h(
      "div",
      {},
      Object.entries(models).map(([name, status]) => modelCard(name, status, bundles)),
    ),
    bundles.data?.bundles.length > 0 && addForm(bundles.data.bundles, models),
  ]);
}

function modelCard(name, { wanted, loaded, workers, error, warnings, earlier }, bundles) {
  const spread = Object.entries(workers)
    .map(([version, number]) => `${counted(number, "worker")} with ${version}`)
    .join(", ");
  const isLoading = wanted && !error && Object.keys(workers).some((version) => version !== wanted.version);
  return h(
    "section",
    { class: "card", key: name },
    h("h2", {}, name),
    quiet(
      loaded ? `Serving ${loaded.bundle ?? loaded.folder}: ${spread}.` : "Not loaded.",
      isLoading && ` Loading ${nameOf(wanted.bundle)}…`,
    ),
    error && h("p", { class: "bad" }, `${nameOf(wanted?.bundle ?? "The bundle")} did not load. ${error}`),
    h(
      "div",
      {},
      warnings.map((warning) => h("p", { class: "notice" }, warning)),
    ),
    loaded && figures(loaded),
    changeForm(name, wanted, rollbackTarget(wanted, loaded, earlier), bundles),
  );
}

// A rollback only calls off a swap that has not worked.
function rollbackTarget(wanted, loaded, earlier) {
  const serving = loaded && { bundle: loaded.bundle ?? "--model", version: loaded.version };
  const isPending = wanted && serving && (wanted.bundle !== serving.bundle || wanted.version !== serving.version);
  return isPending ? serving : earlier[0];
}

function figures({ encoding, items, newest_event, offline, latency_ms, known_share, training }) {
  const { split, context, signals, verdict, best_rule, best_rule_ndcg } = training;
  return facts([
    ["Age", `${age(newest_event)}; its log ends ${minuteOf(newest_event)} UTC`],
    ["Test NDCG@10", `${fixed(offline["ndcg@10"], 4)}; HR@10 ${fixed(offline["hr@10"], 4)}`],
    ["Best baseline", best_rule ? `${fixed(best_rule_ndcg, 4)}, ${best_rule}` : "–"],
    ["Verdict", verdict ? `${VERDICTS[verdict.result]}: ${interval(verdict.lift, ...verdict.interval)}` : "–"],
    ["Split", `${split}. Figures compare only on one log and split`],
    ["Encoding", `${encoding}, ${context ? "with" : "without"} request context`],
    ["Signals", signals.join(", ") || "none"],
    ["Items", count(items) + (known_share == null ? "" : `, which cover ${share(known_share)} of the newest events`)],
    [
      "Time in the model",
      latency_ms.p50 == null ? "–" : `p50 ${fixed(latency_ms.p50, 1)} ms, p99 ${fixed(latency_ms.p99, 1)} ms`,
    ],
  ]);
}

const bundleOptions = (bundles) => [
  ["", "Choose…"],
  ...bundles.map(({ bundle, newest_event, ndcg }) => [
    bundle,
    `${bundle} (log to ${newest_event.slice(0, 10)}, NDCG@10 ${fixed(ndcg, 4)})`,
  ]),
];

const pathOf = (name) => `models/${encodeURIComponent(name)}`;

async function swap(name, bundle) {
  await call("PUT", pathOf(name), { bundle }, { admin: true });
}

function changeForm(name, wanted, before, { data, error }) {
  const chosen = draft(`model:${name}`, { bundle: "" });
  const ifConfirmed = (question, send) => !chosen.isSaving && confirm(question) && chosen.save(send);
  const leaving = { from_bundle: wanted?.bundle, from_version: wanted?.version };
  const rollBack = () =>
    ifConfirmed(
      `Roll ${name} back to ${nameOf(before.bundle)}?`,
      async () => void (await call("POST", `${pathOf(name)}/rollback`, leaving, { admin: true })),
    );
  return form(
    { class: "row" },
    () =>
      ifConfirmed(`Serve ${chosen.value.bundle} as ${name}? It is not judged first.`, ({ bundle }) =>
        swap(name, bundle),
      ),
    data?.bundles.length > 0 &&
      field(
        "Bundle",
        select(
          { required: true, "aria-label": `Bundle for ${name}`, ...chosen.bind("bundle") },
          bundleOptions(data.bundles),
        ),
      ),
    data?.bundles.length > 0 && h("button", {}, "Swap"),
    before && button(`Roll back to ${nameOf(before.bundle)}`, rollBack),
    h(
      "span",
      { class: "quiet" },
      error
        ? `To swap: ${error.message}`
        : data?.bundles.length === 0 && "To swap, start the server with --models-dir, and put bundles there.",
    ),
    !chosen.edited || chosen.error || chosen.isSaving ? chosen.status({}, "Sent to the workers.") : null,
  );
}

function addForm(bundles, models) {
  const added = draft("new model", { name: "", bundle: "" });

  async function send({ name, bundle }) {
    if (Object.hasOwn(models, name)) throw new Error("A model has that name. Swap it above.");
    await swap(name, bundle);
  }

  return form(
    { class: "card row" },
    () => added.save(send),
    field(
      "New model's name",
      h("input", { required: true, pattern: NAME_PATTERN, ...added.bind("name") }),
    ),
    field("Its bundle", select({ required: true, ...added.bind("bundle") }, bundleOptions(bundles))),
    h("button", {}, "Add model"),
    added.status({}, "Added. It serves users once an experiment has an arm for it."),
  );
}
