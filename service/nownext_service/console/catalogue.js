// Browsing the catalogue.

import { askSearch, attributesOf, blockedOrigins, itemLine } from "./items.js";
import { busy, button, field, quiet, shown, table } from "./parts.js";
import { adjust, go, place } from "./place.js";
import { h } from "./view.js";

const COLUMNS = [
  ["Item", "Its title, or else its id.", (item) => itemLine(item, item)],
  ["Id", "The item's id in events and requests.", (item) => item.item_id],
  ["Available", "An item that is not available is never listed.", (item) => (item.available ? "yes" : "no")],
  ["Categories and attributes", "What conditions can name.", (item) => attributesOf(item, 12)],
];

export function catalogue() {
  const { search = "", start } = place();
  const answer = askSearch(search, Math.max(parseInt(start) || 0, 0));
  const next = answer.data?.next;
  const pictureHint = (origin) =>
    quiet(
      `To show the pictures from ${origin}, start the server with `,
      h("code", {}, `--allow-images ${origin}`),
      ".",
    );
  return h(
    "section",
    { id: "catalogue", class: "card", "aria-busy": String(!answer.data && !answer.error) },
    h("h2", {}, "Catalogue"),
    h(
      "p",
      { class: "row" },
      field(
        "Search titles, categories and ids",
        h("input", {
          type: "search",
          maxlength: 200,
          value: search,
          oninput: ({ target }) => adjust({ search: target.value, start: null }),
        }),
      ),
      button("First items", () => go({ start: null }), { disabled: !start }),
      button("Next items", () => next && go({ start: next }), busy(!next)),
    ),
    shown(answer, ({ items }) =>
      items.length
        ? [table("Items", COLUMNS, items), blockedOrigins(items).slice(0, 3).map(pictureHint)]
        : quiet("No item matches."),
    ),
  );
}
