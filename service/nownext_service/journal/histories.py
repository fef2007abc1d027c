"""A journal's events, user by user."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from nownext_core.data.events import Event
from nownext_core.data.fields import OPTIONAL_FIELDS
from nownext_core.data.history import History
from nownext_service.journal.errors import journal_errors
from nownext_service.journal.snapshot import Snapshot

EVENT_FIELDS = ", ".join(["item_id", "epoch_ms(timestamp)", "type", *(field.name for field in OPTIONAL_FIELDS)])


class Part(NamedTuple):
    """Some of one user's events."""

    user_id: str
    is_from_visitor: bool  # A merge or `load` brought them, so they must not push the user's own out.
    history: History


def parts_of(snapshot: Snapshot, events: str, size: int) -> Iterator[list[Part]]:
    """Yield a table's events, so many at a time. A user's own come first, and the oldest of those first."""
    with journal_errors():
        found = snapshot.db.cursor().execute(
            f"""SELECT owner, merged_at NOTNULL AND (recorded_at < merged_at OR NOT posted) AS is_from_visitor,
                    {EVENT_FIELDS}
                FROM {events}
                ORDER BY owner, is_from_visitor, timestamp, recorded_at"""
        )
        while rows := found.fetchmany(size):
            yield [
                Part(user_id, is_from_visitor, History.of(Event(*row[2:]) for row in own))
                for (user_id, is_from_visitor), own in groupby(rows, itemgetter(0, 1))
            ]
