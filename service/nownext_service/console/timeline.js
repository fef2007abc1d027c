// A user's events, with days across and the time of day down, so that habits show as rows.

import { minuteOf } from "./formats.js";
import { chartWidth } from "./parts.js";
import { h, redraw } from "./view.js";
import { DAY, MINUTE } from "./zones.js";

const HEIGHT = 180;
const LEFT = 42;
const RIGHT = 12;
const TOP = 10;
const BOTTOM = 22;
const STEP = 15 * MINUTE;
const RING_REACH = 14;
const within = (value, low, high) => Math.min(Math.max(value, low), high);
const dayNumber = (time) => Math.floor(time / DAY);
let dragging; // Where the drag began, and the axis, which must not move under the pointer.

// The days of the events and of the request, and some more.
function axisFor(events, at) {
  const [oldest, newest] = [events[0], events.at(-1)].map((event) => dayNumber(event?.time ?? at));
  const firstDay = Math.min(oldest, dayNumber(at));
  const lastDay = Math.max(newest + Math.max(7, Math.round((newest - oldest) / 6)), dayNumber(at) + 2);
  return { firstDay, days: lastDay - firstDay + 1 };
}

// All times are on the wall clock. `choose` gets the one that is dragged to.
export function timeline(events, at, choose) {
  const { firstDay, days } = dragging?.axis ?? axisFor(events, at);
  const width = chartWidth();
  const x = (time) => LEFT + ((dayNumber(time) - firstDay + 0.5) / days) * (width - LEFT - RIGHT);
  const down = (share) => TOP + share * (HEIGHT - TOP - BOTTOM);
  const y = (time) => down((time % DAY) / DAY);
  const spacing = Math.ceil(days / (width < 500 ? 3 : 6));
  const labelled = Array.from({ length: Math.round(days / spacing - 0.25) }, (_, place) =>
    Math.floor((place + 0.5) * spacing),
  );

  function pointOf(event) {
    const box = event.currentTarget.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  }

  // The ring is held where it is touched, so a touch alone does not move it.
  function grab(event) {
    const [across, height] = pointOf(event);
    const offset = [across - x(at), height - y(at)];
    const isOnRing = Math.hypot(...offset) <= RING_REACH;
    dragging = { axis: { firstDay, days }, offset: isOnRing ? offset : [0, 0] };
    event.currentTarget.setPointerCapture(event.pointerId);
    if (!isOnRing) drag(event);
  }

  function drag(event) {
    if (!dragging) return;
    const [across, height] = pointOf(event).map((own, side) => own - dragging.offset[side]);
    const day = Math.floor(((across - LEFT) / (width - LEFT - RIGHT)) * days);
    const clock = Math.round((((height - TOP) / (HEIGHT - TOP - BOTTOM)) * DAY) / STEP) * STEP;
    choose((firstDay + within(day, 0, days - 1)) * DAY + within(clock, 0, DAY - STEP));
  }

  function release() {
    dragging = undefined;
    redraw();
  }

  return h(
    "svg",
    {
      id: "timeline",
      height: HEIGHT,
      role: "img",
      "aria-label": "The user's events, by day and hour",
      onpointerdown: grab,
      onpointermove: drag,
      onpointerup: release,
      onpointercancel: release,
    },
    [0, 6, 12, 18, 24].map((hour) => [
      h("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: down(hour / 24), y2: down(hour / 24) }),
      h("text", { x: 0, y: down(hour / 24) + 4 }, `${String(hour).padStart(2, "0")}:00`),
    ]),
    labelled.map((day) => {
      const time = (firstDay + day) * DAY;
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
