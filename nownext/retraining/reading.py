"""Reading a store's events and items into memory. Nothing about a user is written to disk, so a kill leaves nothing."""

from array import array
from collections import defaultdict
from itertools import count
from math import nan

import numpy as np

from nownext_core.data.catalogue import Catalogue
from nownext_core.data.events import Labels, is_placeholder
from nownext_core.data.history import History
from nownext_core.data.log import Log, Reading
from nownext_core.errors import NownextError
from nownext_core.util.progress import progress_bar
from nownext_service.merging import finish_merges
from nownext_service.store.base import Store


async def read_events(store: Store) -> Log:
    """Return the store's events as a log, without those of placeholder ids."""
    await finish_merges(store)  # Or a merge that was cut short would be learned twice.
    histories: dict[str, History] = {}
    with progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        async for page in store.scan():
            histories |= {user_id: history for user_id, history in page.items() if not is_placeholder(user_id)}
            bar.update(task, completed=len(histories))
    log = _as_log(histories)
    log = log.where(~np.array(list(map(is_placeholder, log.item_ids)), dtype=bool)[log.items])
    if not len(log):
        raise NownextError("The store has no events. Check --store, or run nownext load first.")
    return log


async def read_catalogue(store: Store) -> Catalogue:
    catalogue: Catalogue = {}
    revision, page = await store.items.changed(0)
    while page:
        catalogue |= page
        revision, page = await store.items.changed(revision)
    return catalogue


class _Texts:
    """A column of texts that grows, and holds each distinct text once."""

    def __init__(self) -> None:
        self._known: dict[str, int] = defaultdict(count().__next__)
        self._numbers = array("q")

    def extend(self, texts: list[str]) -> None:
        self._numbers.extend(map(self._known.__getitem__, texts))

    def labels(self, *more: str) -> Labels:
        """Return the column with its texts sorted, as a file's are. `more` are listed even if no row has them."""
        names = sorted({*self._known, *more})
        places = {name: place for place, name in enumerate(names)}
        renumbered = np.array([places[name] for name in self._known], dtype=np.int64)
        return Labels(names, renumbered[np.array(self._numbers, dtype=np.int64)])


def _as_log(histories: dict[str, History]) -> Log:
    user_ids = sorted(histories)
    items = _Texts()
    types = _Texts()
    zones = _Texts()
    times = array("q")
    values = array("d")
    lengths = []
    with progress_bar() as bar:
        for user_id in bar.track(user_ids, description="Events"):
            events = histories.pop(user_id).events()
            lengths.append(len(events))
            items.extend([event.item_id for event in events])
            types.extend([event.type for event in events])
            zones.extend([event.timezone or "" for event in events])
            times.extend(event.time for event in events)
            values.extend(nan if event.value is None else event.value for event in events)
    item_labels = items.labels()
    type_labels = types.labels()
    zone_labels = zones.labels("")
    return Log(
        user_ids=user_ids,
        item_ids=item_labels.names,
        type_names=type_labels.names,
        users=np.repeat(np.arange(len(user_ids)), lengths),
        items=item_labels.numbers,
        times=np.array(times, dtype=np.int64),
        types=type_labels.numbers,
        reading=Reading({}, {}, []),
        given_values=None if np.isnan(values).all() else np.array(values),
        given_timezones=zone_labels if len(zone_labels.names) > 1 else None,
    )
