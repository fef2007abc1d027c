import { onSubmit, showingErrors, useKey } from "./api.js";
import { byId } from "./dom.js";
import { showExperiment } from "./experiment.js";
import { showModels } from "./models.js";
import { showPlayground } from "./playground.js";

const PAGES = { playground: showPlayground, experiment: showExperiment, models: showModels };
const REFRESH_MS = 3000;
let timer;

async function show() {
  const asked = location.hash.slice(1).split("?")[0];
  const current = Object.hasOwn(PAGES, asked) ? asked : "playground";
  for (const name of Object.keys(PAGES)) {
    byId(`${name}-page`).hidden = name !== current;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  await showingErrors(PAGES[current]);
  clearTimeout(timer);
  if (current !== "playground" && byId("key-form").hidden && !document.hidden) timer = setTimeout(show, REFRESH_MS);
}

onSubmit("key-form", () => {
  useKey(byId("key").value);
  byId("key-form").reset();
  byId("key-form").hidden = true;
  show();
});
addEventListener("hashchange", show);
document.addEventListener("visibilitychange", show);
show();
