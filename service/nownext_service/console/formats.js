// Numbers and times, in words.

import { DAY, MINUTE } from "./zones.js";

const HOUR = 60 * MINUTE;
const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

export const count = (number) => number.toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const fixed = (value, digits) =>
  value == null ? "–" : value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
export const money = (value) => fixed(value, 2);
export const share = (value) => (value == null ? "–" : `${fixed(100 * value, 1)}%`);
export const percent = (value, digits = 1) => `${value > 0 ? "+" : ""}${fixed(100 * value + 0, digits)}%`; // Adding 0 drops the sign of -0.
export const minuteOf = (time) => new Date(time).toISOString().slice(0, 16).replace("T", " ");

// Such as "28 Dec". It has the year too, unless that is the year of `near`.
export function dayOf(time, near = Date.now()) {
  const date = new Date(time);
  const year = date.getUTCFullYear();
  return `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}${year === new Date(near).getUTCFullYear() ? "" : ` ${year}`}`;
}

export function range(low, high) {
  if (low == null) return "too few users to be sure";
  return high == null ? `at least ${percent(low)}` : `${percent(low)} to ${percent(high)}`;
}

export function ago(time) {
  const passed = Date.now() - Date.parse(time);
  if (passed < MINUTE) return "just now";
  const [unit, noun] = passed < HOUR ? [MINUTE, "minute"] : passed < 2 * DAY ? [HOUR, "hour"] : [DAY, "day"];
  return `${counted(Math.floor(passed / unit), noun)} ago`;
}
