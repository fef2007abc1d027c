// Every write goes through here. It ends as done or refused. If no sure reply comes, it is unknown until a read tells.

import { refresh } from "./answers.js";
import { call } from "./service.js";
import { h, redraw } from "./view.js";

const LOOK_PAUSE_MS = 2000;
const changes = new Map();

// A write has a `method`, a `path`, a `body`, and the `tag` of the state that it changes. So sending it twice is safe.
// `question` is asked first. `look` reads the service, and returns {tag} if that has what the write asks for.
// `after` gets that tag once the write is done, and `done` is what the page then says.
class Change {
  state; // "sending", "done", "refused" or "unknown"
  error;
  #write;

  // A second write is not taken meanwhile, so its buttons should look `busy`.
  get isSending() {
    return this.state === "sending";
  }

  // `prepare` returns the write, or nothing. It throws if the write cannot be right.
  async send(prepare) {
    if (this.isSending) return;
    let unsettled = this.state === "unknown" && this.#write;
    this.#set("sending");
    if (unsettled && (await this.#finishIfFound(unsettled))) unsettled = false;
    let write;
    try {
      write = await prepare();
    } catch (error) {
      return unsettled ? this.#watch(unsettled, error) : this.#set("refused", error);
    }
    if (!write || (write.question && !confirm(write.question))) {
      return unsettled ? this.#watch(unsettled) : this.#set(this.state === "done" ? "done" : undefined);
    }
    this.#set("sending");
    try {
      const { tag } = await call(write.method, write.path, { body: write.body, tag: write.tag, admin: true });
      await this.#finish(write, tag);
    } catch (error) {
      if (error.isUnknown) return this.#watch(write, error);
      if (error.isStale && (await this.#finishIfFound(write))) return;
      if (unsettled && !error.isStale) return this.#watch(unsettled, error);
      await refresh();
      this.#set("refused", error);
    }
  }

  #set(state, error) {
    Object.assign(this, { state, error });
    redraw();
  }

  async #finish(write, tag) {
    this.#set("sending");
    await refresh();
    this.#write = write;
    write.after?.(tag);
    this.#set("done");
  }

  async #finishIfFound(write) {
    const found = await write.look().catch(() => false);
    if (found) await this.#finish(write, found.tag);
    return Boolean(found);
  }

  // A write that is not there yet may still be on its way, so this never ends in "refused".
  async #watch(write, cause) {
    const own = { ...write };
    const isCurrent = () => this.#write === own && this.state === "unknown";
    this.#write = own;
    this.#set("unknown", cause);
    while (isCurrent()) {
      try {
        const found = await write.look();
        if (isCurrent())
          found ? await this.#finish(write, found.tag) : this.#set("unknown", cause?.isUnknown ? undefined : cause);
      } catch (error) {
        if (isCurrent()) this.#set("unknown", error);
      }
      await new Promise((resolve) => setTimeout(resolve, LOOK_PAUSE_MS));
    }
  }

  // Forget how the last write ended, because it no longer says anything about what is on the page.
  forget() {
    if (this.state === "done" || this.state === "refused") this.#set(undefined);
  }

  // `verb` is as in "Not saved". `inWords` makes a refusal's sentence.
  status(verb = "done", inWords = (error) => error.message) {
    const isOvertaken = this.error?.isStale && this.error.code !== "already_exists";
    const cause = this.error && (isOvertaken ? "It was changed elsewhere first. Look again." : inWords(this.error));
    const [tone, text] = {
      sending: ["quiet", "Sending…"],
      done: ["better", this.#write?.done],
      refused: ["bad", `Not ${verb}. ${cause}`],
      unknown: [
        "unknown",
        `It is not known whether this was ${verb}. ${cause ?? "So far, the service does not show it."} It is safe to try again.`,
      ],
    }[this.state] ?? ["quiet", ""];
    return h("span", { role: "status", class: `status ${tone}` }, text);
  }
}

export function change(name) {
  if (!changes.has(name)) changes.set(name, new Change());
  return changes.get(name);
}

export function renameChange(name, newName) {
  changes.set(newName, change(name));
  changes.delete(name);
}

export const changeNeedsKey = () => [...changes.values()].some((one) => one.error?.needsKey);

export function forgetKeyErrors() {
  for (const one of changes.values()) if (one.error?.needsKey) one.forget();
}
