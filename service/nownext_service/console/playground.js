// One user, one request time, and every model's list.

import { ask } from "./answers.js";
import { minuteOf } from "./formats.js";
import { askArm, askList, explained, list, missingNote, parameterFields, requestFor } from "./lists.js";
import { loadedModels } from "./models.js";
import { button, card, field, problem, quiet, select, shown } from "./parts.js";
import { adjust, place } from "./place.js";
import { timeline } from "./timeline.js";
import { chosenUser, historyList, userForm } from "./users.js";
import { h } from "./view.js";
import { DAY, MINUTE, ZONES, fromWall, toWall } from "./zones.js";

const EVENTS_DRAWN = 300;

export function playgroundPage() {
  const { user: id, at, scenario = "" } = place();
  const models = ask("models");
  if (!id)
    return [
      userForm(),
      shown(models, () => quiet("Choose a user to see what each model would recommend, when, and why.")),
    ];
  if (at && Number.isNaN(Date.parse(at)))
    return [userForm(), problem("The time in this link is not a time. ", nowButton())];
  const user = chosenUser();
  const events = user.history.data?.events ?? [];
  const arm = askArm(id).data;
  const stored = ask("scenarios");
  const rules = scenario ? new Map(Object.entries(stored.data?.scenarios ?? {})).get(scenario) : {};
  const ofModel = ([model]) => {
    const isServed = model === arm?.model;
    const { request, missing } = requestFor(scenario, rules, isServed ? arm : { model });
    return h(
      "section",
      { class: "card", key: model },
      h("h2", {}, model),
      h("p", { class: isServed ? "better" : "quiet" }, isServed ? servedNote(arm) : "For comparison"),
      missing.length
        ? missingNote(missing)
        : list(askList("recommend", explained({ ...request, ...user.fields })), user),
    );
  };
  const lists = () =>
    rules
      ? shown(models, (data) => h("div", { class: "columns" }, loadedModels(data).map(ofModel)))
      : shown(stored, () => problem(`There is no scenario ${scenario}.`));
  return [
    userForm(),
    clock(events, user, requestFor(scenario, rules ?? {}, arm ?? {}).parameters),
    h(
      "div",
      {},
      arm?.model === null && quiet(`This user is in the arm ${arm.arm}, so your own recommender serves them.`),
    ),
    h(
      "div",
      { class: "columns" },
      card(
        "History",
        shown(user.history, () => historyList(events, user.time, user.zone)),
      ),
      h("div", { id: "lists" }, lists()),
    ),
  ];
}

const servedNote = ({ scenario }) =>
  `This user gets this list${scenario ? `, under their arm's scenario ${scenario}` : ""}`;

const nowButton = () => button("Now", () => adjust({ at: null }), { "aria-pressed": String(!place().at) });

function clock(events, { time, zone }, parameters) {
  const wall = toWall(time, zone);
  const midnight = Math.floor(wall / DAY) * DAY;
  const [date, hour] = minuteOf(wall).split(" ");
  const choose = (reading, inZone = zone) =>
    reading >= 0 && adjust({ at: new Date(fromWall(reading, inZone, reading < wall)).toISOString() });
  const weekday = new Date(wall).toLocaleDateString("en", { weekday: "long", timeZone: "UTC" });
  const drawn = events.slice(-EVENTS_DRAWN).map(({ item_id, type, timestamp }) => {
    const own = toWall(Date.parse(timestamp), zone);
    return { time: own, label: `${item_id}, ${type}, ${minuteOf(own)}` };
  });
  const scenarios = Object.keys(ask("scenarios").data?.scenarios ?? {});
  const setZone = ({ target }) => (
    adjust({ zone: target.value }),
    place().at && target.value && choose(wall, target.value)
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
      parameterFields(parameters),
    ),
  );
}
