"""The time for decisions that cannot be undone. A clock that jumps ahead must not bring them forward."""

import json
from time import monotonic_ns

from nownext_core.data.times import HOUR, SECOND, now
from nownext_service.store.base import Store
from nownext_service.store.documents import STATUS_SECONDS

_HOURS_OF_DOUBT = 24
_leads: dict[int, int] = {}  # By the hour of the monotonic clock: the least that the wall clock was ahead of it.


def steady_now() -> int:
    """The wall clock, without the steps forward that this process has seen it take during the last day."""
    time, elapsed = now(), monotonic_ns() // 10**6
    hour = elapsed // HOUR
    _leads[hour] = min(_leads.get(hour, time - elapsed), time - elapsed)
    for old in [old for old in _leads if old < hour - _HOURS_OF_DOUBT]:
        del _leads[old]
    return min(time, elapsed + min(_leads.values()) + SECOND)  # The second is for rounding.


async def cautious_now(store: Store) -> int:
    """No later than any running worker's steady clock. A new process, or another machine, may have missed the step."""
    posted = [json.loads(text).get("clock") for text in await store.documents.statuses()]
    return min([steady_now(), *(clock + STATUS_SECONDS * SECOND for clock in posted if clock)])
