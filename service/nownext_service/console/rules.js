// Editing scenarios, beside a live preview.

import { ask } from "./answers.js";
import { catalogue } from "./catalogue.js";
import { change } from "./changes.js";
import { draft, isSame } from "./drafts.js";
import { NAME, busy, button, card, field, form, notice, quiet, shown, tag } from "./parts.js";
import { go, link, place } from "./place.js";
import { preview } from "./preview.js";
import { asForm, asScenario, inLabels, requireWhole, scenarioFields } from "./scenario_form.js";
import { call, pathTo } from "./service.js";
import { h } from "./view.js";

const isAbsent = (error) => error?.code === "unknown_scenario";

export function rulesPage() {
  const name = place().scenario ?? "";
  const stored = name ? ask(pathTo("scenarios", name)) : { data: {}, tag: null };
  const current = { value: asForm(name, stored.data ?? {}), tag: isAbsent(stored.error) ? null : stored.tag };
  const edited = draft(`scenario:${name}`, name ? `the scenario ${name}` : "a new scenario", current, asScenario);
  const links = ({ scenarios }) =>
    [...Object.keys(scenarios), ""].map((one) =>
      tag(link({ ...place(), scenario: one }), one === name, one || "+ New scenario"),
    );
  const deletion = change(`delete scenario:${name}`);
  if (stored.data && deletion.state === "done") deletion.forget();

  // Edits stay on show while the service is away, and after someone has deleted the scenario.
  function body() {
    if (!stored.data && !edited.edited)
      return card(
        name,
        isAbsent(stored.error) ? quiet("There is no scenario of this name. It may have been deleted.") : shown(stored),
        deletion.status("deleted"),
      );
    const { card: previewCard, error } = preview(name, edited.value);
    return h("div", { class: "columns even" }, editor(name, edited, stored, deletion, error), previewCard);
  }

  return [shown(ask("scenarios"), (data) => h("p", {}, "Scenarios: ", links(data))), body(), catalogue()];
}

function editor(name, edited, stored, deletion, error) {
  const plan = ask("experiment").data;
  const arms = Object.entries(plan?.arms ?? {}).filter(([, arm]) => arm.weight);
  const isCompared = name && arms.length > 1 && arms.some(([, arm]) => arm.scenario === name);
  const inWords = (refusal) =>
    refusal.code === "already_exists" ? "A scenario has that name already." : inLabels(refusal);
  const theirs = () =>
    h("details", {}, h("summary", {}, "What is stored now"), h("pre", {}, JSON.stringify(stored.data, null, 1)));
  const remove = () => deletion.send(() => deleting(name, edited, stored.tag));
  return form(
    { class: "card", id: "editor", key: edited }, // Not the name, which a new scenario gets while someone types.
    () => edited.save((value) => saving(name, edited, value)),
    h("h2", {}, name || "New scenario"),
    quiet(
      name
        ? ["It applies to requests with ", h("code", {}, `"scenario": "${name}"`), "."]
        : "A scenario holds the rules of one place in your shop, such as the home page or the cart.",
    ),
    Boolean(isCompared) &&
      notice(`The experiment ${plan.name} is testing this scenario. After a change, its results start again.`),
    !name && field("Name", h("input", { ...NAME, placeholder: "home-page", ...edited.bind("name") })),
    scenarioFields(edited, error ?? edited.change.error),
    edited.footer(
      { submit: "Save scenario", inWords, theirs },
      Boolean(name && stored.data) && button("Delete", remove, busy(deletion.isSending)),
      deletion.status("deleted"),
    ),
  );
}

// Returns the stored scenario and its tag, or null if there is none.
const read = (name) =>
  call("GET", pathTo("scenarios", name)).catch((error) => (isAbsent(error) ? null : Promise.reject(error)));

function saving(name, edited, value) {
  requireWhole(value);
  const body = asScenario(value);
  const target = name || value.name;
  const look = async () => {
    const found = await read(target);
    return found && isSame(asScenario(asForm(target, found.data)), body) && found;
  };
  const moveToItsName = () => {
    edited.rename(`scenario:${target}`, link({ page: "rules", scenario: target }));
    if (place().page === "rules" && !place().scenario) go({ scenario: target });
  };
  return { method: "PUT", path: pathTo("scenarios", target), body, look, after: name ? undefined : moveToItsName };
}

const deleting = (name, edited, tag) => ({
  question: `Delete the scenario ${name}? Requests that name it will fail.`,
  method: "DELETE",
  path: pathTo("scenarios", name),
  tag,
  look: async () => !(await read(name)) && {},
  after: () => edited.discard(),
  done: "Deleted.",
});
