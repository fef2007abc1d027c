"""From stored histories to a model's windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nownext_core.data.codec import pack_type
from nownext_core.data.columns import ListedColumns, StoredColumns
from nownext_core.data.events import Event
from nownext_core.data.history import Fields, History
from nownext_core.data.seen import Seen
from nownext_core.model.card import ModelCard
from nownext_core.model.windows import Windows, cut_windows
from nownext_core.recommend.item_table import ItemTable


class RecentEvents(NamedTuple):
    """The newest events of a history that a model can use. They fill its window, if the history has enough."""

    items: list[int]
    fields: Fields
    unknown: int  # Events between them that were skipped, because the model does not know their item.
    complete: bool  # Whether the history has no older events.


class HistoryReader:
    """Reads histories as one model does: only events of its types, on items that it knows."""

    def __init__(self, card: ModelCard, items: ItemTable) -> None:
        self._card, self._number = card, items.numbers.get
        self._types = None if card.types is None else set(map(pack_type, card.types))

    def recent(self, history: History) -> RecentEvents:
        reach = self._card.window
        while True:
            newest = history.newest(reach)
            fields, complete = self._of_types(newest), newest is history
            numbers = list(map(self._number, fields.item_ids))
            items = [number for number in numbers if number is not None]
            if len(items) >= self._card.window or complete:
                break
            reach *= 4
        if len(items) < len(numbers):
            fields = fields.where(position for position, number in enumerate(numbers) if number is not None)
        return RecentEvents(items, fields, len(numbers) - len(items), complete)

    def item_ids(self, history: History) -> list[bytes]:
        """Of every event of the model's types, whether or not it knows the item."""
        return self._of_types(history).item_ids

    def seen(self, history: History) -> Seen:
        """The same items, for a few look-ups in a long history."""
        return Seen(history, self._types)

    def windows(self, recent: Sequence[RecentEvents], predicted: Sequence[Event]) -> Windows:
        card, items, item_ids, types, endings = self._card, [], [], [], []
        for events in recent:
            items += events.items
            item_ids += events.fields.item_ids
            types += events.fields.types
            endings += events.fields.endings
        lengths = np.array([len(events.items) for events in recent])
        ends = lengths.cumsum()
        columns = card.inputs.event_columns(np.array(items), StoredColumns(Fields(item_ids, types, endings)))
        requests = card.inputs.request_columns(ListedColumns(predicted))
        return cut_windows(columns, ends - lengths, ends, requests, card.window, card.window_step)

    def _of_types(self, history: History) -> Fields:
        fields = history.fields()
        if self._types is None:
            return fields
        return fields.where(position for position, kind in enumerate(fields.types) if kind in self._types)
