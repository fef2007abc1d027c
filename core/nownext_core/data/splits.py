"""Which events train a model, and which are held out to judge it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from nownext_core.data.log import Log
from nownext_core.util.arrays import Bools, Ints

SplitKind = Literal["leave-one-out", "time"]
Ties = Literal["ordered", "basket"]

HELD_OUT_SHARE = 0.1  # Of all events, for each of the two periods of a split by time.


@dataclass(frozen=True)
class Cases:
    """Positions in a log: predict the event at `targets` from the history [starts, ends)."""

    starts: Ints
    ends: Ints
    targets: Ints

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, chosen: Ints | Bools | slice) -> "Cases":
        return Cases(self.starts[chosen], self.ends[chosen], self.targets[chosen])

    def sample(self, limit: int) -> "Cases":
        """At most `limit` cases, and the same ones on every call."""
        if len(self) <= limit:
            return self
        return self[np.sort(np.random.default_rng(0).choice(len(self), limit, replace=False))]


@dataclass(frozen=True)
class Split:
    """A log, divided into training events and two sets of held-out cases."""

    training: Bools  # One for each event. Always a leading part of each user's history.
    validation: Cases
    test: Cases


def step_starts(log: Log, ties: Ties) -> Bools:
    """Where a step begins. A step is one event, or under `basket` all of a user's events at one time."""
    return ~log.tied if ties == "basket" else np.ones(len(log), dtype=bool)


def split_log(log: Log, kind: SplitKind, ties: Ties) -> Split:
    begins = step_starts(log, ties)
    steps = np.cumsum(begins) - 1
    if kind == "leave-one-out":
        first_step, last_step = steps[log.offsets[:-1]], steps[log.offsets[1:] - 1]
        long_enough = (last_step - first_step >= 2)[log.users]
        steps_to_end = last_step[log.users] - steps
        validation, test = long_enough & (steps_to_end == 1), long_enough & (steps_to_end == 0)
    else:
        cuts = np.quantile(log.times, [1 - 2 * HELD_OUT_SHARE, 1 - HELD_OUT_SHARE], method="higher")
        test = log.times >= cuts[1]
        validation = (log.times >= cuts[0]) & ~test
    first_events = np.flatnonzero(begins)

    def cases(held_out: Bools) -> Cases:
        targets = np.flatnonzero(held_out)
        every = Cases(log.offsets[log.users[targets]], first_events[steps[targets]], targets)
        return every[every.ends > every.starts]

    return Split(~(validation | test), cases(validation), cases(test))
