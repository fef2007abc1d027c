// A figure by day, up to today, with a line for each series. Days without data are gaps.

import { dayOf } from "./formats.js";
import { quiet } from "./parts.js";
import { h } from "./view.js";
import { DAY } from "./zones.js";

const HEIGHT = 150;
const TOP = 8;
const BOTTOM = 22;
const COLOURS = 8;
const DASHES = 3;

const seriesClass = (number) => `series-${number % COLOURS} dash-${Math.floor(number / COLOURS)}`;

// The colours and dashes tell this many series apart.
const drawn = (series) => [...series].slice(0, COLOURS * DASHES);

export const legend = (series) =>
  h(
    "div",
    { class: "legend" },
    drawn(series).map(([name], number) =>
      h(
        "span",
        { class: seriesClass(number) },
        h("svg", { width: 24, height: 8 }, h("line", { class: "trace", x1: 0, x2: 24, y1: 4, y2: 4 })),
        name,
      ),
    ),
    series.size > drawn(series).length && quiet(`${series.size - drawn(series).length} more are not drawn.`),
  );

function roundedUp(value) {
  if (!(value > 0)) return 0;
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((factor) => factor * power >= value * (1 - 1e-9));
}

// `series` maps a name to rows that have `day` and the `figure`, oldest first. The axis begins at the day `since`.
export function dayChart(label, series, figure, format, since) {
  const lines = drawn(series).map(([name, rows]) => [name, rows.filter((row) => row[figure] != null)]);
  const rows = lines.flatMap(([, own]) => own);
  const days = rows.map((row) => Date.parse(row.day));
  const last = Math.max(Math.floor(Date.now() / DAY) * DAY, ...days);
  const first = Math.min(since ? Date.parse(since) : last - 6 * DAY, last - DAY, ...days);
  const values = rows.map((row) => row[figure]);
  const bottom = -roundedUp(-Math.min(...values));
  const top = roundedUp(Math.max(...values)) || (bottom ? 0 : 1);
  const x = (time) => `${(100 * (time - first)) / (last - first)}%`;
  const y = (value) => TOP + ((top - value) / (top - bottom)) * (HEIGHT - TOP - BOTTOM);
  const line = ([name, own], number) =>
    h(
      "g",
      { class: seriesClass(number) },
      own.map((row, place) => {
        const time = Date.parse(row.day);
        const before = own[place - 1];
        const point = { cx: x(time), cy: y(row[figure]) };
        return [
          Date.parse(before?.day) === time - DAY &&
            h("line", { class: "trace", x1: x(time - DAY), y1: y(before[figure]), x2: point.cx, y2: point.cy }),
          h(
            "circle",
            { class: "point", r: 3, ...point },
            h("title", {}, `${name}, ${dayOf(time)}: ${format(row[figure])}`),
          ),
        ];
      }),
    );
  const tick = (value) => [
    h("line", { class: "grid", x1: 0, x2: "100%", y1: y(value), y2: y(value) }),
    h("text", { x: -8, y: y(value) + 4, "text-anchor": "end" }, format(value).replace(/\.0+(?=%?$)/, "")),
  ];
  return h(
    "figure",
    { class: "days" },
    h("figcaption", {}, label),
    h(
      "svg",
      { height: HEIGHT, role: "img", "aria-label": label },
      [...new Set([bottom || 0, bottom ? 0 : top / 2, top])].map(tick),
      h("text", { x: 0, y: HEIGHT - 4 }, dayOf(first)),
      h("text", { x: "100%", y: HEIGHT - 4, "text-anchor": "end" }, dayOf(last)),
      lines.map(line),
    ),
  );
}
