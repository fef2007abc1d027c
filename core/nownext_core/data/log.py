"""A log in memory, as columns."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import Labels, type_key
from nownext_core.data.fields import TIMEZONE, VALUE, OptionalField
from nownext_core.data.timezones import filled_timezones
from nownext_core.errors import NownextError
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.progress import counted

# One optional field of every event. An event without it has NaN, or number 0, which is the empty text.
Column = NDArray[np.float64] | Labels


@dataclass(frozen=True)
class Reading:
    """How a file was understood."""

    columns: dict[str, str]  # By role, the file's own name.
    skipped: dict[str, int]  # Rows that gave nothing, by reason.
    notes: list[str]
    header: Sequence[str] = ()

    def describe(self, counts: str) -> str:
        skipped = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        return "\n".join([f"{counts}; rows skipped: {skipped}" if skipped else counts, *self.notes])


def without_unused(names: list[str], numbers: Ints) -> tuple[list[str], Ints]:
    used = np.bincount(numbers, minlength=len(names)) > 0
    return (names, numbers) if used.all() else (list(compress(names, used)), (np.cumsum(used) - 1)[numbers])


def has_content(column: Column) -> bool:
    """Return whether a column holds a number, or lists a text."""
    return len(column.names) > 1 if isinstance(column, Labels) else not np.isnan(column).all()


@dataclass(frozen=True)
class Log:
    """Distinct events, sorted by user, then time, then arrival. The columns index the lists."""

    user_ids: list[str]
    item_ids: list[str]
    type_names: list[str]
    users: Ints
    items: Ints
    times: Ints
    types: Ints
    reading: Reading
    # Only the fields that the log has, so that the others take no memory.
    optional: Mapping[OptionalField, Column] = dataclasses.field(default_factory=dict)
    returns: Labels | None = None  # For a row with a negative quantity, the type that its file gave it. Else "".

    def __len__(self) -> int:
        return len(self.times)

    @property
    def type_labels(self) -> Labels:
        return Labels(self.type_names, self.types)

    def labels(self, field: OptionalField) -> Labels | None:
        """Return the column of an optional text field, if the log has it."""
        column = self.optional.get(field)
        return column if isinstance(column, Labels) else None

    def with_column(self, field: OptionalField, column: Column) -> "Log":
        return replace(self, optional={**self.optional, field: column})

    def without_column(self, field: OptionalField) -> "Log":
        return replace(self, optional={other: column for other, column in self.optional.items() if other != field})

    @property
    def timezone_labels(self) -> Labels:
        return self.labels(TIMEZONE) or Labels([""], np.broadcast_to(np.int64(0), len(self)))

    def with_timezones_filled(self) -> "Log":
        zones = self.labels(TIMEZONE)
        return self if zones is None else self.with_column(TIMEZONE, filled_timezones(zones, self.users))

    @property
    def values(self) -> NDArray[np.float64]:
        column = self.optional.get(VALUE)
        return column if isinstance(column, np.ndarray) else np.broadcast_to(np.nan, len(self))

    @cached_property
    def offsets(self) -> Ints:
        """User u owns the events from offsets[u] up to offsets[u + 1]."""
        return np.searchsorted(self.users, np.arange(len(self.user_ids) + 1))

    @cached_property
    def tied(self) -> Bools:
        """Which events share their time with the same user's event before."""
        return np.concatenate([[False], (np.diff(self.times) == 0) & (np.diff(self.users) == 0)])

    @property
    def span(self) -> int:
        return int(self.times.max() - self.times.min())

    @cached_property
    def first_interactions(self) -> Ints:
        """For each event, the position of its user's first event on its item."""
        pairs = self.users * len(self.item_ids) + self.items
        _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
        return firsts[places]

    def repeat_share(self, chosen: Bools | slice = slice(None)) -> float:
        """The share of events whose user had interacted with the item before."""
        return float((self.first_interactions < np.arange(len(self)))[chosen].mean())

    def recent_popularity(self, chosen: Bools | slice = slice(None)) -> Floats:
        """Events for each item. An event's weight halves with every twentieth of the log that follows it."""
        times = self.times[chosen]
        share_later = 1 - np.searchsorted(np.sort(times), times, side="right") / len(times)
        counts = np.bincount(self.items[chosen], 0.5 ** (20 * share_later), len(self.item_ids))
        return counts.astype(np.float32)

    def of_types(self, names: list[str] | None) -> "Log":
        """Only the events of these types, with only their users and items."""
        if names is None:
            return self
        present = list(map(type_key, self.type_names))
        kept = np.isin(present, list(map(type_key, names)))[self.types]
        if absent := [name for name in names if type_key(name) not in present]:
            raise NownextError(
                f"The log has no events of type {', '.join(absent)}. "
                f"Its types are {', '.join(self.type_names[:20])}. Check --types and --type-col."
            )
        return self.where(kept)

    def where(self, kept: Bools | slice) -> "Log":
        """Only these events, with only their users and items."""
        user_ids, users = without_unused(self.user_ids, self.users[kept])
        item_ids, items = without_unused(self.item_ids, self.items[kept])
        return replace(
            self,
            user_ids=user_ids,
            item_ids=item_ids,
            users=users,
            items=items,
            times=self.times[kept],
            types=self.types[kept],
            optional={
                field: column.where(kept) if isinstance(column, Labels) else column[kept]
                for field, column in self.optional.items()
            },
            returns=self.returns and self.returns.where(kept),
        )

    def fingerprint(self) -> str:
        """The same for the same events, however their file was saved."""
        digest = hashlib.sha256(json.dumps([self.user_ids, self.item_ids]).encode())
        for column in (self.users, self.items, self.times):
            digest.update(np.ascontiguousarray(column, dtype="<i8").data)
        return digest.hexdigest()[:16]

    def describe(self) -> str:
        counts = counted(len(self), "event"), counted(len(self.user_ids), "user"), counted(len(self.item_ids), "item")
        return self.reading.describe(", ".join(counts))
