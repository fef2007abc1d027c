"""The stored form of one event, which is the same in every store.

    FF item FE type FE time [FD tag text]... [FD]

The bytes FF, FE and FD never occur in UTF-8, so texts need no escaping. The default type is empty. The time is
milliseconds, in twelve hex digits. All up to there is the record's stem.

An extension may follow: each optional field as a one-letter tag and its text, and then a closing FD. A reader skips
tags that it does not know, and a writer keeps them, so a new field needs no new format.
"""

import re

from nownext_core.data.events import DEFAULT_TYPE, Event

RECORD, FIELD, EXTENSION = b"\xff", b"\xfe", b"\xfd"
TIME_DIGITS, SHORTEST_RECORD = 12, 16
_VALUE, _TIMEZONE, _EVENT_ID = b"v", b"z", b"i"
_EVENT_IDS = re.compile(b"%b%b([^%b]+)" % (EXTENSION, _EVENT_ID, EXTENSION))


def pack_type(name: str) -> bytes:
    return b"" if name == DEFAULT_TYPE else name.encode()


def pack_record(item_id: bytes, packed_type: bytes, time: int, extension: bytes = b"") -> bytes:
    return b"\xff%b\xfe%b\xfe%012x%b" % (item_id, packed_type, time, extension)


def pack_extension(value: float | None, timezone: str | None, event_id: str | None) -> bytes:
    fields = b"" if value is None else EXTENSION + _VALUE + repr(value).removesuffix(".0").encode()
    if timezone:
        fields += EXTENSION + _TIMEZONE + timezone.encode()
    if event_id:
        fields += EXTENSION + _EVENT_ID + event_id.encode()
    return fields and fields + EXTENSION


def pack_event(event: Event) -> bytes:
    extension = pack_extension(event.value, event.timezone, event.event_id)
    return pack_record(event.item_id.encode(), pack_type(event.type), event.time, extension)


def unpack_event(item_id: bytes, packed_type: bytes, ending: bytes) -> Event:
    """`ending` is what follows a record's second FE: the time, and any extension."""
    stem = item_id.decode(), int(ending[:TIME_DIGITS], 16), packed_type.decode() or DEFAULT_TYPE
    if len(ending) == TIME_DIGITS:
        return Event(*stem)
    fields = {field[:1]: field[1:].decode() for field in ending.split(EXTENSION)[1:-1]}
    value = float(fields[_VALUE]) if _VALUE in fields else None
    return Event(*stem, value, fields.get(_TIMEZONE), fields.get(_EVENT_ID))


def timezone_of(packed: bytes) -> str | None:
    """Of the last of these records that has one."""
    start = packed.rfind(EXTENSION + _TIMEZONE) + 2
    return packed[start : packed.index(EXTENSION, start)].decode() if start > 1 else None


def identity_of(record: bytes) -> tuple[bytes, bytes, bytes]:
    """Return a record's stem, value and event id. A field that it lacks is empty."""
    if not record.endswith(EXTENSION):
        return record, b"", b""
    stem, *extension = record.split(EXTENSION)
    fields = {field[:1]: field[1:] for field in extension}
    value = fields.get(_VALUE, b"")
    return stem, b"0" if value == b"-0" else value, fields.get(_EVENT_ID, b"")


def completed(record: bytes, value: bytes, event_id: bytes) -> bytes:
    """Return the record with this value and event id, where it has none of its own."""
    _, own_value, own_id = identity_of(record)
    added = b""
    if value and not own_value:
        added += EXTENSION + _VALUE + value
    if event_id and not own_id:
        added += EXTENSION + _EVENT_ID + event_id
    return record.removesuffix(EXTENSION) + added + EXTENSION if added else record


def event_ids_in(packed: bytes) -> list[bytes]:
    return _EVENT_IDS.findall(packed)


def time_of(record: bytes) -> int:
    """The time of a record, or of the last of several."""
    start = record.rindex(FIELD) + 1
    return int(record[start : start + TIME_DIGITS], 16)
