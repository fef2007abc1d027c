"""The feed of changes from which workers keep their live index. A store holds its newest records.

| Record | Meaning |
|---|---|
| A user's mark, and then an event as `codec` writes it, without an extension | The user did this |
| A mark alone | The user was erased |
| Two marks with `<` between them | The second user was merged into the first |
| `loaded` and a random number | The histories have events that never came through the feed |

A mark is sixteen hex digits of a hash of the user's id.
"""

import hashlib
import secrets
from collections.abc import Iterator

import numpy as np

from nownext_core.data.codec import pack_record, pack_type
from nownext_core.data.events import Event
from nownext_core.data.log import Log
from nownext_core.data.times import CLOCK_LEAD, DAY, now
from nownext_core.util.arrays import Bools, Ints, places_in_runs, starts_run

RECENT_EVENTS = 250_000
EVENTS_A_DAY = 200  # Of one user. Further ones are not counted.
POPULAR_DAYS = 7
MARK_BYTES = 16
MERGE = b"<"
LOADED = b"loaded"


def user_mark(user_id: str) -> bytes:
    return hashlib.sha256(user_id.encode()).hexdigest()[:MARK_BYTES].encode()


def pack_recent(mark: bytes, event: Event) -> bytes:
    return mark + pack_record(event.item_id.encode(), pack_type(event.type), event.time)


def pack_merge(into: bytes, visitor: bytes) -> bytes:
    return into + MERGE + visitor


def pack_loaded() -> bytes:
    return LOADED + secrets.token_hex(8).encode()


def within_daily_limit(log: Log) -> Bools:
    return places_in_runs(starts_run(log.users, log.times // DAY)) < EVENTS_A_DAY


def newest_records(log: Log, chosen: Bools, present: Ints) -> Iterator[bytes]:
    """Yield the records for the chosen events of a load. `present` has the times of the feed's events.

    Only the newest events go into the feed, oldest first. If there are others, a last record says so.
    """
    counted = chosen & log.by_users(within_daily_limit)
    events = np.flatnonzero(log.newest(counted & (log.times <= now() + CLOCK_LEAD), RECENT_EVENTS))
    events = events[np.argsort(log.times[events], kind="stable")][-RECENT_EVENTS:]
    # Events that are present already must not count twice, and most of those have a time of the log's.
    times = np.sort(np.concatenate([log.times[events], present[~np.isin(present, log.times[events])]]))
    events = events[log.times[events] >= times[-RECENT_EVENTS:][:1].sum()]
    marks = {user: user_mark(log.user_ids[user]) for user in np.unique(log.users[events]).tolist()}
    columns = (column[events].tolist() for column in (log.users, log.items, log.times, log.types))
    for user, item, time, kind in zip(*columns, strict=True):
        yield pack_recent(marks[user], Event(log.item_ids[item], time, log.type_names[kind]))
    if len(events) < np.count_nonzero(counted):
        yield pack_loaded()
