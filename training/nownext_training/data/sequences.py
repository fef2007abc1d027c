"""From a log to training batches: windows of history, packed so that next to nothing is padding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nownext_core.data.log import Log
from nownext_core.data.splits import step_starts
from nownext_core.model.schema import EVENT_COLUMNS, ITEMS, REQUEST, TIMES, TYPES
from nownext_core.util.arrays import Bools, Floats, Ints, expand_ranges
from nownext_core.util.disk import GrowingArray, in_parts
from nownext_training.model.positions import Positions
from nownext_training.settings import Settings

_LEAST_CHANCE = 0.05


class Batch(NamedTuple):
    """The tensors of one training step."""

    inputs: dict[str, Tensor]  # Each column but the times, [rows, length]. A row holds several windows end to end.
    at: Positions
    visible: Tensor  # [rows, 1, length, length]; causal, and within one window.
    sources: Tensor  # [targets]; the flat position that predicts each target.
    targets: Tensor  # [targets]


class Sequences:
    """The training events of every user, from which each epoch's batches are cut."""

    def __init__(
        self, log: Log, item_numbers: Ints, training: Bools, settings: Settings, learned_until: int = 0
    ) -> None:
        """`item_numbers` has one for each of the log's items. The `training` events lead each user's history.

        An epoch takes only the share `replay` of the windows that have no target after `learned_until`.
        """
        self.settings = settings
        self._learned_until = learned_until
        self._log = log
        self._numbers = item_numbers
        self._training = training
        self.times = log.times
        self._columns = {
            name: _column(log, name, settings) for name in settings.inputs.events if name not in (ITEMS, TIMES)
        }
        self._chances = _chances(log, training, settings)
        target_counts, targets_before, starts, ends = (GrowingArray() for _ in range(4))
        targets_before.append(sums := np.zeros(1))
        for events, part in log.parts():
            counts = _target_counts(part, training[events], settings)
            target_counts.append(counts)
            expected = counts if self._chances is None else counts * np.roll(self._chances[events], -1)
            targets_before.append(sums := np.cumsum(np.append(sums[-1], expected))[1:])
            sources = np.flatnonzero(counts)
            last_sources = sources[np.diff(part.users[sources], append=-1) != 0]
            starts.append(events.start + part.offsets[part.users[last_sources]])
            ends.append(events.start + last_sources + 1)
        self.target_counts = target_counts.finish()
        self._targets_before = targets_before.finish()
        self._starts = starts.finish()
        self._ends = ends.finish()

    def items(self, events: Ints | slice = slice(None)) -> Ints:
        return self._numbers[self._log.items[events]]

    def item_counts(self, size: int) -> Ints:
        """Return the training events of each item number below `size`."""
        counts = np.zeros(size, dtype=np.int64)
        is_known = self._numbers >= 0
        counts[self._numbers[is_known]] = self._log.item_counts(self._training)[is_known]
        return counts

    @property
    def target_count(self) -> float:
        """In an epoch, on average."""
        return float(self._targets_before[-1])

    def epoch(self, random: np.random.Generator) -> list[tuple[Ints, Ints]]:
        """The (starts, ends) of each batch's windows. Long histories are cut at new places every epoch."""
        window = self.settings.window
        lengths = self._ends - self._starts
        phases = np.where(lengths > window, random.integers(window, size=len(lengths)), 0)
        owners, pieces = expand_ranges(np.zeros_like(lengths), -(-(lengths + phases) // window))
        cuts = (self._starts - phases)[owners] + pieces * window
        starts, ends = np.maximum(cuts, self._starts[owners]), np.minimum(cuts + window, self._ends[owners])
        order = random.permutation(np.flatnonzero(self.targets_in(starts, ends)))
        if self.settings.replay < 1:
            replayed = np.arange(len(order)) < self.settings.replay * len(order)
            order = order[replayed | (self.times[ends[order]] > self._learned_until)]
        starts, ends = starts[order], ends[order]
        filled = np.cumsum(ends - starts)
        # A small log still takes several steps an epoch.
        count = max(round(filled[-1] / self.settings.batch_events), 8)
        edges = np.unique(np.searchsorted(filled, np.linspace(0, filled[-1], count + 1)[1:-1], side="right"))
        edges = edges[edges > 0]
        return list(zip(np.split(starts, edges), np.split(ends, edges), strict=True))

    def epoch_size(self) -> int:
        """Return about how many events an epoch reads."""
        return sum(int((ends - starts).sum()) for starts, ends in self.epoch(np.random.default_rng(0)))

    def targets_in(self, starts: Ints, ends: Ints) -> Floats:
        counts: Floats = self._targets_before[ends] - self._targets_before[starts]
        return counts

    def batch(self, starts: Ints, ends: Ints, random: np.random.Generator, device: torch.device) -> Batch:
        lengths = ends - starts
        length = int(lengths.max())
        first_slots = np.zeros_like(lengths)
        for window, slot in _pack(lengths, length):
            first_slots[window] = slot
        rows = int(first_slots.max()) // length + 1
        windows, events = expand_ranges(starts, lengths)
        order = events - starts[windows]
        slots = first_slots[windows] + order

        def spread(values: Ints) -> Tensor:
            grid = np.zeros(rows * length, dtype=np.int64)
            grid[slots] = values
            return torch.from_numpy(grid).view(rows, length).to(device)

        at = Positions(
            spread(order),
            spread(self.times[events]),
            spread(self._stamps(events, random)),
            spread(self.times[starts[windows]]),
        )
        columns = torch.arange(length, device=device)
        distance = columns[:, None] - columns
        visible = (distance >= 0) & (distance <= at.order[:, None, :, None])
        predictors, targets = expand_ranges(events + 1, self.target_counts[events].astype(np.int64))
        if self._chances is not None:
            kept = random.random(len(targets)) < self._chances[targets]
            kept[np.argmax(self._chances[targets] > 0)] = True  # No step is empty.
            predictors, targets = predictors[kept], targets[kept]
        predicted = events + 1
        if TYPES in self._columns and self.settings.ties == "basket":
            # A query has one type. Of a basket with several, it predicts the events of a random one.
            drawn = random.permutation(len(targets))
            predicted[predictors[drawn]] = targets[drawn]
            kept = self._columns[TYPES][targets] == self._columns[TYPES][predicted[predictors]]
            predictors, targets = predictors[kept], targets[kept]
        inputs = {ITEMS: spread(self.items(events))}
        for name, column in self._columns.items():
            inputs[name] = spread(column[events])
            if REQUEST + name in self.settings.inputs.requests:
                inputs[REQUEST + name] = spread(column[predicted])
        return Batch(
            inputs,
            at,
            visible,
            torch.from_numpy(slots[predictors]).to(device),
            torch.from_numpy(self.items(targets)).to(device),
        )

    def _stamps(self, events: Ints, random: np.random.Generator) -> Ints:
        """The next event's time, less a lead: a real request comes before the event that it leads to."""
        step = self.settings.resolution
        # Mostly short, as real leads are. A lead finer than the resolution comes to nothing.
        leads = (self.settings.max_lead * random.random(len(events)) ** 4).astype(np.int64) // step * step
        stamps: Ints = np.maximum(self.times[events + 1] - leads, self.times[events])
        return stamps


def _column(log: Log, name: str, settings: Settings) -> Ints:
    return log.by_users(lambda part: EVENT_COLUMNS[name](part.with_timezones_filled(), settings.inputs))


def _target_counts(log: Log, training: Bools, settings: Settings) -> NDArray[np.int32]:
    """Return how many events each position predicts. That before a step predicts one event, or a whole basket."""
    steps = np.flatnonzero(step_starts(log, settings.ties))
    sizes = np.diff(steps, append=len(log))
    predictable = training[steps] & (steps > log.offsets[log.users[steps]])
    counts = np.zeros(len(log), dtype=np.int32)
    counts[steps[predictable] - 1] = sizes[predictable]
    return counts


def _chances(log: Log, training: Bools, settings: Settings) -> Floats | None:
    """Of being a target in an epoch. Age is the share of events that are newer, which a stray date cannot upset."""
    wanted = training & ~settings.event_types.is_negative(log.type_labels)
    if settings.half_life is None:
        return in_parts(lambda part: part.astype(np.float32), wanted) if settings.negative_types else None
    chances = GrowingArray()
    for events, ages in log.shares_later(training):
        part = np.zeros(events.stop - events.start, dtype=np.float32)
        part[training[events]] = np.maximum(0.5 ** (ages / settings.half_life), _LEAST_CHANCE)
        chances.append(part * wanted[events])
    return chances.finish()


def _pack(lengths: Ints, row_length: int) -> Iterator[tuple[int, int]]:
    """(window, its first slot). Each row takes the longest window that still fits, until none does."""
    waiting: list[list[int]] = [[] for _ in range(row_length + 1)]
    for window, length in enumerate(lengths.tolist()):
        waiting[length].append(window)
    left, row_end = len(lengths), 0
    while left:
        slot, row_end = row_end, row_end + row_length
        length = row_length
        while length:
            if waiting[length]:
                yield waiting[length].pop(), slot
                slot, left = slot + length, left - 1
                length = min(length, row_end - slot)
            else:
                length -= 1
