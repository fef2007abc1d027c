"""Reading a store's records and histories into the form that the live index takes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nownext_core.data.codec import FIELD, RECORD
from nownext_core.data.columns import StoredColumns
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import Fields, History
from nownext_core.data.recent import MARK_BYTES, MERGE, user_mark
from nownext_core.recommend.evidence.index import Events, mark_number
from nownext_core.util.arrays import Ints


class Changes(NamedTuple):
    """What some records of the feed say. Users are given by their `mark_number`."""

    events: Events
    erased: Ints
    visitors: Ints  # Each of them once.
    merged_into: Ints  # For each visitor, the user who has their events in the end.


def changes_of(records: Sequence[bytes]) -> Changes:
    events = [record for record in records if RECORD in record]
    others = [record for record in records if RECORD not in record]
    parts = FIELD.join(events).replace(RECORD, FIELD).split(FIELD) if events else []
    fields = Fields(parts[1::4], parts[2::4], parts[3::4])
    erased = [record for record in others if len(record) == MARK_BYTES]
    owners = _owners([record for record in others if MERGE in record])
    return Changes(
        events=_events(_numbers(parts[0::4]), fields),
        erased=_numbers(erased),
        visitors=_numbers(list(owners)),
        merged_into=_numbers(list(owners.values())),
    )


def events_of_histories(histories: Mapping[str, History]) -> Events:
    """Return the events of these histories, which are given by user id. A placeholder's are left out."""
    kept = {user_id: history for user_id, history in histories.items() if not is_placeholder(user_id)}
    counts = np.array([history.count() for history in kept.values()], dtype=np.int64)
    marks = _numbers([user_mark(user_id) for user_id in kept]).repeat(counts)
    return _events(marks, History(b"".join(history.packed for history in kept.values())).fields())


def _numbers(marks: Sequence[bytes]) -> Ints:
    return np.fromiter(map(mark_number, marks), np.int64, len(marks))


def _events(marks: Ints, fields: Fields) -> Events:
    numbers: dict[bytes, int] = {}
    items = np.array([numbers.setdefault(item_id, len(numbers)) for item_id in fields.item_ids], dtype=np.int64)
    columns = StoredColumns(fields)
    type_names, types = columns.type_labels
    return Events(marks, items, types, columns.times, [item_id.decode() for item_id in numbers], type_names)


def _owners(merges: Sequence[bytes]) -> dict[bytes, bytes]:
    """Return the last user of each visitor's chain of merges."""
    links: dict[bytes, bytes] = {}

    def owner_of(mark: bytes) -> bytes:
        while mark in links:
            mark = links[mark]
        return mark

    for record in merges:
        into, visitor = record.split(MERGE)
        if visitor != owner_of(into):  # That would make a circle.
            links.setdefault(visitor, owner_of(into))
    return {visitor: owner_of(visitor) for visitor in links}
