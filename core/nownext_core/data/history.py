"""One user's events in their stored form: records end to end, oldest first. `codec` describes a record."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from nownext_core.data.codec import (
    EXTENSION,
    FIELD,
    RECORD,
    SHORTEST_RECORD,
    pack_event,
    time_of,
    timezone_of,
    unpack_event,
)
from nownext_core.data.duplicates import RETRY_WINDOW, Duplicates
from nownext_core.data.events import Event


class WriteStatus(StrEnum):
    """What became of an event that was sent to a store. The values are what add_events.lua returns."""

    ACCEPTED = "a"
    DUPLICATE = "d"
    REPEATED = "r"  # A duplicate, but the stored event has another time, item or type.
    TOO_OLD = "o"
    ERASED = "e"
    MERGED = "m"  # The user was merged into another, who should get the event.


class WriteRules(NamedTuple):
    """What decides a write, besides the events."""

    cap: int | None = None
    erased_at: int = -1  # Events up to this time are refused.
    arrival: int | None = None  # The time of those events, and only those, that came without one.
    evicts: bool = True  # If not, the new events get only the room that is free, and the newest of them come first.


_NO_RULES = WriteRules()


class Fields(NamedTuple):
    """The parts of some records, still as bytes. A request decodes only those that it needs."""

    item_ids: list[bytes]
    types: list[bytes]
    endings: list[bytes]  # The time, and any extension.

    def where(self, chosen: Iterable[int]) -> "Fields":
        positions = list(chosen)
        return Fields(*([column[position] for position in positions] for column in self))


@dataclass(frozen=True, slots=True)
class History:
    """A user's events, packed. The newest can be read from the end without touching the rest."""

    packed: bytes = b""

    @classmethod
    def of(cls, events: Iterable[Event]) -> "History":
        """Events at one time keep the order that they came in."""
        return cls(b"".join(map(pack_event, sorted(events, key=lambda event: event.time))))

    @classmethod
    def _joined(cls, records: list[bytes]) -> "History":
        return cls(RECORD.join([b"", *records]))

    def _records(self) -> list[bytes]:
        return self.packed.split(RECORD)[1:]

    def count(self) -> int:
        return self.packed.count(RECORD)

    @property
    def has_extensions(self) -> bool:
        return EXTENSION in self.packed

    @property
    def oldest_time(self) -> int:
        return time_of(self.packed.split(RECORD, 2)[1]) if self.packed else 0

    @property
    def newest_time(self) -> int:
        return time_of(self.packed) if self.packed else 0

    @property
    def newest_timezone(self) -> str | None:
        return timezone_of(self.packed)

    def newest(self, count: int) -> "History":
        """The newest records, which are this very object if it has no others."""
        if len(self.packed) <= count * SHORTEST_RECORD or not (older := len(self.packed.rsplit(RECORD, count)[0])):
            return self
        return History(self.packed[older:])

    def fields(self) -> Fields:
        parts = self.packed.replace(RECORD, FIELD).split(FIELD)
        return Fields(parts[1::3], parts[2::3], parts[3::3])

    def events(self) -> list[Event]:
        return list(map(unpack_event, *self.fields()))

    def until(self, time: int) -> "History":
        if self.newest_time <= time:
            return self
        records = self._records()
        return self._joined(records[: bisect_right(records, time, key=time_of)])

    def since(self, time: int) -> "History":
        if self.newest_time < time:
            return History()
        records = self._records()
        return self._joined(records[bisect_left(records, time, key=time_of) :])

    def without(self, item_id: str) -> "History":
        return History(re.sub(re.escape(RECORD + item_id.encode() + FIELD) + b"[^%b]*" % RECORD, b"", self.packed))

    def renamed(self, new_id: Callable[[bytes], bytes]) -> "History":
        """Return the same events, on other items."""
        parts = (record.partition(FIELD) for record in self._records())
        return self._joined([new_id(item_id) + FIELD + rest for item_id, _, rest in parts])

    def merged(self, new: "History", rules: WriteRules = _NO_RULES) -> tuple["History", str]:
        """This history with the new events in place, and the WriteStatus of each. add_events.lua does the same."""
        records = self._records()
        # Only records from about the first new time on can equal a new one, or have to move.
        reach = new.oldest_time if rules.arrival is None else min(new.oldest_time, rules.arrival - RETRY_WINDOW)
        first = bisect_left(records, reach, key=time_of)
        known = Duplicates(records[first:], self.packed, rules.arrival)
        room = None if rules.cap is None else max(rules.cap - len(records), 0)
        # Ties at a full history's start are refused too, or loading a log again would swap them back and forth.
        retained_from = time_of(records[0]) if room == 0 else -1
        statuses = [_admit(record, known, rules.erased_at, retained_from) for record in new._records()]

        ending = known.records[: len(records) - first]
        positions = [position for position, status in enumerate(statuses) if status == WriteStatus.ACCEPTED]
        accepted = dict(zip(known.records[len(ending) :], positions, strict=True))
        if room is not None and not rules.evicts:
            for record in list(accepted)[: max(len(accepted) - room, 0)]:
                statuses[accepted.pop(record)] = WriteStatus.TOO_OLD
        records[first:] = sorted([*ending, *accepted], key=time_of)
        excess = max(len(records) - rules.cap, 0) if accepted and rules.cap else 0
        for record in records[:excess]:
            if record in accepted:
                statuses[accepted[record]] = WriteStatus.TOO_OLD
        return self._joined(records[excess:]), "".join(statuses)


def _admit(record: bytes, known: Duplicates, erased_at: int, retained_from: int) -> WriteStatus:
    time = time_of(record)
    if time <= erased_at:
        return WriteStatus.ERASED
    if known.absorb(record):
        return WriteStatus.DUPLICATE
    if known.has_in_other_form(record):
        return WriteStatus.REPEATED
    if time <= retained_from:
        return WriteStatus.TOO_OLD
    known.add(record)
    return WriteStatus.ACCEPTED
