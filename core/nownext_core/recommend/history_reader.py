"""Reading a stored history as one model does."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from nownext_core.data.events import DEFAULT_TYPE
from nownext_core.data.history import Fields, History
from nownext_core.model.card import ModelCard
from nownext_core.model.event_types import is_named
from nownext_core.recommend.histories import NEWEST_EVENTS, RANKER_EVENTS
from nownext_core.recommend.items import ItemTable

_GROWTH = 4  # Where the newest events hold too few usable ones, so many times more are read.


class RecentEvents(NamedTuple):
    """The newest events of a history that the network can use. They fill its window, if the history has enough."""

    items: list[int]
    fields: Fields
    unknown: int  # Events between them that were skipped, because the model does not know their item.
    complete: bool  # Whether the history has no older events.
    has_unread: bool  # Whether events were skipped because the model does not read their type.


_NO_EVENTS = RecentEvents([], Fields([], [], []), unknown=0, complete=True, has_unread=False)


def for_stored_types(test: Callable[[str], bool]) -> Callable[[bytes], bool]:
    """Return a test of a type's name as a test of its stored form."""
    return lru_cache(256)(lambda kind: test(kind.decode() or DEFAULT_TYPE))


class HistoryReader:
    """Picks the events of a history that one model reads. It parses no more of the history than it needs."""

    def __init__(self, card: ModelCard, known: ItemTable) -> None:
        self._window = card.window
        self._habits = bool(card.reranker and card.reranker.habits)
        self._has_ranker = bool(card.reranker and card.reranker.ranker)
        self._newest = RANKER_EVENTS if self._has_ranker else NEWEST_EVENTS
        self._number = known.numbers.get
        self._is_read = for_stored_types(card.reads_type)
        self._is_negative = for_stored_types(partial(is_named, names=card.event_types.negative))
        self._has_negative = bool(card.event_types.negative)

    def for_network(self, history: History) -> RecentEvents:
        """Return the newest events that are of the model's types and on items that it knows."""
        if not history.packed:
            return _NO_EVENTS
        count = self._window
        while True:
            newest = history.newest(count)
            complete = newest is history
            every = newest.fields()
            fields = self._of_types(every)
            numbers = list(map(self._number, fields.item_ids))
            items = [number for number in numbers if number is not None]
            if len(items) >= self._window or complete:
                break
            count *= _GROWTH
        has_unread = fields is not every
        unknown = len(numbers) - len(items)
        if unknown:
            fields = fields.where(position for position, number in enumerate(numbers) if number is not None)
        return RecentEvents(items, fields, unknown, complete, has_unread)

    def for_second_stage(self, history: History, recent: RecentEvents) -> Fields:
        """Return the events that are not negative: all of them with habits, and else only the newest."""
        if not (recent.unknown or self._has_negative):  # The network's events will do, if they are enough.
            if self._habits and recent.complete:
                return recent.fields
            if not self._habits and (recent.complete or len(recent.items) >= self._newest):
                return Fields(*(column[-self._newest :] for column in recent.fields))
        count = self._newest
        while True:
            newest = history if self._habits else history.newest(count)
            fields = self._of_types(newest.fields())
            if negative := set(filter(self._is_negative, set(fields.types))):
                fields = fields.where(place for place, kind in enumerate(fields.types) if kind not in negative)
            if self._has_ranker and not self._habits:
                if newest is history or len(fields.item_ids) >= RANKER_EVENTS:
                    return Fields(*(column[-RANKER_EVENTS:] for column in fields))
            elif newest is history or sum(self._number(item) is not None for item in fields.item_ids) >= NEWEST_EVENTS:
                return fields
            count *= _GROWTH

    def item_ids(self, history: History) -> list[bytes]:
        """Return the item of every event of the model's types, whether or not the model knows it."""
        return self._of_types(history.fields()).item_ids

    def rejected(self, history: History) -> list[bytes]:
        """Return the items of the events of a negative type."""
        if not self._has_negative:
            return []
        item_ids, types, _ = history.fields()
        if not (negative := set(filter(self._is_negative, set(types)))):
            return []
        return [item_id for item_id, kind in zip(item_ids, types, strict=True) if kind in negative]

    def _of_types(self, fields: Fields) -> Fields:
        if all(map(self._is_read, set(fields.types))):
            return fields
        return fields.where(position for position, kind in enumerate(fields.types) if self._is_read(kind))
