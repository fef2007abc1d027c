// Wall-clock times in a time zone. Such a time is kept as the milliseconds of the same reading in UTC.

export const MINUTE = 60_000;
export const DAY = 1440 * MINUTE;
export const ZONES = [...new Set(["UTC", ...Intl.supportedValuesOf("timeZone")])];
const formats = new Map();

function formatIn(timeZone) {
  if (!formats.has(timeZone))
    formats.set(timeZone, new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" }));
  return formats.get(timeZone);
}

export function isZone(name) {
  try {
    return Boolean(name && formatIn(name));
  } catch {
    return false;
  }
}

function offsetAt(time, zone) {
  const [, sign = "+", hours = 0, minutes = 0] = formatIn(zone)
    .format(time)
    .match(/GMT(?:([+-])(\d\d):(\d\d))?/);
  return Number(`${sign}1`) * (60 * hours + Number(minutes)) * MINUTE;
}

export const toWall = (time, zone) => time + offsetAt(time, zone);

// A reading that the clocks skip gives a time after the gap or, with `isGoingBack`, one before it.
export function fromWall(wall, zone, isGoingBack = false) {
  const times = [wall - DAY, wall + DAY].map((near) => wall - offsetAt(near, zone));
  return times.find((time) => toWall(time, zone) === wall) ?? (isGoingBack ? Math.min : Math.max)(...times);
}
