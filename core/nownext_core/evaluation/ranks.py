"""Where a model ranks each held-out event."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import LIST_LENGTH, MISS, Requests, target_ranks
from nownext_core.evaluation.questions import Questions
from nownext_core.model.card import ModelCard
from nownext_core.model.known_events import KnownEvents
from nownext_core.model.windows import Windows
from nownext_core.rerank.reranker import Reranker
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.top_k import top_k
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.progress import progress_bar

_SCORES_AT_ONCE = 2**22


class Model(Protocol):
    """A run or a bundle."""

    @property
    def card(self) -> ModelCard: ...

    @property
    def item_ids(self) -> Sequence[str]: ...

    @property
    def reranker(self) -> Reranker | None: ...

    @property
    def hidden(self) -> Bools | None:
        """Which of its items are to count as unknown."""

    @property
    def catalogue_ids(self) -> set[str] | None:
        """The only items that its lists hold, if it has the shop's whole range."""

    def scores(self, windows: Windows) -> Floats:
        """The network's, [batch, items]."""


class Ranked(NamedTuple):
    """How a model did on some cases."""

    ranks: Ints  # Of each case's target.
    coverage: float  # The share of the catalogue that is in any case's top ten.


def events_for(model: Model, log: Log) -> KnownEvents:
    """Return the log as the model sees it. It must have only events that the model reads."""
    return KnownEvents(log, model.item_ids, model.card.inputs, model.hidden, model.catalogue_ids)


def rank_cases(
    events: KnownEvents,
    cases: Cases,
    score: Callable[[Cases], Floats],
    exclude_seen: bool,
    coverage: bool = False,
    negative: Bools | None = None,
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
            requests = Requests(events.log, cases[chosen])
            scores = score(requests.firsts)
            scores[:, np.flatnonzero(events.blocked)] = -np.inf
            if exclude_seen or negative is not None:
                scores[events.seen(requests.firsts, None if exclude_seen else negative)] = -np.inf
            ranks[chosen] = target_ranks([scores[row] for row in requests.rows], events.numbers[cases.targets[chosen]])
            for row in scores if coverage else ():
                shown[[item for item, _ in top_k(row, 10, Constraints())]] = True
    return Ranked(ranks, float(shown.mean()))


def rank_model(
    model: Model, events: KnownEvents, cases: Cases, lead: int = 0, coverage: bool = False, unseen: bool = False
) -> Ranked:
    """With `unseen`, the user's own items are left out, whatever the model's setting."""
    card, exclude_seen = model.card, unseen or model.card.exclude_seen
    if model.reranker:
        return _rerank(model.reranker, Questions(card, events, model.scores), events, cases, exclude_seen, lead)

    def score(batch: Cases) -> Floats:
        return model.scores(events.windows(batch, card.window, lead, card.window_step))

    negative = card.event_types.is_negative(events.log.type_labels) if card.event_types.negative else None
    return rank_cases(events, cases, score, exclude_seen, coverage, negative)


def coverage_of(lists: Ints, catalogue: int) -> float:
    shown = np.unique(lists[:, :10])
    return int((shown >= 0).sum()) / catalogue


def _rerank(
    reranker: Reranker, questions: Questions, events: KnownEvents, cases: Cases, exclude_seen: bool, lead: int
) -> Ranked:
    requests = Requests(events.log, cases)
    lists = np.full((len(requests), LIST_LENGTH), -1)
    with progress_bar() as bar:
        task = bar.add_task("Ranking", total=len(requests))
        for asked in questions.batches(reranker, requests.firsts, LIST_LENGTH, exclude_seen, lead):
            for row, ranking in zip(asked.positions, reranker.top(asked.question), strict=True):
                lists[row, : len(ranking)] = [item for item, _ in ranking]
            bar.advance(task, len(asked.positions))
    unknown = len(np.unique(questions.numbers[events.numbers < 0]))
    catalogue = events.item_count - int(events.hidden.sum()) + unknown
    return Ranked(requests.ranks(lists, questions.numbers), coverage_of(lists, catalogue))
