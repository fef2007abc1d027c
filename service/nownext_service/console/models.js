// Each model's versions, figures and load error.

import { call } from "./api.js";
import { byId, card, html, minuteOf, quiet, table } from "./dom.js";

const fixed = (value, digits, unit = "") => (value == null ? "–" : value.toFixed(digits) + unit);

function figures({ version, encoding, items, newest_event, offline, latency_ms }) {
  return table(
    ["Version", "Encoding", "NDCG@10", "HR@10", "p50", "p99", "Items", "Log up to"],
    [[
      version, encoding, fixed(offline["ndcg@10"], 4), fixed(offline["hr@10"], 4), fixed(latency_ms.p50, 2, " ms"),
      fixed(latency_ms.p99, 2, " ms"), items.toLocaleString("en"), minuteOf(newest_event),
    ]],
  );
}

function describe([name, { wanted, loaded, workers, error }]) {
  const origin = wanted ? `Wanted: ${wanted.bundle}, version ${wanted.version ?? "unreadable"}.` : "From --model.";
  const spread = Object.entries(workers).map(([version, count]) => `${count} with ${version}`).join(", ") || "none";
  return card(
    name,
    quiet(`${origin} Workers: ${spread}.`),
    error ? html("p", { class: "bad" }, error) : "",
    loaded ? figures(loaded) : html("p", {}, "Not loaded."),
  );
}

export async function showModels() {
  const cards = Object.entries((await call("GET", "models")).models).map(describe);
  byId("models-page").replaceChildren(...(cards.length ? cards : [quiet("No model is loaded.")]));
}
