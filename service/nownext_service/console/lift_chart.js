// One arm's lift and its interval, over time.

import { minuteOf, percent } from "./formats.js";
import { chartWidth } from "./parts.js";
import { h } from "./view.js";

const HEIGHT = 200,
  LEFT = 52,
  RIGHT = 8,
  TOP = 10,
  BOTTOM = 24;

export function liftChart(looks, arm) {
  const width = chartWidth();
  const points = looks
    .map((look) => ({ time: Date.parse(look.time), ...look.lifts[arm] }))
    .filter((point) => point.estimate != null && point.low != null);
  if (points.length < 2) return null;
  // The first intervals are so wide that they would flatten the rest.
  const last = points.at(-1),
    reach = 1.5 * Math.max((last.high ?? last.estimate) - last.low, 0.02);
  const low = Math.max(Math.min(last.estimate - reach, -reach / 5), -1),
    high = Math.max(last.estimate + reach, reach / 5);
  const x = (time) => LEFT + ((time - points[0].time) / (last.time - points[0].time || 1)) * (width - LEFT - RIGHT);
  const y = (lift) =>
    TOP + ((high - Math.min(Math.max(lift ?? high, low), high)) / (high - low)) * (HEIGHT - TOP - BOTTOM);
  const along = (key) => points.map((point) => `${x(point.time)},${y(point[key])}`);
  const step = [1, 2, 5, 10]
    .map((n) => n * 10 ** Math.floor(Math.log10((high - low) / 5)))
    .find((n) => (high - low) / n <= 5);
  const ticks = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) ticks.push(n * step);
  const date = (point, anchor) =>
    h("text", { x: x(point.time), y: HEIGHT - 4, "text-anchor": anchor }, minuteOf(point.time));
  return h(
    "svg",
    { height: HEIGHT, role: "img", "aria-label": `The lift of ${arm} over time` },
    ...ticks.flatMap((tick) => [
      h("line", { class: tick ? "grid" : "zero", x1: LEFT, x2: width - RIGHT, y1: y(tick), y2: y(tick) }),
      h("text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, percent(tick, 0)),
    ]),
    h("polygon", { class: "band", points: [...along("high"), ...along("low").reverse()].join(" ") }),
    h("polyline", { class: "trace", points: along("estimate").join(" ") }),
    date(points[0], "start"),
    date(last, "end"),
  );
}
