"""Correcting returns that a store of format 1 or 2 holds as purchases.

Those releases stored a row with a negative quantity under its file's type, with its value as written. Only the file
can tell which events those are, so they are corrected when it is loaded again. Otherwise each would be there twice.
"""

from collections import defaultdict

import numpy as np

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.log import Log
from nownext_core.util.progress import progress_bar
from nownext_service.journal.copying import Bulk, retract
from nownext_service.merging import chain_of
from nownext_service.offline.loading import histories_of
from nownext_service.store.base import Store
from nownext_service.store.migration import was_migrated


async def correct_old_returns(store: Store, log: Log, journal: Bulk | None = None) -> int:
    """Give the stored events that are returns of this log their type and value. Returns how many have changed."""
    if log.returns is None or not await was_migrated(store):
        return 0
    log = log.where(np.isin(log.users, log.users[log.returns.numbers > 0]))
    assert log.returns
    file_types = map(log.returns.names.__getitem__, log.returns.numbers.tolist())
    users = (pair for _, histories in histories_of(log) for pair in histories.items())
    wrong: list[tuple[str, Event]] = []
    with progress_bar() as bar:
        for user_id, loaded in bar.track(users, total=len(log.user_ids), description="Returns"):
            rows = [(event, next(file_types)) for event in loaded.events()]
            owner = (await chain_of(store, user_id))[-1]
            wrong += [(owner, event) for event in await _correct_user(store, owner, rows)]
    if journal:
        await retract(journal.journal, wrong)
    return len(wrong)


async def _correct_user(store: Store, user_id: str, rows: list[tuple[Event, str]]) -> list[Event]:
    """Return the events as they were before. Each row is an event of the log, and its file's type if it is a return."""
    while True:
        (history,) = await store.histories([user_id])
        events = history.events()
        _correct(events, rows)
        wrong = [before for before, after in zip(history.events(), events, strict=True) if before != after]
        if not wrong or await store.replace(user_id, history, History.of(events)):
            return wrong


def _correct(stored: list[Event], rows: list[tuple[Event, str]]) -> None:
    places = defaultdict(list)
    for place, event in enumerate(stored):
        places[event.item_id, event.time].append(place)
    # A purchase and its return can have one time. The stored event is then the purchase, if it fits.
    explained = {
        place
        for row, file_type in rows
        for place in places[row.item_id, row.time]
        if not file_type and stored[place].type == row.type and _values_fit(stored[place].value, row.value)
    }
    for row, file_type in rows:
        own = places[row.item_id, row.time]
        if not file_type or any((stored[at].type, stored[at].value) == (row.type, row.value) for at in own):
            continue
        for place in own:
            event = stored[place]
            is_this_row = event.type in (file_type, row.type) and _values_fit(_negative(event.value), row.value)
            if is_this_row and place not in explained and event.event_id is None:
                stored[place] = event._replace(type=row.type, value=_negative(event.value))
                explained.add(place)
                break


def _negative(value: float | None) -> float | None:
    return value and -abs(value)


def _values_fit(first: float | None, second: float | None) -> bool:
    return first is None or second is None or first == second
