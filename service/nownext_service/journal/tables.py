"""The journal's tables, and their rows as a writer makes them. In a row, every time is in microseconds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from nownext_core.data.events import Event
from nownext_core.data.fields import OPTIONAL_FIELDS
from nownext_core.data.times import now_in_microseconds
from nownext_core.logs.records import EVENT_COLUMNS
from nownext_service.store.erasures import Erasure

MICROSECONDS = 1000  # In a millisecond.
TIME = "TIMESTAMPTZ"

Row = dict[str, object]  # A column that is left out is null.
SentEvent = tuple[str, Event, str | None]  # The id that it came with, the event, and its request_id.


@dataclass(frozen=True, eq=False)
class Table:
    """One kind of record. Each has a `timestamp`, by which its files are sorted and named."""

    name: str
    columns: dict[str, str]  # With their DuckDB types.

    @property
    def selection(self) -> str:
        return ", ".join(f'"{name}"' for name in self.columns)


EVENTS = Table("events", {**EVENT_COLUMNS, "request_id": "VARCHAR", "recorded_at": TIME, "posted": "BOOLEAN"})
LISTS = Table(
    "lists",
    {
        "request_id": "VARCHAR",
        "timestamp": TIME,
        "user_id": "VARCHAR",
        "route": "VARCHAR",
        "scenario": "VARCHAR",
        "experiment": "VARCHAR",
        "arm": "VARCHAR",
        "model": "VARCHAR",
        "model_version": "VARCHAR",
        "model_items": "INTEGER",
        "source": "VARCHAR",
        "item_count": "INTEGER",
        "item_ids": "VARCHAR[]",
    },
)
MERGES = Table("merges", {"from_user_id": "VARCHAR", "into_user_id": "VARCHAR", "timestamp": TIME})
ERASURES = Table("erasures", {"user_hash": "VARCHAR", "bucket": "INTEGER", "timestamp": TIME, "until": TIME})
TABLES = ERASURES, MERGES, EVENTS, LISTS  # What changes the meaning of other records is published first.
_OPTIONAL = [(field.name, Event._fields.index(field.name)) for field in OPTIONAL_FIELDS]


def event_rows(events: Sequence[SentEvent], *, posted: bool = False) -> list[Row]:
    """Return rows whose `recorded_at` rises, because that keeps the order of events that have one time."""
    rows = []
    for recorded_at, (user_id, event, request_id) in enumerate(events, now_in_microseconds() - len(events) + 1):
        row: Row = {
            "user_id": user_id,
            "item_id": event.item_id,
            "timestamp": event.time * MICROSECONDS,
            "type": event.type,
            "recorded_at": recorded_at,
            "posted": posted,
        }
        for name, position in _OPTIONAL:
            if event[position] is not None:
                row[name] = event[position]
        if request_id is not None:
            row["request_id"] = request_id
        rows.append(row)
    return rows


def merge_row(visitor: str, user_id: str, time: int) -> Row:
    return {"from_user_id": visitor, "into_user_id": user_id, "timestamp": time}


def erasure_rows(erasures: Iterable[Erasure], time: int | None = None) -> list[Row]:
    """`time` is that of the request. A store's own marks do not tell it, and count as made at their `until`."""
    return [
        {"user_hash": mark, "bucket": bucket, "timestamp": time or until * MICROSECONDS, "until": until * MICROSECONDS}
        for mark, bucket, until in erasures
    ]


def at(milliseconds: int) -> str:
    """Return a time as SQL."""
    return f"make_timestamptz({milliseconds * MICROSECONDS:d})"
