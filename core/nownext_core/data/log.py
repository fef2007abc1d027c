"""A log as columns. Those of a long log are mapped from disk, so work on all of its events goes part by part."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from operator import getitem, itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import Labels, type_key
from nownext_core.data.fields import TIMEZONE, VALUE, OptionalField
from nownext_core.data.timezones import filled_timezones
from nownext_core.errors import NownextError
from nownext_core.util import disk
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.disk import in_parts, joined, looked_up, on_disk, slices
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


def counts_of(numbers: Ints, size: int, chosen: Bools | None = None) -> Ints:
    """Return how often each number below `size` is among the chosen ones."""
    counts = np.zeros(size, dtype=np.int64)
    for rows in slices(len(numbers)):
        counts += np.bincount(numbers[rows] if chosen is None else numbers[rows][chosen[rows]], minlength=size)
    return counts


def without_unused(names: list[str], numbers: Ints) -> tuple[list[str], Ints]:
    used = counts_of(numbers, len(names)) > 0
    return (names, numbers) if used.all() else (list(compress(names, used)), looked_up(np.cumsum(used) - 1, numbers))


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
        if (zones := self.labels(TIMEZONE)) is None:
            return self
        numbers = self.by_users(lambda part: filled_timezones(part.timezone_labels, part.users).numbers)
        return self.with_column(TIMEZONE, Labels(zones.names, numbers))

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
        return np.append(False, (self.times[1:] == self.times[:-1]) & (self.users[1:] == self.users[:-1]))

    @cached_property
    def sorted_times(self) -> Ints:
        return on_disk(np.sort(self.times))

    @cached_property
    def clocks(self) -> NDArray[np.int32]:
        """For each event, the number of everyone's events up to its time."""

        def count(times: Ints) -> NDArray[np.int32]:
            order = times.argsort()  # Searches in order are far quicker.
            counts = np.empty(len(times), dtype=np.int32)
            counts[order] = self.sorted_times.searchsorted(times[order], side="right")
            return counts

        return in_parts(count, self.times)

    @property
    def span(self) -> int:
        return int(self.times.max() - self.times.min())

    @cached_property
    def first_interactions(self) -> NDArray[np.int32]:
        """For each event, the position of its user's first event on its item."""

        def within(part: Log) -> Ints:
            pairs = part.users * len(part.item_ids) + part.items
            _, firsts, places = np.unique(pairs, return_index=True, return_inverse=True)
            return firsts[places]

        return joined((events.start + within(part)).astype(np.int32) for events, part in self.parts())

    def repeat_share(self, chosen: Bools | slice = slice(None)) -> float:
        """The share of events whose user had interacted with the item before."""
        return float((self.first_interactions < np.arange(len(self), dtype=np.int32))[chosen].mean())

    def item_counts(self, chosen: Bools) -> Ints:
        return counts_of(self.items, len(self.item_ids), chosen)

    def shares_later(self, chosen: Bools) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """Yield each part's positions, and for its chosen events the share of all chosen events that are newer."""
        up_to = np.zeros(len(self) + 1, dtype=np.int32)
        for events in slices(len(self)):
            np.add.at(up_to, self.clocks[events][chosen[events]], np.int32(1))
        np.cumsum(up_to, dtype=np.int32, out=up_to)
        for events in slices(len(self)):
            yield events, 1 - up_to[self.clocks[events][chosen[events]]] / up_to[-1]

    def recent_popularity(self, chosen: Bools | None = None) -> Floats:
        """Events for each item. An event's weight halves with every twentieth of the log that follows it."""
        chosen = np.ones(len(self), dtype=bool) if chosen is None else chosen
        counts = np.zeros(len(self.item_ids))
        for events, shares in self.shares_later(chosen):
            np.add.at(counts, self.items[events][chosen[events]], 0.5 ** (20 * shares))
        return counts.astype(np.float32)

    def newest(self, chosen: Bools, count: int) -> Bools:
        """Return which events are the newest so many of the chosen ones, or have the time of one of those."""
        if np.count_nonzero(chosen) <= count:
            return chosen
        times = self.times[chosen]
        times.partition(-count)
        newest: Bools = chosen & (self.times >= times[-count])
        return newest

    def parts(self, size: int | None = None) -> Iterator[tuple[slice, "Log"]]:
        """Yield logs of whole users, with about `size` events each, and their positions. All keep the list of items."""
        firsts = np.unique(self.users[:: size or disk.PART]).tolist()
        if len(firsts) <= 1:
            yield slice(0, len(self)), self
            return
        for first, end in pairwise([*firsts, len(self.user_ids)]):
            events = slice(int(self.offsets[first]), int(self.offsets[end]))
            part = self._with_columns(itemgetter(events))
            yield events, replace(part, user_ids=self.user_ids[first:end], users=part.users - first)

    def by_users(self, function: "Callable[[Log], NDArray[Any]]") -> NDArray[Any]:
        """Return function(log), for a function that treats each user by themselves."""
        return joined(function(part) for _, part in self.parts())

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

    def where(self, kept: Bools) -> "Log":
        """Only these events, with only their users and items."""
        log = self if kept.all() else self._with_columns(lambda column: in_parts(getitem, column, kept))
        user_ids, users = without_unused(log.user_ids, log.users)
        item_ids, items = without_unused(log.item_ids, log.items)
        if users is self.users and items is self.items:
            return self
        return replace(log, user_ids=user_ids, item_ids=item_ids, users=users, items=items)

    def _with_columns(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> "Log":
        def changed(column: Any) -> Any:
            return Labels(column.names, change(column.numbers)) if isinstance(column, Labels) else change(column)

        return replace(
            self,
            users=change(self.users),
            items=change(self.items),
            times=change(self.times),
            types=change(self.types),
            optional={field: changed(column) for field, column in self.optional.items()},
            returns=self.returns and changed(self.returns),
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
