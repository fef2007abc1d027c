"""Judging a model by ranking the whole catalogue for each held-out event."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases, split_log
from nownext_core.errors import NownextError
from nownext_core.evaluation.baselines import Baselines
from nownext_core.evaluation.metrics import MISS, summarise, target_ranks
from nownext_core.model.card import ModelCard
from nownext_core.model.known_events import KnownEvents
from nownext_core.model.windows import Windows
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.top_k import top_k
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.progress import progress_bar, say, warn

MOST_SCORES = 10**10  # Beyond this many cases times items, a fixed sample of the cases stands for all.
_SCORES_AT_ONCE = 2**22


class Model(Protocol):
    """A run or a bundle."""

    @property
    def card(self) -> ModelCard: ...

    @property
    def item_ids(self) -> Sequence[str]: ...

    def scores(self, windows: Windows) -> Floats:
        """[batch, items]"""


class Ranked(NamedTuple):
    """How a model did on some cases."""

    ranks: Ints  # Of each case's target.
    coverage: float  # The share of the catalogue that is in any case's top ten.


def rank_cases(
    events: KnownEvents, cases: Cases, score: Callable[[Cases], Floats], exclude_seen: bool, coverage: bool = False
) -> Ranked:
    """A case is a miss if the model does not know its target, or knows none of its history."""
    ranks, shown = np.full(len(cases), MISS), np.zeros(events.item_count, dtype=bool)
    lengths = events.history_lengths(cases)
    usable = np.flatnonzero((lengths > 0) & (events.numbers[cases.targets] >= 0))
    usable = usable[np.argsort(lengths[usable], kind="stable")]  # Like lengths together need little padding.
    size = int(np.clip(_SCORES_AT_ONCE // events.item_count, 16, 128))
    with progress_bar() as bar:
        for start in bar.track(range(0, len(usable), size), description="Ranking"):
            chosen = usable[start : start + size]
            # The cases of a basket share one history and time, and so one list.
            _, firsts, rows = np.unique(cases.ends[chosen], return_index=True, return_inverse=True)
            scores = score(cases[chosen[firsts]])
            if exclude_seen:
                scores[events.seen(cases[chosen[firsts]])] = -np.inf
            by_case = [scores[row] for row in rows]
            ranks[chosen] = target_ranks(by_case, events.numbers[cases.targets[chosen]])
            for row in scores if coverage else ():
                shown[[item for item, _ in top_k(row, 10, Constraints())]] = True
    return Ranked(ranks, float(shown.mean()))


def rank_model(model: Model, events: KnownEvents, cases: Cases, lead: int = 0, coverage: bool = False) -> Ranked:
    def score(batch: Cases) -> Floats:
        return model.scores(events.windows(batch, model.card.window, lead, model.card.window_step))

    return rank_cases(events, cases, score, model.card.exclude_seen, coverage)


def affordable(cases: Cases, events: KnownEvents) -> Cases:
    return cases.sample(max(MOST_SCORES // events.item_count, 10_000))


def is_later(log: Log, cases: Cases) -> Bools:
    """Which targets come strictly after their history, and so cannot be guessed from the order of ties."""
    return log.times[cases.targets] > log.times[cases.ends - 1]


def figures(log: Log, cases: Cases, ranks: Ints) -> dict[str, Any]:
    return {**summarise(ranks), "later": summarise(ranks[is_later(log, cases)])}


def evaluate(model: Model, log: Log) -> dict[str, Any]:
    """The test figures, under the protocol that the model was trained with."""
    card = model.card
    log = log.of_types(card.types)
    split = split_log(log, card.split, card.ties)
    if not len(split.test):
        raise NownextError("The log has no test cases. It needs users with three events or more.")
    events = KnownEvents(log, model.item_ids, card.inputs)
    if (events.numbers < 0).all():
        raise NownextError("The model knows none of this log's items. Check the log, and --item-col.")
    cases = affordable(split.test, events)

    def with_coverage(ranked: Ranked) -> dict[str, Any]:
        return {**figures(log, cases, ranked.ranks), "coverage@10": ranked.coverage}

    protocol = card.model_dump(include={"split", "ties", "exclude_seen", "stamp", "context", "types", "window"})
    return {
        **with_coverage(rank_model(model, events, cases, coverage=True)),
        "protocol": {**protocol, "held_out": len(split.test)},
        "baselines": {
            name: with_coverage(rank_cases(events, cases, score, card.exclude_seen, coverage=True))
            for name, score in Baselines(events, split.training).by_name().items()
        },
    }


def reported_figures(model: Model, log: Log) -> dict[str, Any]:
    """As `evaluate`, unless the model has learned the answers."""
    card = model.card
    if card.refit and card.metrics and log.of_types(card.types).fingerprint() == card.log_fingerprint:
        say("This model was refitted on the held-out events. These are its figures from before the refit.")
        return card.metrics
    if card.refit:
        warn("this model was refitted, so it has already seen any test case that was in its own log.")
    return evaluate(model, log)
