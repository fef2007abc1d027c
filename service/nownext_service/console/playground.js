// One user, one request time, and every model's list.

import { ask } from "./answers.js";
import { askList, list } from "./items.js";
import { loadedModels } from "./models.js";
import { button, card, field, minuteOf, quiet, select, shown } from "./parts.js";
import { adjust, place } from "./place.js";
import { timeline } from "./timeline.js";
import { askHistory, historyList, userForm } from "./users.js";
import { h } from "./view.js";
import { DAY, MINUTE, ZONES, fromWall, isZone, toWall } from "./zones.js";

const EVENTS_DRAWN = 300;

export function playgroundPage() {
  const { user, at, zone: chosenZone, scenario } = place(),
    models = ask("models");
  if (!user)
    return [
      userForm(),
      shown(models, () => quiet("Choose a user to see what each model would recommend, when, and why.")),
    ];
  if (at && Number.isNaN(Date.parse(at)))
    return [userForm(), h("p", { class: "bad", role: "alert" }, "The time in this link is not a time. ", nowButton())];
  const history = askHistory(user),
    events = history.data?.events ?? [];
  const zone = [chosenZone, events.findLast((event) => event.timezone)?.timezone, "UTC"].find(isZone);
  const time = at ? Date.parse(at) : Date.now();
  const request = {
    user_id: user,
    at: at || undefined,
    timezone: chosenZone || undefined,
    scenario: scenario || undefined,
  };
  const about = [ask("readyz").data?.store, scenario && ask("scenarios").data];
  const ofModel = ([model, { loaded }]) =>
    h(
      "section",
      { class: "card", key: model },
      h("h2", {}, model),
      quiet(loaded.encoding),
      list(askList({ ...request, model, ...(scenario ? {} : { k: 8 }) }, [loaded.version, about])),
    );
  return [
    userForm(),
    clock(events, time, zone),
    h(
      "div",
      { class: "columns" },
      card(
        "History",
        shown(history, () => historyList(events, time, zone)),
      ),
      h("div", { id: "lists" }, models.data ? loadedModels(models.data).map(ofModel) : shown(models)),
    ),
  ];
}

const nowButton = () => button("Now", () => adjust({ at: null }), { "aria-pressed": String(!place().at) });

function clock(events, time, zone) {
  const wall = toWall(time, zone),
    midnight = Math.floor(wall / DAY) * DAY,
    [date, hour] = minuteOf(wall).split(" ");
  const choose = (reading, inZone = zone) =>
    reading >= 0 && adjust({ at: new Date(fromWall(reading, inZone)).toISOString() });
  const weekday = new Date(wall).toLocaleDateString("en", { weekday: "long", timeZone: "UTC" });
  const drawn = events.slice(-EVENTS_DRAWN).map(({ item_id, type, timestamp }) => {
    const own = toWall(Date.parse(timestamp), zone);
    return { time: own, label: `${item_id}, ${type}, ${minuteOf(own)}` };
  });
  const scenarios = Object.keys(ask("scenarios").data?.scenarios ?? {});
  const setZone = ({ target }) => (
    adjust({ zone: target.value }), place().at && target.value && choose(wall, target.value)
  );
  return h(
    "section",
    { id: "clock", class: "card" },
    h(
      "p",
      { class: "row" },
      h("strong", { id: "request-time" }, `${place().at ? "" : "Now: "}${weekday} ${date} ${hour} ${zone}`),
      h("span", { class: "quiet" }, "Drag the ring. Dots are the user's newest events."),
    ),
    timeline(drawn, wall, choose),
    h(
      "div",
      { class: "row" },
      nowButton(),
      field(
        "Date",
        h("input", {
          type: "date",
          min: "1970-01-02",
          max: "4999-12-31",
          value: date,
          onchange: ({ target }) => target.validity.valid && choose(target.valueAsNumber + wall - midnight),
        }),
      ),
      h(
        "label",
        { class: "grow" },
        "Time",
        h("input", {
          id: "minute",
          type: "range",
          min: 0,
          max: 1425,
          step: 15,
          "aria-valuetext": hour,
          value: 15 * Math.floor((wall - midnight) / MINUTE / 15),
          oninput: ({ target }) => choose(midnight + target.value * MINUTE),
        }),
      ),
      field("Time zone", select({ value: place().zone ?? "", onchange: setZone }, [["", "The user's"], ...ZONES])),
      field(
        "Scenario",
        select({ value: place().scenario ?? "", onchange: ({ target }) => adjust({ scenario: target.value }) }, [
          ["", "None"],
          ...scenarios,
        ]),
      ),
    ),
  );
}
