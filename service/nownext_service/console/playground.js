// One user, one request time, and every model's list.

import { call, onSubmit, showingErrors } from "./api.js";
import { byId, card, html, minuteOf, quiet } from "./dom.js";
import { DAY, MINUTE, drawTimeline, pointedAt } from "./timeline.js";

const EVENTS_DRAWN = 300;
const SOURCES = { popular: "Popular items: no usable history yet.", degraded: "Degraded: the store does not answer." };
const [day, minute, timeline] = ["day", "minute", "timeline"].map(byId);
let user, models, events, days, shown = {}, asking = false, stale = false;

const requestTime = () => day.value * DAY + minute.value * MINUTE;

export async function showPlayground() {
  ({ models } = await call("GET", "models"));
  const asked = new URLSearchParams(location.hash.split("?")[1]).get("user");
  if (!asked || asked === user) return;
  byId("user").value = asked;
  byId("clock").hidden = true;
  byId("lists").replaceChildren();
  const history = (await call("GET", `history?${new URLSearchParams({ user_id: asked })}`)).events;
  events = history.slice(-EVENTS_DRAWN).map((event) => ({
    time: Date.parse(event.timestamp),
    label: `${event.item_id}, ${event.type}, ${minuteOf(event.timestamp)}`,
  }));
  const [first, last] = [events[0], events.at(-1)].map((event) => Math.floor((event?.time ?? Date.now()) / DAY));
  days = [first, last + Math.max(7, Math.round((last - first) / 6))];
  [day.min, day.max] = days;
  [day.value, minute.value] = [last + 1, 8 * 60];
  [user, shown] = [asked, {}];
  const count = `${history.length.toLocaleString("en")} ${history.length === 1 ? "event" : "events"}`;
  const drawn = history.length > events.length ? `; the newest ${events.length} are drawn` : "";
  byId("history-note").textContent = history.length ? count + drawn : "This user has no events.";
  byId("clock").hidden = false;
  await update();
}

async function update() {
  const at = new Date(requestTime());
  const weekday = at.toLocaleDateString("en", { weekday: "long", timeZone: "UTC" });
  byId("request-time").textContent = `${weekday} ${minuteOf(at.toISOString())} UTC`;
  drawTimeline(timeline, events, days, at.getTime());
  // A drag makes more moves than there is time for, so only the newest is asked about.
  stale = true;
  if (asking) return;
  asking = true;
  try {
    while (stale) {
      stale = false;
      const names = Object.keys(models).filter((name) => models[name].loaded);
      const request = { user_id: user, at: new Date(requestTime()).toISOString(), k: 8 };
      const replies = await Promise.all(names.map((model) => call("POST", "recommend", { ...request, model })));
      if (request.user_id === user) byId("lists").replaceChildren(...replies.map(listOf));
    }
  } finally {
    asking = false;
  }
}

function listOf({ model, source, items }) {
  const before = shown[model];
  shown[model] = items.map((item) => item.item_id);
  const line = ({ item_id, title }) =>
    html("li", { title: item_id, class: before && !before.includes(item_id) ? "new" : "" }, title ?? item_id);
  const list = items.length ? html("ol", {}, ...items.map(line)) : quiet("No item is eligible.");
  return card(model, quiet(SOURCES[source] ?? models[model].loaded.encoding), list);
}

function drag(event) {
  if (!event.buttons) return;
  timeline.setPointerCapture(event.pointerId);
  [day.value, minute.value] = pointedAt(timeline, event, days);
  showingErrors(update);
}

onSubmit("user-form", () => {
  const hash = `#playground?${new URLSearchParams({ user: byId("user").value })}`;
  user = undefined;
  if (location.hash === hash) showingErrors(showPlayground);
  else location.hash = hash;
});
for (const slider of [day, minute]) slider.addEventListener("input", () => showingErrors(update));
for (const kind of ["pointerdown", "pointermove"]) timeline.addEventListener(kind, drag);
new ResizeObserver(() => timeline.clientWidth && drawTimeline(timeline, events, days, requestTime())).observe(timeline);
