// The events that have arrived, and why some were not stored.

import { ago, count, counted, dayOf } from "./formats.js";
import { facts, quiet } from "./parts.js";
import { h } from "./view.js";

const CAUSES = {
  in_future: "The timestamp is in the future. Check the sender's clock and time zone.",
  too_old: "The user's history is full, and the event is older than all of it.",
  erased: "The user was erased after the event's time.",
};

export function arrivalsReport({ since, accepted, duplicates, rejected, newest, types, problems }) {
  if (!(accepted || duplicates || problems.length)) return quiet(`No event has been sent since ${dayOf(since)}.`);
  const byType = Object.entries(types).map(([name, number]) => `${name} ${count(number)}`);
  const line = ({ code, detail, is_whole_call, count: number, newest: last }) =>
    h(
      "li",
      {},
      h(
        "span",
        { class: "bad" },
        is_whole_call ? `${counted(number, "call")} refused` : `${counted(number, "event")} rejected`,
      ),
      `: ${detail ?? CAUSES[code] ?? code}`,
      h("span", { class: "quiet" }, ` The last was ${ago(last)}.`),
    );
  return h(
    "div",
    {},
    facts([
      [
        `Stored since ${dayOf(since)}`,
        count(accepted),
        newest && `The last came ${ago(newest)}. By type: ${byType.join(", ")}.`,
      ],
      ["Duplicates", count(duplicates), "Sent twice, and stored once. They do no harm."],
      ["Rejected", count(rejected), "Not stored. The other events of their calls were."],
    ]),
    h("ul", { class: "problems" }, problems.map(line)),
  );
}
