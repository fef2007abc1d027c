// What is being edited. A draft stands in for the stored value from its first edit until it is saved or discarded.

import { refresh } from "./answers.js";
import { h, redraw } from "./view.js";

const drafts = new Map();

class Draft {
  edited;
  base; // The stored value that the edits began from.
  error;
  isSaving = false;
  isSaved = false;

  get value() {
    return this.edited ?? this.stored;
  }

  edit(change) {
    this.base = this.edited ? this.base : this.stored;
    this.edited = structuredClone(this.value);
    change(this.edited);
    this.isSaved = false;
    redraw();
  }

  // The attributes of an input for one of its fields. `holder` finds the object that has the field.
  bind(name, holder = (value) => value) {
    const value = holder(this.value)[name],
      property = typeof value === "boolean" ? "checked" : "value";
    return {
      [property]: value,
      oninput: ({ target }) => this.edit((edited) => (holder(edited)[name] = target[property])),
    };
  }

  discard() {
    this.edited = this.error = undefined;
    redraw();
  }

  // `send` gets the value and its base, and may return the base for edits that are made meanwhile.
  async save(send) {
    if (this.isSaving) return;
    const sent = this.edited;
    [this.isSaving, this.error] = [true, undefined];
    redraw();
    try {
      this.base = (await send(this.value, sent ? this.base : this.stored)) ?? this.base;
      await refresh();
      if (this.edited === sent) [this.edited, this.isSaved] = [undefined, true];
    } catch (error) {
      this.error = error;
      refresh();
    }
    this.isSaving = false;
    redraw();
  }

  status(attributes = {}, done = "Saved.") {
    const state = this.isSaving ? "Saving…" : this.edited ? "Unsaved" : this.isSaved ? done : "";
    return h(
      "span",
      { role: "status", class: this.error ? "bad" : "quiet", ...attributes },
      this.error ? `Not saved. ${this.error.message}` : state,
    );
  }

  discardButton() {
    return (
      Boolean(this.edited) &&
      h("button", { type: "button", class: "plain", onclick: () => this.discard() }, "Discard changes")
    );
  }
}

export function draft(name, stored = {}) {
  if (!drafts.has(name)) drafts.set(name, new Draft());
  return Object.assign(drafts.get(name), { stored });
}

export const saveNeedsKey = () => [...drafts.values()].some((one) => one.error?.needsKey);

export function forgetKeyErrors() {
  for (const one of drafts.values()) if (one.error?.needsKey) one.error = undefined;
}
