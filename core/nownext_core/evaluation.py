"""Judging a model by ranking the whole catalogue for each held-out event."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from nownext_core.arrays import Bools, Floats, Ints, expand_ranges
from nownext_core.card import ModelCard
from nownext_core.errors import NownextError
from nownext_core.logs.log import Log
from nownext_core.metrics import MISS, summarise, target_ranks
from nownext_core.progress import progress_bar, say, warn
from nownext_core.splits import Cases, split_log
from nownext_core.windows import Windows, cut_windows

_SCORES_AT_ONCE = 2**22


class Model(Protocol):
    """A run or a bundle."""

    @property
    def card(self) -> ModelCard: ...

    @property
    def item_ids(self) -> Sequence[str]: ...

    def score(self, windows: Windows) -> Floats:
        """[batch, items]"""


class KnownEvents:
    """A log as one model sees it: in the model's item numbers, without the items that it does not know."""

    def __init__(self, log: Log, item_ids: Sequence[str]) -> None:
        known = {item_id: number for number, item_id in enumerate(item_ids)}
        self.log = log
        self.item_count = len(item_ids)
        self.numbers: Ints = np.array([known.get(item_id, -1) for item_id in log.item_ids])[log.items]
        kept = self.numbers >= 0
        self._items, self._times = self.numbers[kept], log.times[kept]
        self._kept_before = np.concatenate([[0], np.cumsum(kept)])

    def history_lengths(self, cases: Cases) -> Ints:
        lengths: Ints = self._kept_before[cases.ends] - self._kept_before[cases.starts]
        return lengths

    def windows(self, cases: Cases, size: int) -> Windows:
        starts, ends = self._kept_before[cases.starts], self._kept_before[cases.ends]
        return cut_windows(self._items, self._times, starts, ends, self.log.times[cases.targets], size)

    def seen(self, cases: Cases) -> tuple[Ints, Ints]:
        """(case, item number) for every event of every history."""
        rows, positions = expand_ranges(self._kept_before[cases.starts], self.history_lengths(cases))
        return rows, self._items[positions]


def rank_cases(events: KnownEvents, cases: Cases, score: Callable[[Cases], Floats], exclude_seen: bool) -> Ints:
    """The rank of each target. A case is a miss if the model knows neither its target nor any of its history."""
    ranks = np.full(len(cases), MISS)
    lengths = events.history_lengths(cases)
    usable = np.flatnonzero((lengths > 0) & (events.numbers[cases.targets] >= 0))
    usable = usable[np.argsort(lengths[usable], kind="stable")]  # Like lengths together need little padding.
    size = int(np.clip(_SCORES_AT_ONCE // events.item_count, 16, 128))
    with progress_bar() as bar:
        for start in bar.track(range(0, len(usable), size), description="Ranking"):
            chosen = usable[start : start + size]
            batch = cases[chosen]
            scores = score(batch)
            if exclude_seen:
                scores[events.seen(batch)] = -np.inf
            ranks[chosen] = target_ranks(scores, events.numbers[batch.targets])
    return ranks


def model_ranks(model: Model, events: KnownEvents, cases: Cases) -> Ints:
    card = model.card
    return rank_cases(events, cases, lambda batch: model.score(events.windows(batch, card.window)), card.exclude_seen)


def is_later(log: Log, cases: Cases) -> Bools:
    """Which targets come strictly after their history, and so cannot be guessed from the order of ties."""
    return log.times[cases.targets] > log.times[cases.ends - 1]


def figures(log: Log, cases: Cases, ranks: Ints) -> dict[str, Any]:
    return {**summarise(ranks), "later": summarise(ranks[is_later(log, cases)])}


def evaluate(model: Model, log: Log) -> dict[str, Any]:
    """The test figures, under the protocol that the model was trained with."""
    card = model.card
    log = log.of_types(card.types)
    cases = split_log(log, card.split, card.ties).test
    if not len(cases):
        raise NownextError("The log has no test cases. It needs users with three events or more.")
    events = KnownEvents(log, model.item_ids)
    if (events.numbers < 0).all():
        raise NownextError("The model knows none of this log's items. Check the log, and --item-col.")
    protocol = card.model_dump(include={"split", "ties", "exclude_seen", "stamp", "context", "types", "window"})
    return {**figures(log, cases, model_ranks(model, events, cases)), "protocol": protocol}


def reported_figures(model: Model, log: Log) -> dict[str, Any]:
    """As `evaluate`, unless the model has learned the answers."""
    card = model.card
    if card.refit and card.metrics and log.of_types(card.types).fingerprint() == card.log_fingerprint:
        say("This model was refitted on the held-out events. These are its figures from before the refit.")
        return card.metrics
    if card.refit:
        warn("this model was refitted, so it has already seen any test case that was in its own log.")
    return evaluate(model, log)
