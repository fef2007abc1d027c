// The frame of every page: navigation, the key, the store's state, and unsaved edits.

import { ask, asking, forgetAnswers, needsKey } from "./answers.js";
import { changeNeedsKey, forgetKeyErrors } from "./changes.js";
import { typed, withDraftsElsewhere } from "./drafts.js";
import { experimentsPage } from "./experiments.js";
import { healthPage, serviceProblem } from "./health.js";
import { modelsPage } from "./models.js";
import { button, field, form, notice, shown } from "./parts.js";
import { adjust, linkTo, place } from "./place.js";
import { askPlacements, placementsPage } from "./placements.js";
import { playgroundPage } from "./playground.js";
import { rulesPage } from "./rules.js";
import { hasKey, useKey } from "./service.js";
import { setupPage } from "./setup.js";
import { h, mount, redraw } from "./view.js";

const PAGES = new Map([
  ["placements", ["Placements", placementsPage]],
  ["playground", ["Playground", playgroundPage]],
  ["rules", ["Rules", rulesPage]],
  ["experiment", ["Experiments", experimentsPage]],
  ["models", ["Models", modelsPage]],
  ["health", ["Health", healthPage]],
  ["setup", ["Set-up", setupPage]],
]);
let isKeyFormOpen = false;

function frame() {
  const { page } = place();
  const [content, elsewhere] = withDraftsElsewhere(PAGES.get(page)?.[1] ?? chooseFirstPage);
  const trouble = serviceProblem(ask("readyz"));
  const links = [...PAGES].map(([name, [label]]) =>
    h("a", { href: linkTo(name), "aria-current": name === page && "page" }, label),
  );
  return [
    h(
      "header",
      {},
      h("h1", {}, h("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 }), "nownext"),
      h("nav", {}, links, h("a", { href: "docs", target: "_blank" }, "API")),
      h(
        "span",
        { class: "row close" },
        button(hasKey() ? "Change key" : "Enter key", toggleKeyForm),
        hasKey() && button("Forget key", () => changeKey("")),
      ),
    ),
    h(
      "main",
      {},
      (isKeyFormOpen || needsKey() || changeNeedsKey()) && keyForm(),
      h("div", { id: "trouble", role: "status" }, trouble && notice(trouble)),
      h("div", { id: "unsaved" }, elsewhere.map(unsavedNote)),
      h("div", { key: page, id: `${page}-page` }, content),
    ),
  ];
}

// For an address that names no page. The choice goes into the URL, so the page does not change under its reader.
function chooseFirstPage() {
  const arrivals = ask("arrivals");
  const models = ask("models");
  const placements = askPlacements({ optional: true });
  if (arrivals.error?.isUnknown) adjust({ page: "health" });
  else if (arrivals.data?.has_events === false) adjust({ page: "setup" });
  else if (arrivals.data && placements.data?.placements.length) adjust({ page: "placements" });
  else if (arrivals.data && models.data && (placements.data || placements.error)) {
    adjust({ page: Object.values(models.data.models).every((model) => model.is_starter) ? "setup" : "playground" });
  }
  return shown({ error: arrivals.error });
}

const unsavedNote = (edited) =>
  h(
    "p",
    { class: "row" },
    h("span", { class: "unknown" }, "Unsaved:"),
    h("a", { href: edited.href }, edited.label),
    button("Discard", () => edited.discard()),
  );

function toggleKeyForm() {
  isKeyFormOpen = !isKeyFormOpen;
  redraw();
  queueMicrotask(() => document.querySelector("#key input")?.focus());
}

function keyForm() {
  const key = typed("key");
  return form(
    { id: "key", class: "card row" },
    () => changeKey(key.value),
    field("This needs a key", h("input", { type: "password", autocomplete: "off", required: true, ...key.input })),
    h("button", {}, "Use it"),
    h("span", { class: "quiet" }, "It is kept in this page's memory only. The admin key opens every page."),
  );
}

function changeKey(key) {
  useKey(key);
  isKeyFormOpen = false;
  typed("key").clear();
  forgetKeyErrors();
  forgetAnswers();
}

addEventListener("resize", redraw);
mount(document.getElementById("console"), () => asking(frame));
