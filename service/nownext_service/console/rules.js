// Editing scenarios with a live preview, and browsing the catalogue.

import { ask } from "./answers.js";
import { draft } from "./drafts.js";
import { askList, attributesOf, list } from "./items.js";
import { loadedModels } from "./models.js";
import { button, card, field, form, NAME_PATTERN, quiet, select, shown, table } from "./parts.js";
import { adjust, go, link, place } from "./place.js";
import { asForm, asScenario, jsonObject, scenarioFields } from "./scenario_form.js";
import { call } from "./service.js";
import { userForm } from "./users.js";
import { h } from "./view.js";

const pathOf = (name) => `scenarios/${encodeURIComponent(name)}`;

export function rulesPage() {
  const stored = ask("scenarios"),
    name = place().scenario ?? "",
    scenarios = new Map(Object.entries(stored.data?.scenarios ?? {}));
  const edited = draft(`scenario:${name}`, asForm(name, scenarios.get(name) ?? {}));
  const links = [...scenarios.keys(), ""].map((one) =>
    h(
      "a",
      { class: "tag", href: link({ ...place(), scenario: one }), "aria-current": one === name && "true" },
      one || "+ New scenario",
    ),
  );
  const preview = askPreview(edited.value);
  return [
    shown(stored, () => h("p", {}, "Scenarios: ", links)),
    // Edits stay on show while the service is away.
    h(
      "div",
      { class: "columns even" },
      Boolean(stored.data || edited.edited) && [editor(name, edited, preview.error), previewCard(preview)],
    ),
    catalogue(),
  ];
}

function editor(name, edited, error) {
  const attributes = ask("attributes").data?.attributes.map((attribute) => attribute.name) ?? [];

  async function send(value, base) {
    const scenario = asScenario(value),
      now = new Map(Object.entries((await call("GET", "scenarios")).scenarios)).get(value.name);
    const isAsExpected = name ? JSON.stringify(asForm(name, now ?? {})) === JSON.stringify(base) : !now;
    if (
      !isAsExpected &&
      !confirm(`The scenario ${value.name} ${name ? "was changed elsewhere" : "exists"}. Replace it?`)
    ) {
      throw new Error(name ? "It was changed elsewhere. Discard your changes to see that." : "Choose another name.");
    }
    const saved = asForm(value.name, await call("PUT", pathOf(value.name), scenario, { admin: true }));
    if (!name && edited.edited === value) {
      draft(`scenario:${value.name}`, saved).isSaved = true;
      edited.discard();
      go({ scenario: value.name });
    }
    return saved;
  }

  const remove = () =>
    confirm(`Delete the scenario ${name}? Requests that name it will fail.`) &&
    edited.save(
      async () => (
        await call("DELETE", pathOf(name), undefined, { admin: true }), edited.discard(), go({ scenario: null })
      ),
    );
  return form(
    { class: "card", key: name },
    () => edited.save(send),
    h("h2", {}, name || "New scenario"),
    !name &&
      field(
        "Name",
        h("input", {
          required: true,
          pattern: NAME_PATTERN,
          title: "Letters, digits, dots, dashes and underscores",
          ...edited.bind("name"),
        }),
      ),
    scenarioFields(edited, attributes, error ?? edited.error),
    h(
      "p",
      { class: "row" },
      h("button", {}, "Save scenario"),
      Boolean(name) && button("Delete", remove),
      edited.discardButton(),
      edited.status({}, name ? "Saved." : ""),
    ),
  );
}

// Without a user, it is the list for a new visitor.
function askPreview(value) {
  const { user, model, params = "" } = place(),
    models = ask("models"),
    loaded = models.data ? loadedModels(models.data) : [];
  const [name, status] = loaded.find(([one]) => one === model) ?? loaded[0] ?? [];
  if (!name) return { error: models.error };
  try {
    const scenario = asScenario(value),
      who = user ? { user_id: user } : { history: [] };
    return askList(
      { ...scenario, params: { ...scenario.params, ...jsonObject(params, "Parameters") }, ...who, model: name },
      status.loaded.version,
    );
  } catch (error) {
    return { error };
  }
}

function previewCard(preview) {
  const { data } = ask("models"),
    names = data ? loadedModels(data).map(([name]) => name) : [];
  const isInFilter = preview.error?.field?.endsWith("filter");
  return card(
    "Preview",
    userForm(),
    h(
      "p",
      { class: "row" },
      field(
        "Model",
        select(
          {
            value: names.includes(place().model) ? place().model : (names[0] ?? ""),
            onchange: ({ target }) => adjust({ model: target.value }),
          },
          names,
        ),
      ),
      field(
        "Parameters",
        h("input", {
          placeholder: '{"shop": "north"}',
          value: place().params ?? "",
          oninput: ({ target }) => adjust({ params: target.value }),
        }),
      ),
    ),
    quiet(place().user ? "With your changes, whether or not they are saved." : "For a visitor with no history."),
    h("div", { id: "preview" }, isInFilter ? quiet("A filter has a mistake.") : list(preview)),
  );
}

function catalogue() {
  const { search = "", start } = place(),
    answer = ask("items/search", { body: { text: search, start: Math.max(parseInt(start) || 0, 0) }, every: () => 60 });
  const columns = [
    ["Title", "The title that replies carry.", (item) => item.title ?? "–"],
    ["Id", "The item's id in events and requests.", (item) => item.item_id],
    ["Available", "An item that is not available is never listed.", (item) => (item.available ? "yes" : "no")],
    ["Categories and attributes", "What filters and boosts can name.", (item) => attributesOf(item)],
  ];
  return h(
    "section",
    { id: "catalogue", class: "card" },
    h("h2", {}, "Catalogue"),
    h(
      "p",
      {},
      field(
        "Search titles and ids",
        h("input", {
          type: "search",
          maxlength: 200,
          value: search,
          oninput: ({ target }) => adjust({ search: target.value, start: null }),
        }),
      ),
    ),
    shown(answer, ({ items }) => (items.length ? table("Items", columns, items) : quiet("No item matches."))),
    h(
      "p",
      { class: "row" },
      button("First items", () => go({ start: null }), { disabled: !start }),
      button("Next items", () => answer.data && go({ start: answer.data.next }), {
        disabled: answer.data?.next === null,
      }),
    ),
  );
}
