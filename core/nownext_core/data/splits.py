"""Which events train a model, and which are held out to judge it."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.log import Log
from nownext_core.util.arrays import Bools, Ints

SplitKind = Literal["leave-one-out", "time"]
Ties = Literal["ordered", "basket"]

HELD_OUT_SHARE = 0.1  # Of all events, for each of the two periods of a split by time.
_LEAST_SHARE_OF_CASES = 0.025  # That each of those periods must have.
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
    steps = np.cumsum(step_starts(log, ties)) - 1
    is_target = np.ones(len(log), dtype=bool) if is_target is None else is_target
    if kind == "leave-one-out":
        firsts, target_steps = log.offsets[:-1], np.where(is_target, steps, -1)
        last = np.maximum.reduceat(target_steps, firsts)[log.users]
        before_last = np.maximum.reduceat(np.where(steps < last, target_steps, -1), firsts)[log.users]
        held_out = (before_last > steps[firsts][log.users]) & (steps >= before_last)
        validation, test = held_out & (steps == before_last), held_out & (steps == last)
    else:
        has_history = steps > steps[log.offsets[log.users]]
        cuts = _cuts(log.times, log.times[has_history])
        if cuts[0] <= after and len(newer := log.times[log.times > after]):
            shares = [1 / 3, 2 / 3] if len(newer) >= _FEWEST_TO_VALIDATE else [1 / 2, 1 / 2]
            cuts = np.quantile(newer, shares, method="higher")
        held_out, test = log.times >= cuts[0], log.times >= cuts[1]
        validation = held_out & ~test
    return Split(~held_out, cases_of(log, ties, validation & is_target), cases_of(log, ties, test & is_target))


def _cuts(times: Ints, case_times: Ints) -> NDArray[Any]:
    """Return when validation and the test begin. A burst of one-event visitors must not fill either period."""
    shares = [1 - 2 * HELD_OUT_SHARE, 1 - HELD_OUT_SHARE]
    cuts = np.quantile(times, shares, method="higher")
    held_out = np.bincount(cuts.searchsorted(case_times, side="right"), minlength=3)[1:]
    if held_out.min() < _LEAST_SHARE_OF_CASES * len(case_times):
        cuts = np.quantile(case_times, shares, method="higher")
    return cuts


def cases_of(log: Log, ties: Ties, chosen: Bools) -> Cases:
    """A case for each chosen event that has a history."""
    begins, targets = step_starts(log, ties), np.flatnonzero(chosen)
    every = Cases(log.offsets[log.users[targets]], np.flatnonzero(begins)[np.cumsum(begins)[targets] - 1], targets)
    return every[every.ends > every.starts]
