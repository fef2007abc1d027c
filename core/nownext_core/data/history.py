"""One user's events in their stored form, which is the same in every store.

A history is records end to end, oldest first. A record is

    FF item FE type FE time

The bytes FF and FE never occur in UTF-8, so ids need no escaping, and the newest records can be read from the
end without touching the rest. The default type is empty. The time is milliseconds, in twelve hex digits.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from nownext_core.data.events import DEFAULT_TYPE, Event

RECORD = b"\xff"
FIELD = b"\xfe"
_TIME_DIGITS = 12


class Outcome(StrEnum):
    """What became of an event. The values are what add_events.lua returns."""

    ACCEPTED = "a"
    DUPLICATE = "d"
    TOO_OLD = "o"
    ERASED = "e"


def pack_type(name: str) -> bytes:
    return b"" if name == DEFAULT_TYPE else name.encode()


def pack_record(item_id: bytes, packed_type: bytes, time: int) -> bytes:
    return b"\xff%b\xfe%b\xfe%012x" % (item_id, packed_type, time)


def _time(record: bytes) -> int:
    return int(record[-_TIME_DIGITS:], 16)


@dataclass(frozen=True, slots=True)
class History:
    packed: bytes = b""

    @classmethod
    def of(cls, events: Iterable[Event]) -> "History":
        """Events at one time keep the order that they came in."""
        ordered = sorted(events, key=lambda event: event.time)
        return cls(b"".join(pack_record(item_id.encode(), pack_type(kind), time) for item_id, time, kind in ordered))

    @classmethod
    def _joined(cls, records: list[bytes]) -> "History":
        return cls(RECORD.join([b"", *records]))

    def _records(self) -> list[bytes]:
        return self.packed.split(RECORD)[1:]

    @property
    def newest_time(self) -> int:
        return _time(self.packed) if self.packed else 0

    def columns(self, newest: int | None = None) -> tuple[list[bytes], list[bytes], list[bytes]]:
        """The item ids, packed types and hex times of all events, or of the newest few."""
        packed = self.packed if newest is None else self.packed[len(self.packed.rsplit(RECORD, newest)[0]) :]
        fields = packed.replace(RECORD, FIELD).split(FIELD)
        return fields[1::3], fields[2::3], fields[3::3]

    def events(self) -> list[Event]:
        return [
            Event(item_id.decode(), int(time, 16), kind.decode() or DEFAULT_TYPE)
            for item_id, kind, time in zip(*self.columns(), strict=True)
        ]

    def until(self, time: int) -> "History":
        if self.newest_time <= time:
            return self
        records = self._records()
        return self._joined(records[: bisect_right(records, time, key=_time)])

    def since(self, time: int) -> "History":
        if self.newest_time < time:
            return History()
        records = self._records()
        return self._joined(records[bisect_left(records, time, key=_time) :])

    def merged(self, new: "History", cap: int | None = None, erased_at: int = -1) -> tuple["History", str]:
        """This history with the new events in place, and the Outcome of each. add_events.lua is its twin."""
        records = self._records()
        # Ties at a full history's start are refused too, or loading a log again would swap them back and forth.
        retained_from = _time(records[0]) if cap is not None and len(records) >= cap else -1
        present = set(records)
        outcomes, accepted = [], {}
        for position, record in enumerate(new._records()):
            if _time(record) <= erased_at:
                outcomes.append(Outcome.ERASED)
            elif record in present:
                outcomes.append(Outcome.DUPLICATE)
            elif _time(record) <= retained_from:
                outcomes.append(Outcome.TOO_OLD)
            else:
                outcomes.append(Outcome.ACCEPTED)
                present.add(record)
                accepted[record] = position
        if not accepted:
            return self, "".join(outcomes)
        records = sorted([*records, *accepted], key=_time)
        excess = 0 if cap is None else max(len(records) - cap, 0)
        for record in records[:excess]:
            if record in accepted:
                outcomes[accepted[record]] = Outcome.TOO_OLD
        return self._joined(records[excess:]), "".join(outcomes)
