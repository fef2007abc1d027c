"""From stored histories to a model's inputs."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np

from nownext_core.data.columns import ListedColumns, StoredColumns
from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.history import Fields, History
from nownext_core.model.card import ModelCard
from nownext_core.model.event_types import is_named
from nownext_core.model.schema import OFFSETS
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.recommend.item_table import ItemTable
from nownext_core.recommend.query import Query, RecentEvents
from nownext_core.recommend.request import Request
from nownext_core.rerank.histories import NEWEST_EVENTS


def for_stored_types(test: Callable[[str], bool]) -> Callable[[bytes], bool]:
    """Return a test of a type's name as a test of its stored form."""
    return lru_cache(256)(lambda kind: test(kind.decode() or DEFAULT_TYPE))


class HistoryReader:
    """Reads histories as one model does: only events of its types, and for the network, on items that it knows."""

    def __init__(self, card: ModelCard, items: ItemTable) -> None:
        self._card = card
        self._number = items.numbers.get
        self._is_read = for_stored_types(card.reads_type)
        self._is_negative = for_stored_types(partial(is_named, names=card.event_types.negative))
        self._has_negative = bool(card.event_types.negative)
        self._local_time = OFFSETS in card.inputs.events

    def recent(self, history: History) -> RecentEvents:
        reach = self._card.window
        while True:
            newest = history.newest(reach)
            every = newest.fields()
            fields, complete = self._of_types(every), newest is history
            numbers = list(map(self._number, fields.item_ids))
            items = [number for number in numbers if number is not None]
            if len(items) >= self._card.window or complete:
                break
            reach *= 4
        has_unread = fields is not every
        if len(items) < len(numbers):
            fields = fields.where(position for position, number in enumerate(numbers) if number is not None)
        return RecentEvents(items, fields, len(numbers) - len(items), complete, has_unread)

    def item_ids(self, history: History) -> list[bytes]:
        """Of every event of the model's types, whether or not it knows the item."""
        return self._of_types(history.fields()).item_ids

    def rejected(self, history: History) -> list[bytes]:
        """The items of the events of a negative type."""
        if not self._has_negative:
            return []
        item_ids, types, _ = history.fields()
        if not (negative := set(filter(self._is_negative, set(types)))):
            return []
        return [item_id for item_id, kind in zip(item_ids, types, strict=True) if kind in negative]

    def excludes_seen(self, request: Request) -> bool:
        asked = request.options.exclude_seen
        return self._card.exclude_seen if asked is None else asked

    def left_out(self, request: Request, seen: bool = True) -> list[bytes]:
        """The user's own items that the list may not hold. Without `seen`, only the rejected ones."""
        history = request.history
        return history.fields().item_ids if seen and self.excludes_seen(request) else self.rejected(history)

    def interests(self, history: History) -> Fields:
        """The events that the second stage reads: none that is negative, and without habits only the newest."""
        habits, reach = self._card.reranker and self._card.reranker.habits, NEWEST_EVENTS
        while True:
            newest = history if habits else history.newest(reach)
            fields = self._of_types(newest.fields())
            if negative := set(filter(self._is_negative, set(fields.types))):
                fields = fields.where(place for place, kind in enumerate(fields.types) if kind not in negative)
            if newest is history or sum(self._number(item) is not None for item in fields.item_ids) >= NEWEST_EVENTS:
                return fields
            reach *= 4

    def for_second_stage(self, queries: Sequence[Query]) -> tuple[Fields, list[int]]:
        """Each query's interests end to end, and their counts."""
        habits, parts = self._card.reranker and self._card.reranker.habits, []
        for request, _, events, *_ in queries:
            if (
                events.unknown
                or self._has_negative
                or not (events.complete or (not habits and len(events.items) >= NEWEST_EVENTS))
            ):
                parts.append(self.interests(request.history))
            else:  # The network's events are the same ones.
                parts.append(
                    events.fields if habits else Fields(*(column[-NEWEST_EVENTS:] for column in events.fields))
                )
        return _joined(parts), [len(fields.types) for fields in parts]

    def windows(self, queries: Sequence[Query]) -> Windows:
        card, lengths = self._card, np.array([len(query.events.items) for query in queries])
        items, ends = np.array([item for query in queries for item in query.events.items]), lengths.cumsum()
        predicted = ListedColumns([self._predicted(query.request) for query in queries])
        stored = StoredColumns(_joined([query.events.fields for query in queries]))
        if self._local_time:
            stored.fill_timezones(lengths, predicted.timezone_labels)
        columns, requests = card.inputs.event_columns(items, stored), card.inputs.request_columns(predicted)
        return cut_windows(columns, ends - lengths, ends, requests, card.window, card.window_step)

    def _predicted(self, request: Request) -> Event:
        """What is known of the event to predict. A model's request columns are made from it."""
        options = request.options
        timezone = (options.timezone or request.history.newest_timezone) if self._local_time else None
        return Event("", request.at, self._card.event_types.to_predict(options.target_type), timezone=timezone)

    def _of_types(self, fields: Fields) -> Fields:
        if all(map(self._is_read, set(fields.types))):
            return fields
        return fields.where(position for position, kind in enumerate(fields.types) if self._is_read(kind))


def _joined(parts: Sequence[Fields]) -> Fields:
    joined = Fields([], [], [])
    for item_ids, types, endings in parts:
        joined.item_ids.extend(item_ids)
        joined.types.extend(types)
        joined.endings.extend(endings)
    return joined
