"""The stored form of one event, which is the same in every store.

    FF item FE type FE time [FD tag text]... [FD]

The bytes FF, FE and FD never occur in UTF-8, so texts need no escaping. The default type is empty. The time is
milliseconds, in twelve hex digits. All up to there is the record's stem.

An extension may follow: each optional field as a one-letter tag and its text, and then a closing FD. A reader skips
tags that it does not know, and a writer keeps them, so a new field needs no new format.
"""

import re
from collections.abc import Iterable
from math import isnan
from typing import Any

from nownext_core.data.events import DEFAULT_TYPE, Event
from nownext_core.data.fields import EVENT_ID, OPTIONAL_FIELDS, TIMEZONE, VALUE, OptionalField

RECORD, FIELD, EXTENSION = b"\xff", b"\xfe", b"\xfd"
TIME_DIGITS, SHORTEST_RECORD = 12, 16
_EVENT_IDS = re.compile(b"%b%b([^%b]+)" % (EXTENSION, EVENT_ID.tag, EXTENSION))
_NO_FIELDS = (None,) * len(OPTIONAL_FIELDS)
# What each event needs of the table is worked out once.
_PACKING = [(Event._fields.index(field.name), EXTENSION + field.tag, field.is_number) for field in OPTIONAL_FIELDS]
_UNPACKING = {field.tag: (Event._fields.index(field.name), field.parse) for field in OPTIONAL_FIELDS}


def pack_type(name: str) -> bytes:
    return b"" if name == DEFAULT_TYPE else name.encode()


def pack_record(item_id: bytes, packed_type: bytes, time: int, extension: bytes = b"") -> bytes:
    return b"\xff%b\xfe%b\xfe%012x%b" % (item_id, packed_type, time, extension)


def pack_event(event: Event) -> bytes:
    fields = b""
    for position, start, is_number in _PACKING:
        content: Any = event[position]
        if content is not None and content != "":
            fields += start + (_number_text(content) if is_number else content).encode()
    return pack_record(event.item_id.encode(), pack_type(event.type), event.time, fields and fields + EXTENSION)


def pack_numbers(field: OptionalField, numbers: Iterable[float]) -> list[bytes]:
    """Return this field's part of each event's extension. NaN gives an empty part."""
    start = EXTENSION + field.tag
    return [b"" if isnan(number) else start + _number_text(number).encode() for number in numbers]


def pack_texts(field: OptionalField, texts: Iterable[str]) -> list[bytes]:
    """Return this field's part of each event's extension. The empty text gives an empty part."""
    start = EXTENSION + field.tag
    return [start + text.encode() if text else b"" for text in texts]


def _number_text(number: float) -> str:
    return repr(number).removesuffix(".0")


def unpack_event(item_id: bytes, packed_type: bytes, ending: bytes) -> Event:
    """Decode a record's parts. `ending` is what follows its second FE: the time, and any extension."""
    stem = item_id.decode(), int(ending[:TIME_DIGITS], 16), packed_type.decode() or DEFAULT_TYPE
    if len(ending) == TIME_DIGITS:
        return Event(*stem)
    contents: list[Any] = [*stem, *_NO_FIELDS]
    for part in ending.split(EXTENSION)[1:-1]:
        if known := _UNPACKING.get(part[:1]):
            position, parse = known
            contents[position] = parse(part[1:].decode())
    return Event(*contents)


def timezone_of(packed: bytes) -> str | None:
    """Return the time zone of the last of these records that has one."""
    start = packed.rfind(EXTENSION + TIMEZONE.tag) + 2
    return packed[start : packed.index(EXTENSION, start)].decode() if start > 1 else None


def identity_of(record: bytes) -> tuple[bytes, bytes, bytes]:
    """Return a record's stem, value and event id. A field that it lacks is empty."""
    if not record.endswith(EXTENSION):
        return record, b"", b""
    stem, *extension = record.split(EXTENSION)
    fields = {field[:1]: field[1:] for field in extension}
    value = fields.get(VALUE.tag, b"")
    return stem, b"0" if value == b"-0" else value, fields.get(EVENT_ID.tag, b"")


def completed(record: bytes, value: bytes, event_id: bytes) -> bytes:
    """Return the record with this value and event id, where it has none of its own."""
    _, own_value, own_id = identity_of(record)
    added = b""
    if value and not own_value:
        added += EXTENSION + VALUE.tag + value
    if event_id and not own_id:
        added += EXTENSION + EVENT_ID.tag + event_id
    return record.removesuffix(EXTENSION) + added + EXTENSION if added else record


def event_ids_in(packed: bytes) -> list[bytes]:
    return _EVENT_IDS.findall(packed)


def time_of(record: bytes) -> int:
    """The time of a record, or of the last of several."""
    start = record.rindex(FIELD) + 1
    return int(record[start : start + TIME_DIGITS], 16)
