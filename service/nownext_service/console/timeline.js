// A user's events, with days across and the time of day down, so that habits show as rows.

import { svg } from "./dom.js";

export const MINUTE = 60_000;
export const DAY = 1440 * MINUTE;
const HEIGHT = 220, LEFT = 42, RIGHT = 12, TOP = 10, BOTTOM = 22;

export function drawTimeline(canvas, events, [firstDay, lastDay], at) {
  const width = canvas.clientWidth, days = lastDay - firstDay + 1;
  const x = (time) => LEFT + ((Math.floor(time / DAY) - firstDay + 0.5) / days) * (width - LEFT - RIGHT);
  const down = (share) => TOP + share * (HEIGHT - TOP - BOTTOM);
  const y = (time) => down((time % DAY) / DAY);
  const dates = width < 500 ? [0.12, 0.5, 0.88] : [0.05, 0.275, 0.5, 0.725, 0.95];
  canvas.setAttribute("height", HEIGHT);
  canvas.replaceChildren(
    ...[0, 6, 12, 18, 24].flatMap((hour) => [
      svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: down(hour / 24), y2: down(hour / 24) }),
      svg("text", { x: 0, y: down(hour / 24) + 4 }, `${String(hour).padStart(2, "0")}:00`),
    ]),
    ...dates.map((share) => {
      const time = (firstDay + Math.floor(share * days)) * DAY;
      return svg("text", { x: x(time), y: HEIGHT - 4, "text-anchor": "middle" }, new Date(time).toISOString().slice(0, 10));
    }),
    ...events.map(({ time, label }) =>
      svg("circle", { class: time > at ? "event unseen" : "event", cx: x(time), cy: y(time), r: 4 }, svg("title", {}, label)),
    ),
    svg("path", { class: "cursor", d: `M${LEFT} ${y(at)}H${width - RIGHT}M${x(at)} ${TOP}V${HEIGHT - BOTTOM}` }),
    svg("circle", { class: "cursor", cx: x(at), cy: y(at), r: 8 }),
  );
}

// The day and the minute under the pointer. The sliders that take them keep them in range.
export function pointedAt(canvas, event, [firstDay, lastDay]) {
  const box = canvas.getBoundingClientRect();
  const across = (event.clientX - box.left - LEFT) / (box.width - LEFT - RIGHT);
  const down = (event.clientY - box.top - TOP) / (HEIGHT - TOP - BOTTOM);
  return [Math.floor(firstDay + across * (lastDay - firstDay + 1)), Math.round(down * 1440)];
}
