// The first run: what has arrived, what was rejected and why, and the next step.

import { ask } from "./answers.js";
import { arrivalsReport } from "./arrivals.js";
import { typed } from "./drafts.js";
import { counted } from "./formats.js";
import { STORE_AWAY, loadedModels, trainingNote } from "./models.js";
import { button, quiet, shown } from "./parts.js";
import { linkTo } from "./place.js";
import { askPlacements } from "./placements.js";
import { h } from "./view.js";

const address = (path) => new URL(path, location.href).href;

const curl = (path, body) => `curl ${address(path)} \\
  -H "Authorization: Bearer $NOWNEXT_API_KEY" -H 'Content-Type: application/json' \\
  -d '${body}'`;

const TRACKING = `<script src="${address("nownext.js")}" data-key="PUBLIC_KEY"></script>
<script type="module">
  nownext.consent(true); // Only once the visitor has agreed.
  nownext.track("1001", "view"); // The item of this page.
</script>`;

const LISTING = `const list = await nownext.recommend({ k: 6 });
// Show list.items. When one is clicked:
nownext.click(list, item.item_id);`;

export function setupPage() {
  const steps = [eventsStep(), catalogueStep(), listsStep(), modelStep()];
  // A catalogue is optional, so it is never what the shop waits for.
  const next = steps.find((step) => step.isDone !== true && !step.isOptional);
  const heading = !next
    ? "All is set up."
    : next.isDone === false
      ? `Next step: ${next.title.toLowerCase()}.`
      : "Set-up";
  return [
    h("p", { class: "verdict", id: "next-step" }, heading),
    steps.map((step, place) => stepCard(step, place + 1, step === next)),
  ];
}

// `isDone` is undefined while that is unknown.
function stepCard({ title, isDone, isOptional, state, how }, number, isNext) {
  const [tone, word] = isDone
    ? ["better", "✓ Done"]
    : isDone === false
      ? ["quiet", isOptional ? "Optional" : "To do"]
      : ["unknown", "Unknown"];
  return h(
    "section",
    { class: isNext ? "card next" : "card" },
    h("div", { class: "row" }, h("h2", {}, `${number}. ${title}`), h("span", { class: tone }, word)),
    state,
    how && h("details", { open: isDone === false && isNext }, h("summary", {}, "How"), how),
  );
}

function eventsStep() {
  const arrivals = ask("arrivals");
  const state = (data) => [
    data.has_events && !data.accepted && h("p", {}, "The store has events from a log, or from earlier."),
    arrivalsReport(data),
  ];
  return {
    title: "Send events",
    isDone: arrivals.data?.has_events,
    state: shown(arrivals, state),
    how: [
      snippet("From your product pages", TRACKING),
      quiet(
        "Start the server with ",
        h("code", {}, "--allow-origin https://your.shop"),
        ". PUBLIC_KEY is its NOWNEXT_PUBLIC_KEY. If it has no keys, leave out data-key.",
      ),
      snippet(
        "From your server, for orders",
        curl("events", '{"events": [{"user_id": "42", "item_id": "1001", "type": "purchase", "value": 19.9}]}'),
      ),
      snippet("From a log of past events, with this server's store", "nownext load events.csv --store URL"),
    ],
  };
}

function catalogueStep() {
  const found = ask("items/search", { body: {} });
  const attributes = ask("attributes");
  const named = (item) => item.title || item.categories.length;
  const isDone =
    found.data && attributes.data && (found.data.items.some(named) || attributes.data.attributes.length > 0);
  const state = () =>
    isDone
      ? h("p", {}, "Items have records. ", h("a", { href: linkTo("rules") }, "Rules"), " shows them.")
      : quiet("With titles, categories and prices, new items are listed at once, and you can write rules.");
  return {
    title: "Add your catalogue",
    isDone,
    isOptional: true,
    state: shown(found, state),
    how: snippet(
      "From your product feed, with this server's store",
      "nownext sync https://your.shop/feed.csv --store URL --every 1h",
    ),
  };
}

function listsStep() {
  const placements = askPlacements({ optional: true });
  const lists = placements.data?.placements.reduce((sum, one) => sum + one.lists, 0);
  const state = () =>
    lists
      ? h(
          "p",
          {},
          `${counted(lists, "list")} served lately. `,
          h("a", { href: linkTo("placements") }, "Placements"),
          " shows what they earn.",
        )
      : quiet("No list has been served lately. Those in this console do not count.");
  return {
    title: "Show a list",
    isDone: placements.data && lists > 0,
    state: shown(placements, state),
    how: [
      snippet("In a page that has the script", LISTING),
      snippet("From your server", curl("recommend", '{"user_id": "42", "k": 6}')),
    ],
  };
}

function modelStep() {
  const models = ask("models");
  const loaded = models.data && loadedModels(models.data);
  const isDone = loaded?.some(([, status]) => !status.is_starter);
  const isWatched = loaded?.some(([, status]) => status.training);
  const line = ([name, status]) =>
    h(
      "div",
      {},
      h(
        "p",
        {},
        h("strong", {}, name),
        status.is_starter
          ? " is the starter. It is not trained yet, and ranks items by live events and the catalogue."
          : " is a trained model.",
      ),
      trainingNote(status),
    );
  return {
    title: isWatched && !isDone ? "Wait for the first model" : "Train a model",
    isDone,
    state: shown(models, ({ is_complete }) => [
      loaded.map(line),
      !is_complete && h("p", { class: "unknown" }, `Its training: ${STORE_AWAY}`),
    ]),
    how: !isWatched && snippet("This serves, and trains by itself when there are enough events", "nownext up"),
  };
}

function snippet(label, text) {
  const note = typed(`copied:${label}`);
  // Only a page on HTTPS or localhost may write to the clipboard.
  async function copy({ target }) {
    getSelection().selectAllChildren(target.closest(".snippet").querySelector("pre"));
    try {
      await navigator.clipboard.writeText(text);
      note.set("Copied.");
    } catch {
      note.set("It is selected. Copy it with your keyboard.");
    }
  }
  return h(
    "div",
    { class: "snippet" },
    h(
      "p",
      { class: "row" },
      h("strong", {}, label),
      button("Copy", copy),
      h("span", { class: "quiet", role: "status" }, note.value),
    ),
    h("pre", {}, text),
  );
}
