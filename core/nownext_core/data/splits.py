"""Which events train a model, and which are held out to judge it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.log import Log
from nownext_core.util.arrays import Bools, Ints
from nownext_core.util.disk import GrowingArray

SplitKind = Literal["leave-one-out", "time"]
Ties = Literal["ordered", "basket"]

HELD_OUT_SHARE = 0.1  # Of all events, for each of the two periods of a split by time.
USUAL_MOST_HELD_OUT = 1_000_000  # Events in each of them. More would add nothing to the figures.
_LEAST_CASES = 0.25  # That each must have, as a share of what its size would lead to expect.
_FEWEST_TO_VALIDATE = 6000  # Of fewer new events, none are spent on validation.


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


def split_log(log: Log, kind: SplitKind, ties: Ties, is_target: Bools | None = None, after: int = 0) -> Split:
    """Only the events that `is_target` marks become cases. A split by time holds out only events `after` a time."""
    is_target = np.ones(len(log), dtype=bool) if is_target is None else is_target
    if kind == "leave-one-out":
        found = [_last_steps(part, ties, is_target[events]) for events, part in log.parts()]
        held_out, validation, test = map(np.concatenate, zip(*found, strict=True))
    else:
        cuts = _cuts(log.times, has_history=log.by_users(lambda part: _has_history(part, ties)))
        if cuts[0] <= after and len(newer := log.times[log.times > after]):
            shares = [1 / 3, 2 / 3] if len(newer) >= _FEWEST_TO_VALIDATE else [1 / 2, 1 / 2]
            cuts = np.quantile(newer, shares, method="higher")
        held_out, test = log.times >= cuts[0], log.times >= cuts[1]
        validation = held_out & ~test
    return Split(~held_out, cases_of(log, ties, validation & is_target), cases_of(log, ties, test & is_target))


def _last_steps(log: Log, ties: Ties, is_target: Bools) -> tuple[Bools, Bools, Bools]:
    """Return the events that leave-one-out holds out, and those of them for validation and for the test."""
    steps = np.cumsum(step_starts(log, ties)) - 1
    firsts, target_steps = log.offsets[:-1], np.where(is_target, steps, -1)
    last = np.maximum.reduceat(target_steps, firsts)[log.users]
    before_last = np.maximum.reduceat(np.where(steps < last, target_steps, -1), firsts)[log.users]
    held_out = (before_last > steps[firsts][log.users]) & (steps >= before_last)
    return held_out, held_out & (steps == before_last), held_out & (steps == last)


def _has_history(log: Log, ties: Ties) -> Bools:
    steps = np.cumsum(step_starts(log, ties))
    has_history: Bools = steps > steps[log.offsets[log.users]]
    return has_history


def _cuts(times: Ints, has_history: Bools) -> NDArray[Any]:
    """Return when validation and the test begin. A burst of one-event visitors must not fill either period."""
    share = min(HELD_OUT_SHARE, USUAL_MOST_HELD_OUT / len(times))
    while True:
        cuts = np.quantile(times, [1 - 2 * share, 1 - share], method="higher")
        held_out, tested = (np.count_nonzero(has_history & (times >= cut)) for cut in cuts)
        if min(held_out - tested, tested) >= _LEAST_CASES * share * np.count_nonzero(has_history):
            return cuts
        if share == HELD_OUT_SHARE:
            return np.quantile(times[has_history], [1 - 2 * share, 1 - share], method="higher")
        share = min(2 * share, HELD_OUT_SHARE)  # A log of whole days may have both cuts on one day.


def cases_of(log: Log, ties: Ties, chosen: Bools) -> Cases:
    """A case for each chosen event that has a history."""
    columns = GrowingArray(), GrowingArray(), GrowingArray()
    for events, part in log.parts():
        begins = step_starts(part, ties)
        targets = np.flatnonzero(chosen[events])
        starts = part.offsets[part.users[targets]]
        ends = np.flatnonzero(begins)[np.cumsum(begins)[targets] - 1]
        for column, positions in zip(columns, (starts, ends, targets), strict=True):
            column.append(events.start + positions[ends > starts])
    return Cases(*(column.finish() for column in columns))
