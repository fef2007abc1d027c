// A user's events, with days across and the time of day down, so that habits show as rows.

import { chartWidth, minuteOf } from "./parts.js";
import { h } from "./view.js";
import { DAY, MINUTE } from "./zones.js";

const HEIGHT = 180,
  LEFT = 42,
  RIGHT = 12,
  TOP = 10,
  BOTTOM = 22,
  STEP = 15 * MINUTE;
const within = (value, low, high) => Math.min(Math.max(value, low), high);

// All times are on the wall clock. `choose` gets the one that is dragged to.
export function timeline(events, at, choose) {
  const [firstDay, newest] = [events[0], events.at(-1)].map((event) => Math.floor((event?.time ?? at) / DAY));
  const width = chartWidth(),
    days = newest - firstDay + 1 + Math.max(7, Math.round((newest - firstDay) / 6));
  const x = (time) =>
    LEFT + ((within(Math.floor(time / DAY) - firstDay, 0, days - 1) + 0.5) / days) * (width - LEFT - RIGHT);
  const down = (share) => TOP + share * (HEIGHT - TOP - BOTTOM);
  const y = (time) => down((time % DAY) / DAY);
  const dates = width < 500 ? [0.12, 0.5, 0.88] : [0.05, 0.275, 0.5, 0.725, 0.95];

  function drag(event) {
    if (!event.buttons) return;
    event.currentTarget.setPointerCapture(event.pointerId);
    const box = event.currentTarget.getBoundingClientRect();
    const day = Math.floor(((event.clientX - box.left - LEFT) / (width - LEFT - RIGHT)) * days);
    const clock = Math.round((((event.clientY - box.top - TOP) / (HEIGHT - TOP - BOTTOM)) * DAY) / STEP) * STEP;
    choose((firstDay + within(day, 0, days - 1)) * DAY + within(clock, 0, DAY - STEP));
  }

  return h(
    "svg",
    {
      id: "timeline",
      height: HEIGHT,
      role: "img",
      "aria-label": "The user's events, by day and hour",
      onpointerdown: drag,
      onpointermove: drag,
    },
    [0, 6, 12, 18, 24].map((hour) => [
      h("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: down(hour / 24), y2: down(hour / 24) }),
      h("text", { x: 0, y: down(hour / 24) + 4 }, `${String(hour).padStart(2, "0")}:00`),
    ]),
    dates.map((share) => {
      const time = (firstDay + Math.floor(share * days)) * DAY;
      return h("text", { x: x(time), y: HEIGHT - 4, "text-anchor": "middle" }, minuteOf(time).slice(0, 10));
    }),
    h("path", { class: "cursor", d: `M${LEFT} ${y(at)}H${width - RIGHT}M${x(at)} ${TOP}V${HEIGHT - BOTTOM}` }),
    h("circle", { class: "cursor", cx: x(at), cy: y(at), r: 8 }),
    events.map(({ time, label }) =>
      h(
        "circle",
        { class: time > at ? "event unseen" : "event", cx: x(time), cy: y(time), r: 4 },
        h("title", {}, label),
      ),
    ),
  );
}
