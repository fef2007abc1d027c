// A share by day, with a line for each series.

import { chartWidth } from "./parts.js";
import { h } from "./view.js";
import { DAY } from "./zones.js";

const HEIGHT = 170,
  LEFT = 48,
  RIGHT = 36,
  TOP = 10,
  BOTTOM = 24,
  COLOURS = 6;

// `series` maps a name to rows that have `day` and the `figure`.
export function dayChart(label, series, figure) {
  const rows = [...series.values()].flat(),
    days = rows.map((row) => Date.parse(row.day)),
    width = chartWidth();
  const last = Math.max(...days),
    first = Math.min(...days, last - 6 * DAY);
  const top = [0.02, 0.05, 0.1, 0.2, 0.5, 1].find((limit) => rows.every((row) => (row[figure] ?? 0) <= limit));
  const x = (time) => LEFT + ((time - first) / (last - first)) * (width - LEFT - RIGHT);
  const y = (share) => TOP + (1 - share / top) * (HEIGHT - TOP - BOTTOM);
  const line = ([name, own], number) => {
    const points = own.filter((row) => row[figure] != null).map((row) => [x(Date.parse(row.day)), y(row[figure]), row]);
    return h(
      "g",
      { class: `series-${number % COLOURS}` },
      h("polyline", { class: "trace", points: points.map(([across, down]) => `${across},${down}`).join(" ") }),
      points.map(([cx, cy, row]) =>
        h(
          "circle",
          { class: "point", cx, cy, r: 3.5 },
          h("title", {}, `${name}, ${row.day}: ${(100 * row[figure]).toFixed(1)}%`),
        ),
      ),
    );
  };
  return h(
    "figure",
    {},
    h(
      "figcaption",
      {},
      label,
      " ",
      [...series.keys()].map((name, number) => h("span", { class: `legend series-${number % COLOURS}` }, name)),
    ),
    h(
      "svg",
      { height: HEIGHT, role: "img", "aria-label": label },
      [0, top / 2, top].map((tick) => [
        h("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
        h("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, `${+(100 * tick).toFixed(1)}%`),
      ]),
      [first, last].map((time) =>
        h("text", { x: x(time), y: HEIGHT - 4, "text-anchor": "middle" }, new Date(time).toISOString().slice(0, 10)),
      ),
      [...series].map(line),
    ),
  );
}
