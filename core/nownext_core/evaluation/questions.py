"""Putting a log's cases to a model's second stage, as a server would."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from nownext_core.data.recent import RECENT_EVENTS
from nownext_core.data.splits import Cases
from nownext_core.model.card import ModelCard
from nownext_core.model.known_events import KnownEvents
from nownext_core.model.windows import Windows
from nownext_core.rerank.candidates import Question
from nownext_core.rerank.histories import NEWEST_EVENTS, Histories
from nownext_core.rerank.reranker import Reranker
from nownext_core.rerank.trends import Trends
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.score_table import DenseScores
from nownext_core.util.arrays import Floats, Ints, expand_ranges

_SCORES_AT_ONCE = 2**22


class Asked(NamedTuple):
    """A batch of requests."""

    positions: Ints  # Among all the requests.
    question: Question


class Questions:
    """Makes a Question of each request, with the live counts that a server would have had at its time."""

    def __init__(self, card: ModelCard, events: KnownEvents, scores: Callable[[Windows], Floats]) -> None:
        assert card.reranker
        self._card, self._events, self._scores, self._habits = card, events, scores, card.reranker.habits
        log, types = events.log, card.event_types
        self._by_log_item = np.zeros(len(log.item_ids), dtype=np.int64)
        self._by_log_item[log.items] = np.where(events.numbers < 0, events.item_count + log.items, events.numbers)
        self.numbers = self._by_log_item[log.items]  # Of each event's item, whether or not the model knows it.
        self._types, self._negative = types.number(log.type_labels), types.is_negative(log.type_labels)
        self._positive = np.flatnonzero(~self._negative)
        self.trends = Trends(log, self._by_log_item, events.item_count, card) if card.reranker.trends else None

    def batches(
        self, reranker: Reranker, requests: Cases, n: int, exclude_seen: bool, lead: int = 0, reach: Ints | None = None
    ) -> Iterator[Asked]:
        """Requests that a server would answer with popular items are left out. `reach` limits the live counts."""
        events, card, log = self._events, self._card, self._events.log
        starts, ends = np.searchsorted(self._positive, [requests.starts, requests.ends])
        if not self._habits:
            on_known = np.append(0, np.flatnonzero(events.numbers[self._positive] >= 0))
            starts = np.maximum(starts, on_known[(np.searchsorted(on_known, ends) - NEWEST_EVENTS).clip(min=0)])
        times = np.maximum(log.times[requests.targets] - lead, log.times[requests.ends - 1])
        reach = np.full(len(requests), RECENT_EVENTS) if reach is None else reach
        lengths = events.history_lengths(requests)
        known, request_types = events.item_count, events.request_types
        size = int(np.clip(_SCORES_AT_ONCE // known, 16, 128))
        blocked = events.blocked if events.blocked.any() else None
        unlisted = events.unlisted if events.unlisted.any() else None
        hidden = np.flatnonzero(events.hidden)
        for by_network in (True, False) if self.trends or self._habits else (True,):
            group = np.flatnonzero((ends > starts) & ((lengths > 0) == by_network))
            if self.trends and not (by_network or self._habits):
                rows, places = expand_ranges(starts[group], (ends - starts)[group])
                live = self.trends.is_listed(
                    self.numbers[self._positive[places]], self.trends.moments(times[group]).now[rows]
                )
                group = group[np.unique(rows[live])]
            group = group[np.argsort(lengths[group], kind="stable")]  # Like lengths together need little padding.
            for start in range(0, len(group), size):
                chosen = group[start : start + size]
                cases, counts = requests[chosen], (ends - starts)[chosen]
                own = self._positive[expand_ranges(starts[chosen], counts)[1]]
                histories = Histories(
                    self.numbers[own],
                    log.times[own],
                    self._types[own],
                    counts,
                    times[chosen],
                    request_types[cases.targets],
                )
                left_out = [self._left_out(*pair, exclude_seen) for pair in zip(cases.starts, cases.ends, strict=True)]
                constraints = [Constraints(blocked, own[own < known].tolist()) for own in left_out]
                if by_network:
                    scores = self._scores(events.windows(cases, card.window, lead, card.window_step))
                    scores[:, hidden] = -np.inf  # They must not count as the best score.
                    table = DenseScores(scores, constraints)
                else:
                    table = reranker.popularity(constraints)
                moments = self.trends.moments(times[chosen], reach[chosen]) if self.trends else None
                unknown = [Constraints(unlisted, (own[own >= known] - known).tolist()) for own in left_out]
                yield Asked(
                    chosen, Question(histories, table, unknown, [n] * len(chosen), by_network, self.trends, moments)
                )

    def _left_out(self, start: int, end: int, exclude_seen: bool) -> Ints:
        own = self.numbers[start:end]
        return own if exclude_seen else own[self._negative[start:end]]
