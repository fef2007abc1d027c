"""The stored form of one event, which is the same in every store.

    FF item FE type FE time [FD tag text]... [FD]

The bytes FF, FE and FD never occur in UTF-8, so texts need no escaping. The default type is empty. The time is
milliseconds, in twelve hex digits. All up to there is the event's identity.

An extension may follow: each optional field as a one-letter tag and its text, and then a closing FD. A reader skips
tags that it does not know, and a writer keeps them, so a new field needs no new format. Store format 1 has no
extensions. Its readers take the last twelve bytes for the time, so the closing FD makes them fail and not misread.
"""

from nownext_core.data.events import DEFAULT_TYPE, Event

RECORD, FIELD, EXTENSION = b"\xff", b"\xfe", b"\xfd"
TIME_DIGITS, SHORTEST_RECORD = 12, 16
_VALUE, _TIMEZONE = b"v", b"z"


def pack_type(name: str) -> bytes:
    return b"" if name == DEFAULT_TYPE else name.encode()


def pack_record(item_id: bytes, packed_type: bytes, time: int, extension: bytes = b"") -> bytes:
    return b"\xff%b\xfe%b\xfe%012x%b" % (item_id, packed_type, time, extension)


def pack_extension(value: float | None, timezone: str | None) -> bytes:
    fields = b"" if value is None else EXTENSION + _VALUE + repr(value).removesuffix(".0").encode()
    if timezone:
        fields += EXTENSION + _TIMEZONE + timezone.encode()
    return fields and fields + EXTENSION


def pack_event(event: Event) -> bytes:
    extension = pack_extension(event.value, event.timezone)
    return pack_record(event.item_id.encode(), pack_type(event.type), event.time, extension)


def unpack_event(item_id: bytes, packed_type: bytes, ending: bytes) -> Event:
    """`ending` is what follows a record's second FE: the time, and any extension."""
    identity = item_id.decode(), int(ending[:TIME_DIGITS], 16), packed_type.decode() or DEFAULT_TYPE
    if len(ending) == TIME_DIGITS:
        return Event(*identity)
    fields = {field[:1]: field[1:].decode() for field in ending.split(EXTENSION)[1:-1]}
    return Event(*identity, float(fields[_VALUE]) if _VALUE in fields else None, fields.get(_TIMEZONE))


def timezone_of(packed: bytes) -> str | None:
    """Of the last of these records that has one."""
    start = packed.rfind(EXTENSION + _TIMEZONE) + 2
    return packed[start : packed.index(EXTENSION, start)].decode() if start > 1 else None


def identity_of(record: bytes) -> bytes:
    return record.partition(EXTENSION)[0]


def time_of(record: bytes) -> int:
    """The time of a record, or of the last of several."""
    start = record.rindex(FIELD) + 1
    return int(record[start : start + TIME_DIGITS], 16)
