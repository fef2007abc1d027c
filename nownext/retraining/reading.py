"""Reading the events of a store and its journal as a log."""

from collections import defaultdict
from itertools import chain, count
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import Event, Labels, is_placeholder
from nownext_core.data.fields import EVENT_ID, OPTIONAL_FIELDS
from nownext_core.data.history_file import HistoryFile
from nownext_core.data.log import Log, Reading, has_content
from nownext_core.errors import SmallLogError
from nownext_core.util.disk import GrowingArray, looked_up
from nownext_core.util.progress import progress_bar, warn, working
from nownext_service.journal.files import Journal
from nownext_service.journal.ownership import Journals, read_claim
from nownext_service.journal.recognising import is_foreign
from nownext_service.journal.threads import in_thread
from nownext_service.journal.training import with_journal
from nownext_service.merging import finish_merges
from nownext_service.store.base import Store

# Event ids only tell duplicates apart, which a store does not hold. They would take more memory than all the rest.
_FIELDS = [field for field in OPTIONAL_FIELDS if field is not EVENT_ID]
_USERS_AT_ONCE = 50


async def read_events(store: Store, journals: Journals | None = None) -> Log:
    """Return the events of the store and of its journal as a log, without those of placeholder ids."""
    await finish_merges(store)  # Or a merge that was cut short would be learned twice.
    histories = HistoryFile()
    with progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        async for page in store.scan():
            histories.update(page)
            bar.update(task, completed=len(histories))
    if journals and (journal := await _journal_of(store, journals)):
        with working("Reading the journal"):
            histories = await with_journal(store, journal, histories)
    for user_id in list(filter(is_placeholder, histories)):
        del histories[user_id]
    log = _as_log(histories)
    log = log.where(~np.array(list(map(is_placeholder, log.item_ids)), dtype=bool)[log.items])
    if not len(log):
        raise SmallLogError("The store has no events. Check --store, or run nownext load first.")
    return log


async def _journal_of(store: Store, journals: Journals) -> Journal | None:
    claim = await read_claim(store)
    journal_id = claim.id if claim else await in_thread(journals.lost_by, store)
    if journal_id and journal_id in await in_thread(journals.ids):
        journal = journals.named(journal_id)
        return journal if claim or not await is_foreign(store, journal) else None
    if claim:
        warn(
            f"{journals.root} lacks this store's journal, so events beyond the history cap are missed. Check --journal."
        )
    return None


class _Texts:
    """A column of texts that grows, and holds each distinct text once."""

    def __init__(self) -> None:
        self._known: dict[str, int] = defaultdict(count().__next__)
        self._numbers = GrowingArray()

    def extend(self, texts: list[str]) -> None:
        self._numbers.append(np.fromiter(map(self._known.__getitem__, texts), np.int64))

    def labels(self, *more: str) -> Labels:
        """Return the column with its texts sorted, as a file's are. `more` are listed even if no row has them."""
        names = sorted({*self._known, *more})
        places = {name: place for place, name in enumerate(names)}
        renumbered = np.array([places[name] for name in self._known], dtype=np.int64)
        return Labels(names, looked_up(renumbered, self._numbers.finish()))


class _OptionalTexts:
    """The growing column of an optional text field."""

    def __init__(self, name: str) -> None:
        self._content = attrgetter(name)
        self._texts = _Texts()

    def extend(self, events: list[Event]) -> None:
        self._texts.extend([text or "" for text in map(self._content, events)])

    def column(self) -> Labels:
        return self._texts.labels("")


class _OptionalNumbers:
    """The growing column of an optional number field."""

    def __init__(self, name: str) -> None:
        self._content = attrgetter(name)
        self._numbers = GrowingArray()

    def extend(self, events: list[Event]) -> None:
        self._numbers.append(np.array(list(map(self._content, events)), dtype=np.float64))  # None becomes NaN.

    def column(self) -> NDArray[np.float64]:
        return self._numbers.finish()


def _as_log(histories: HistoryFile) -> Log:
    user_ids = sorted(histories)
    items = _Texts()
    types = _Texts()
    users = GrowingArray()
    times = GrowingArray()
    optional = {field: (_OptionalNumbers if field.is_number else _OptionalTexts)(field.name) for field in _FIELDS}
    with progress_bar() as bar:
        for first in bar.track(range(0, max(len(user_ids), 1), _USERS_AT_ONCE), description="Events"):
            some = [histories.pop(user_id).events() for user_id in user_ids[first : first + _USERS_AT_ONCE]]
            events = list(chain.from_iterable(some))
            users.append(np.arange(first, first + len(some)).repeat(np.fromiter(map(len, some), np.int64)))
            items.extend([event.item_id for event in events])
            types.extend([event.type for event in events])
            times.append(np.array([event.time for event in events], dtype=np.int64))
            for growing in optional.values():
                growing.extend(events)
    item_labels = items.labels()
    type_labels = types.labels()
    columns = {field: growing.column() for field, growing in optional.items()}
    return Log(
        user_ids=user_ids,
        item_ids=list(item_labels.names),
        type_names=list(type_labels.names),
        users=users.finish(),
        items=item_labels.numbers,
        times=times.finish(),
        types=type_labels.numbers,
        reading=Reading({}, {}, []),
        optional={field: column for field, column in columns.items() if has_content(column)},
    )
