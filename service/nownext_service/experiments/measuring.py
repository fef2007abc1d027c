"""Reading one user's outcome from their history."""

import math
from collections.abc import Callable

from nownext_core.api.plans import Goal
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import DAY, SECOND
from nownext_service.store.outcomes import Measures

_PERIODS_BEFORE, _MOST_VALUE = 28, 1e15  # The square of a larger value would swamp every sum for good.

FamilyOf = Callable[[str], str]  # Gives all members of a family one id.


def measure(goal: Goal, first_exposure: int, history: History, shown: History, family_of: FamilyOf = str) -> Measures:
    events = history.since(first_exposure).until(first_exposure + goal.horizon + SECOND - 1).events()
    value = _value(goal, events)
    if goal.metric == "value":
        converted = value > 0
    else:
        newest_first = sorted(shown.events(), key=lambda event: -event.time)  # So a family keeps its first time.
        shown_at = {family_of(event.item_id): event.time for event in newest_first}
        converted = any(
            goal.counts(event.type)
            and (goal.metric == "event" or event.time >= shown_at.get(family_of(event.item_id), math.inf))
            for event in events
        )
    cap = goal.cap or _MOST_VALUE
    return Measures(converted, value, min(max(value, -cap), cap), _activity_before(goal, first_exposure, history))


def _value(goal: Goal, events: list[Event]) -> float:
    """Refunds count whatever their type. So does all money, where the goal is something else."""
    amounts = (e.value for e in events if e.value and (e.value < 0 or goal.metric != "value" or goal.counts(e.type)))
    return math.fsum(min(max(amount, -_MOST_VALUE), _MOST_VALUE) for amount in amounts)


def _activity_before(goal: Goal, first_exposure: int, history: History) -> float:
    """Whatever predicts the outcome and precedes the exposure will do. A period is the horizon, and a day at least."""
    period = max(goal.horizon, DAY)
    events = history.since(first_exposure - _PERIODS_BEFORE * period).until(first_exposure - 1).events()
    periods: dict[int, list[Event]] = {}
    for event in events:
        periods.setdefault((first_exposure - event.time) // period, []).append(event)
    if goal.metric != "value":
        return sum(any(goal.counts(event.type) for event in some) for some in periods.values())
    return math.fsum(min(max(_value(goal, some), 0), goal.cap or _MOST_VALUE) for some in periods.values())
