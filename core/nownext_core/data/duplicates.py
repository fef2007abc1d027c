"""Telling whether a user's history already has an event. duplicates.lua does the same inside Redis.

1. Events with the same event id are one event, whatever else they say. Events with different ids never are.
2. Otherwise, events with the same item, type and time are one, unless both have a value and the values differ:
   those are two lines of one order.
3. An event with a value, which came with no time and no event id, repeats a stored one that has the same item, type
   and value, no event id, and a time within a minute of its arrival. Its sender is trying again.
"""

from functools import cached_property

from nownext_core.data.codec import TIME_DIGITS, completed, event_ids_in, identity_of, time_of
from nownext_core.data.times import MINUTE

RETRY_WINDOW = MINUTE


class Duplicates:
    """Holds the stored records that new ones may equal, followed by the new ones that were accepted."""

    def __init__(self, newest: list[bytes], whole: bytes, arrival: int | None) -> None:
        """`newest` are the stored records near the new ones' times, and `whole` is the packed history."""
        self.records: list[bytes] = []
        self._whole = whole
        self._arrival = arrival
        self._first_by_stem: dict[bytes, int] = {}
        self._by_line: dict[tuple[bytes, bytes], int] = {}
        self._stems_by_id: dict[bytes, bytes] = {}
        self._lately_paid: set[tuple[bytes, bytes]] = set()
        for record in newest:
            self.add(record)
            stem, value, event_id = identity_of(record)
            if arrival is not None and value and not event_id and abs(time_of(stem) - arrival) <= RETRY_WINDOW:
                self._lately_paid.add((stem[:-TIME_DIGITS], value))

    def add(self, record: bytes) -> None:
        self.records.append(record)
        self._index(len(self.records) - 1)

    def absorb(self, record: bytes) -> bool:
        """Return whether the event is there with this very time. If so, it gains a value or an id that it lacked."""
        stem, value, event_id = identity_of(record)
        if stem not in self._first_by_stem:
            return False
        if event_id and self._has_id(event_id):
            return self._stems_by_id.get(event_id) == stem
        for place in (self._by_line.get((stem, value)), self._first_by_stem[stem]):
            if place is None:
                continue
            _, own_value, own_id = identity_of(self.records[place])
            if not (event_id and own_id) and (value == own_value or not (value and own_value)):
                self.records[place] = completed(self.records[place], value, event_id)
                self._index(place)
                return True
        return False

    def has_in_other_form(self, record: bytes) -> bool:
        """Return whether the event is there by its id, or as an earlier try."""
        stem, value, event_id = identity_of(record)
        if event_id:
            return self._has_id(event_id)
        return (stem[:-TIME_DIGITS], value) in self._lately_paid and time_of(stem) == self._arrival

    def _index(self, place: int) -> None:
        stem, value, event_id = identity_of(self.records[place])
        self._first_by_stem.setdefault(stem, place)
        if event_id:
            self._stems_by_id[event_id] = stem
        if value and not (event_id and (stem, value) in self._by_line):  # One without an id is the better match.
            self._by_line[stem, value] = place

    def _has_id(self, event_id: bytes) -> bool:
        return event_id in self._stems_by_id or event_id in self._stored_ids

    @cached_property
    def _stored_ids(self) -> set[bytes]:
        return set(event_ids_in(self._whole))
