"""From a log to training batches: windows of history, packed so that next to nothing is padding."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nownext_core.data.log import Log
from nownext_core.data.splits import step_starts
from nownext_core.model.schema import ITEMS, REQUEST_TIMES, TIMES, TYPES
from nownext_core.util.arrays import Bools, Floats, Ints, expand_ranges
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
        """An epoch takes only the share `replay` of the windows that have no target after `learned_until`."""
        self._learned_until = learned_until
        self.settings, log = settings, log.with_timezones_filled()
        events, requests = settings.inputs.event_columns(item_numbers, log), settings.inputs.request_columns(log)
        self._events = {name: column[training] for name, column in events.items() if name != TIMES}
        self._requests = {name: column[training] for name, column in requests.items() if name != REQUEST_TIMES}
        self.items, self.times = self._events[ITEMS], log.times[training]
        users = log.users[training]
        # The position before a step predicts all of that step: one event, or a whole basket.
        steps = np.flatnonzero(step_starts(log, settings.ties)[training])
        sizes = np.diff(steps, append=len(users))
        predictable = (steps > 0) & (users[steps] == users[steps - 1])
        sources = steps[predictable] - 1
        self.target_counts = np.zeros(len(users), dtype=np.int64)
        self.target_counts[sources] = sizes[predictable]
        self._chances = None if settings.half_life is None else _chances(self.times, settings.half_life)
        if settings.negative_types:
            wanted = ~settings.event_types.is_negative(log.type_labels)[training]
            self._chances = wanted * (np.float32(1) if self._chances is None else self._chances)
        expected = self.target_counts * (1 if self._chances is None else np.roll(self._chances, -1))
        self._targets_before = np.concatenate([[0.0], np.cumsum(expected)])
        last_sources = sources[np.diff(users[sources], append=-1) != 0]
        self._starts, self._ends = np.searchsorted(users, users[last_sources]), last_sources + 1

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
        predictors, targets = expand_ranges(events + 1, self.target_counts[events])
        if self._chances is not None:
            kept = random.random(len(targets)) < self._chances[targets]
            kept[np.argmax(self._chances[targets] > 0)] = True  # No step is empty.
            predictors, targets = predictors[kept], targets[kept]
        predicted = events + 1
        if TYPES in self._events and self.settings.ties == "basket":
            # A query has one type. Of a basket with several, it predicts the events of a random one.
            drawn = random.permutation(len(targets))
            predicted[predictors[drawn]] = targets[drawn]
            kept = self._events[TYPES][targets] == self._events[TYPES][predicted[predictors]]
            predictors, targets = predictors[kept], targets[kept]
        inputs = {name: spread(column[events]) for name, column in self._events.items()}
        inputs |= {name: spread(column[predicted]) for name, column in self._requests.items()}
        return Batch(
            inputs,
            at,
            visible,
            torch.from_numpy(slots[predictors]).to(device),
            torch.from_numpy(self.items[targets]).to(device),
        )

    def _stamps(self, events: Ints, random: np.random.Generator) -> Ints:
        """The next event's time, less a lead: a real request comes before the event that it leads to."""
        step = self.settings.resolution
        # Mostly short, as real leads are. A lead finer than the resolution comes to nothing.
        leads = (self.settings.max_lead * random.random(len(events)) ** 4).astype(np.int64) // step * step
        stamps: Ints = np.maximum(self.times[events + 1] - leads, self.times[events])
        return stamps


def _chances(times: Ints, half_life: float) -> Floats:
    """Of being a target in an epoch. Age is the share of events that are newer, which a stray date cannot upset."""
    ages = 1 - np.searchsorted(np.sort(times), times, side="right") / len(times)
    chances: Floats = np.maximum(0.5 ** (ages / half_life), _LEAST_CHANCE).astype(np.float32)
    return chances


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
