// What is being edited. A draft stands in for the stored value from its first edit until it is saved or discarded.
// It outlasts a move to another page, and a reload.

import { change, renameChange } from "./changes.js";
import { busy, button } from "./parts.js";
import { link, place } from "./place.js";
import { h, redraw } from "./view.js";

const STORAGE = `nownext drafts 1 ${location.pathname}`;
const drafts = new Map();
const texts = new Map();
let onShow = new Set();

const inOrder = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

export const isSame = (one, other) => JSON.stringify(one, inOrder) === JSON.stringify(other, inOrder);

class Draft {
  edited;
  base; // The tag of the stored value that the edits began from.
  isUnsaved = false;
  #savedTag;

  constructor(name) {
    this.name = name;
    this.change = change(name);
  }

  get value() {
    return this.edited ?? this.stored.value;
  }

  get isInConflict() {
    return this.isUnsaved && this.stored.tag !== undefined && this.stored.tag !== this.base && !this.change.isSending;
  }

  follow(label, stored, meaning) {
    Object.assign(this, { label, stored });
    if (this.change.isSending || stored.tag === undefined) return;
    if (this.edited) {
      this.isUnsaved = !(stored.tag && this.#meansTheStored(meaning));
      if (!this.isUnsaved) this.base = stored.tag;
    }
    if (this.change.state === "done" && stored.tag !== this.#savedTag) this.change.forget();
  }

  #meansTheStored(meaning) {
    try {
      return isSame(meaning(this.edited), meaning(this.stored.value));
    } catch {
      return false;
    }
  }

  edit(apply) {
    if (!this.edited) Object.assign(this, { base: this.stored.tag, href: link(place()) });
    this.edited = structuredClone(this.value);
    apply(this.edited);
    this.isUnsaved = true;
    this.change.forget();
    redraw();
  }

  // The attributes of an input for one of its fields. `holder` finds the object that has the field.
  bind(name, holder = (value) => value) {
    return {
      value: holder(this.value)[name],
      oninput: ({ target }) => this.edit((edited) => (holder(edited)[name] = target.value)),
    };
  }

  discard() {
    this.edited = undefined;
    this.isUnsaved = false;
    this.change.forget();
    redraw();
  }

  // `prepare` makes a write of the value. Edits that are made meanwhile stay, and then start from what was saved.
  save(prepare) {
    return this.change.send(async () => {
      const sent = this.edited;
      if (!sent) return undefined;
      const write = { tag: this.base, done: "Saved.", ...(await prepare(sent)) };
      const after = (tag) => {
        this.base = this.#savedTag = tag;
        if (this.edited === sent) this.discard();
        write.after?.(tag);
      };
      return { ...write, after };
    });
  }

  // For something new, once it is stored under its own name.
  rename(name, href) {
    renameChange(this.name, name);
    drafts.delete(this.name);
    drafts.set(name, Object.assign(this, { name, href }));
  }

  // The row that ends a form. `theirs` describes the stored value, for when someone else has changed it.
  footer({ submit, verb = "saved", inWords, theirs, isReady = true }, ...more) {
    onShow.add(this);
    const { state } = this.change;
    const isGone = this.stored.tag === null;
    const replace = ({ target }) => {
      this.base = this.stored.tag;
      target.form.requestSubmit();
    };
    return h(
      "div",
      { class: "footer" },
      this.isInConflict &&
        h(
          "div",
          { class: "notice", role: "alert" },
          h(
            "p",
            {},
            `It was ${isGone ? "deleted" : "changed"} elsewhere after you began. Your changes are still here, and are not saved.`,
          ),
          !isGone && theirs?.(),
          button(isGone ? "Create it again" : "Replace it with mine", replace),
        ),
      h(
        "p",
        { class: "row" },
        h("button", { disabled: !(this.isUnsaved && isReady), ...busy(this.change.isSending) }, submit),
        Boolean(this.edited) && button("Discard changes", () => this.discard()),
        more,
        this.isUnsaved && (!state || state === "done")
          ? h("span", { role: "status", class: "status quiet" }, "Unsaved")
          : this.change.status(verb, inWords),
      ),
    );
  }
}

// `stored` is {value, tag}. The tag is null if nothing is stored, and undefined while that is unknown or has no meaning.
// `meaning` gives what a value would store, so that an edit which changes nothing is not called unsaved.
export function draft(name, label, stored, meaning = (value) => value) {
  if (!drafts.has(name)) drafts.set(name, new Draft(name));
  drafts.get(name).follow(label, stored, meaning);
  return drafts.get(name);
}

const unsaved = () => [...drafts.values()].filter((one) => one.isUnsaved);

// Describes a page, and returns it with the unsaved drafts whose forms are not on it.
export function withDraftsElsewhere(describe) {
  onShow = new Set();
  return [describe(), unsaved().filter((one) => !onShow.has(one))];
}

// A text that is typed to choose something, and that is no loss.
export function typed(name, initial = "") {
  const set = (text) => {
    texts.set(name, text);
    redraw();
  };
  const value = texts.get(name) ?? initial;
  return { value, set, clear: () => set(undefined), input: { value, oninput: ({ target }) => set(target.value) } };
}

// A browser that blocks storage still asks before the page is left.
function withStorage(use) {
  try {
    use(sessionStorage);
  } catch {}
}

withStorage((storage) => {
  for (const kept of JSON.parse(storage.getItem(STORAGE)) ?? [])
    drafts.set(kept.name, Object.assign(new Draft(kept.name), kept));
});
addEventListener("pagehide", () => {
  const kept = unsaved().map(({ name, label, href, edited, base }) => ({
    name,
    label,
    href,
    edited,
    base,
    isUnsaved: true,
  }));
  withStorage((storage) => storage.setItem(STORAGE, JSON.stringify(kept)));
});
addEventListener("beforeunload", (event) => {
  if (unsaved().length) event.preventDefault();
});
