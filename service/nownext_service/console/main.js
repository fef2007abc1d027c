// The frame of every page: navigation, the key, and the store's state.

import { ask, asking, forgetAnswers, needsKey } from "./answers.js";
import { draft, forgetKeyErrors, saveNeedsKey } from "./drafts.js";
import { experimentsPage } from "./experiments.js";
import { healthPage, storeProblem } from "./health.js";
import { modelsPage } from "./models.js";
import { button, field, form } from "./parts.js";
import { link, place } from "./place.js";
import { playgroundPage } from "./playground.js";
import { rulesPage } from "./rules.js";
import { hasKey, useKey } from "./service.js";
import { h, mount, redraw } from "./view.js";

const PAGES = new Map([
  ["playground", ["Playground", playgroundPage]],
  ["rules", ["Rules", rulesPage]],
  ["health", ["Health", healthPage]],
  ["models", ["Models", modelsPage]],
  ["experiment", ["Experiments", experimentsPage]],
]);
let isKeyFormOpen = false;

function frame() {
  const page = PAGES.has(place().page) ? place().page : "playground",
    { user } = place();
  const content = h("div", { key: page, id: `${page}-page` }, PAGES.get(page)[1]());
  const problem = storeProblem(ask("readyz").data);
  const links = [...PAGES].map(([name, [label]]) =>
    h("a", { href: link({ page: name, user }), "aria-current": name === page && "page" }, label),
  );
  return [
    h(
      "header",
      {},
      h("h1", {}, h("img", { src: "static/icon.svg", alt: "", width: 22, height: 22 }), "nownext"),
      h("nav", {}, links, h("a", { href: "docs" }, "API")),
      h(
        "span",
        { class: "row" },
        button(hasKey() ? "Change key" : "Enter key", toggleKeyForm),
        hasKey() && button("Forget key", () => changeKey("")),
      ),
    ),
    h(
      "main",
      {},
      (isKeyFormOpen || needsKey() || saveNeedsKey()) && keyForm(),
      h("div", { role: "status" }, problem && h("p", { class: "notice" }, problem)),
      content,
    ),
  ];
}

function toggleKeyForm() {
  isKeyFormOpen = !isKeyFormOpen;
  redraw();
}

function keyForm() {
  const typed = draft("key", { key: "" });
  return form(
    { class: "card row" },
    () => changeKey(typed.value.key),
    field(
      "This needs a key",
      h("input", { type: "password", autocomplete: "off", required: true, ...typed.bind("key") }),
    ),
    h("button", {}, "Use it"),
    h("span", { class: "quiet" }, "It is kept in this page's memory only. The admin key opens every page."),
  );
}

function changeKey(key) {
  useKey(key);
  isKeyFormOpen = false;
  draft("key").discard();
  forgetKeyErrors();
  forgetAnswers();
}

addEventListener("resize", redraw);
mount(document.getElementById("console"), () => asking(frame));
