// Why an item is in a list, in a shop's words.

import { count, dayOf } from "./formats.js";
import { toWall } from "./zones.js";

// By an event's type: what this user did, and what others do. Of one item's events, those of the lowest rank are told.
const VERBS = [
  { types: /cart|basket|bag/i, own: "Put in the cart", rank: 1 },
  { types: /purchase|buy|bought|order|transaction/i, own: "Bought", others: "bought", rank: 0 },
  { types: /view|click|visit/i, own: "Viewed", others: "viewed", rank: 2 },
  { types: /(?:)/, own: "Had it", rank: 3 },
];
const verbOf = (event) => VERBS.find(({ types }) => types.test(event.type));

// `user` has the events up to the request, its `time`, and the user's `zone`.
export function reasonOf({ item_id, reason, because = [] }, nameOf, user) {
  const [first] = because.map(nameOf);
  if (reason === "had_before") return hadBefore(item_id, user);
  if (reason === "followed") return `Often ${usualVerb(user.events)} after ${first}`;
  if (reason === "like") return `Similar to ${first}`;
  if (reason === "popular") return "Popular now";
  return first && `Goes with their ${because.map(nameOf).join(" and ")}`;
}

function hadBefore(id, { events, time, zone }) {
  const own = events.filter((event) => event.item_id === id && !(event.value < 0));
  if (!own.length) return "Had it before";
  const [verb] = own.map(verbOf).sort((one, other) => one.rank - other.rank);
  const times = own.filter((event) => verbOf(event) === verb);
  const day = dayOf(toWall(Date.parse(times.at(-1).timestamp), zone), time);
  return `${verb.own} ${times.length === 1 ? "once, on" : `${count(times.length)} times, last on`} ${day}`;
}

// Others' events of every type make the link. So a verb is named only if the shop seems to have no other.
function usualVerb(events) {
  const verbs = new Set(events.map((event) => verbOf(event).others));
  return (verbs.size === 1 && [...verbs][0]) || "chosen";
}
