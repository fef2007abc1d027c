"""Finding each request's candidates, and describing them by numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.times import SECOND
from nownext_core.model.card import ModelCard
from nownext_core.rerank.groups import Groups
from nownext_core.rerank.habits import TYPES_APART, habit_features
from nownext_core.rerank.histories import NEWEST_EVENTS, Histories
from nownext_core.rerank.likeness import likeness_features
from nownext_core.rerank.trends import LINK_KINDS, Moments, Neighbours, Trends
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.score_table import Cells, ScoreTable
from nownext_core.util.arrays import Bools, Floats, Ints, distinct

FROM_THE_NETWORK = 50
_SMALL_CATALOGUE = 200  # Up to here, every item is a candidate.
_SCORE_OF_UNKNOWN = -6.0
_WEAKEST_NEIGHBOUR = 0.015
_ITEM_BITS = 28


class Question(NamedTuple):
    """A batch of requests to the second stage."""

    histories: Histories
    scores: ScoreTable
    for_unknown: Sequence[Constraints]  # For the items that the model does not know, numbered from the first of them.
    n: Sequence[int]  # How many items each list needs.
    by_network: bool  # False where the network knows none of the history, and the scores are popularity.
    trends: Trends | None
    moments: Moments | None
    also: Cells | None = None  # More candidates.


class Candidates(NamedTuple):
    """The candidates of a batch, by row and then by item number."""

    rows: Ints
    items: Ints
    start: Floats  # The network's score, less its best. Minus infinity for an item that the list may not hold.
    features: Floats  # [features, candidates]
    own: Bools  # Whether habits apply.
    linked: Ints  # The places of those that others had near an item of the history.


class CandidateFinder:
    """Candidates are the network's best items, the user's own, their live neighbours, and what is popular now.

    A candidate's features do not depend on the other candidates, so a filter changes no score.
    """

    def __init__(
        self, card: ModelCard, priors: Floats, content: NDArray[np.int8] | None, groups: Groups | None
    ) -> None:
        """priors [features, items + 1] describe each item in training. The last column is for all unknown items."""
        assert card.reranker
        self._card, self._uses, self._priors, self._content = card, card.reranker, priors, content
        self._groups, self.known = groups, priors.shape[1] - 1
        self._unknown = np.array([self.known, 1 << _ITEM_BITS])  # The range of their numbers.

    def find(self, question: Question) -> Candidates:
        question = question._replace(histories=self._telling(question))
        histories, table, for_unknown, n, _, trends, moments, also = question
        own = (histories.rows, histories.items) if self._uses.habits else (histories.rows[:0], histories.items[:0])
        skipped = (own[0][own[1] < self.known], own[1][own[1] < self.known]) if self._uses.habits else None
        least = self.known if self.known <= _SMALL_CATALOGUE else FROM_THE_NETWORK
        sources = [table.best([max(count, least) for count in n], skipped), own]
        links = None
        if trends and moments:
            links = trends.neighbours(histories, moments)
            sources += [trends.popular(moments, histories.lengths * self._uses.habits), *([also] if also else [])]
        keys, places, links, of_links = _united(sources, links)
        rows, items = keys >> _ITEM_BITS, keys & (1 << _ITEM_BITS) - 1
        of_own = places[len(sources[0][0]) :][: len(own[0])]

        is_known = items < self.known
        start = np.full(len(items), _SCORE_OF_UNKNOWN, dtype=np.float32)
        start[is_known] = table.of(rows[is_known], items[is_known]) - table.highest[rows[is_known]]
        listed = trends.is_listed(items, moments.now[rows]) if trends and moments else is_known.copy()
        is_own = np.zeros(len(items), dtype=bool)
        is_own[of_own] = True
        listed |= is_own
        firsts = np.arange(len(n))[:, None] << _ITEM_BITS
        for constraints, (first, end) in zip(
            for_unknown, keys.searchsorted(firsts + self._unknown).tolist(), strict=True
        ):
            if end > first and constraints.restricts():
                listed[first:end] &= constraints.allows(items[first:end] - self.known)

        features = [start.clip(min=-20)[None], self._priors.take(items, axis=1, mode="clip")]
        if self._uses.trends:
            features += self._trend_features(question, rows, items, links, of_links)
        if self._uses.habits:
            features.append(habit_features(self._card, histories, of_own, len(items), self._uses.timed))
        if self._content is not None:
            features.append(likeness_features(self._content, histories, rows, items))
        if self._groups and self._uses.habits:
            features.append(self._groups.features(histories, rows, items))
        features.append(np.repeat(self._context(question, links), np.bincount(rows, minlength=len(n)), axis=1))
        start[~listed] = -np.inf
        return Candidates(rows, items, start, np.concatenate(features), is_own, of_links)

    def _telling(self, question: Question) -> Histories:
        """Without the events on items of which nothing is known, unless the user may come back to them."""
        histories, trends, moments = question.histories, question.trends, question.moments
        if self._uses.habits:
            return histories
        if trends and moments:
            return histories.where(trends.is_listed(histories.items, moments.now[histories.rows]))
        return histories.where(histories.items < self.known)

    def _trend_features(
        self, question: Question, rows: Ints, items: Ints, links: Neighbours | None, places: Ints
    ) -> list[Floats]:
        trends, moments, size = question.trends, question.moments, len(items)
        if not (trends and moments and links):
            return [Trends.without_events(self._card.event_types, size), np.zeros((2 * LINK_KINDS, size), np.float32)]
        cells = links.kinds * size + places
        sums = [np.bincount(cells, w, LINK_KINDS * size) for w in (links.weights, links.weights * links.freshness)]
        strengths = np.concatenate(sums, dtype=np.float32).reshape(2 * LINK_KINDS, size)
        strengths *= 200
        strengths += 1
        return [trends.ages(items, Moments(moments.now[rows], moments.reach[rows])), np.log(strengths, out=strengths)]

    def _context(self, question: Question, links: Neighbours | None) -> Floats:
        """[features, requests]"""
        histories, card, uses = question.histories, self._card, self._uses
        last, zeros = histories.ends - 1, np.zeros(len(histories.lengths))
        lengths = histories.lengths if uses.habits else histories.lengths.clip(max=NEWEST_EVENTS)
        is_trained = self._priors[0].take(histories.items[last], mode="clip")
        features = [zeros + question.by_network, np.log(lengths), is_trained]
        if uses.timed:
            step, origin = card.resolution.step, card.resolution.origin
            steps = (histories.request_times - origin) // step - (histories.times[last] - origin) // step
            features += [np.log1p(steps.clip(min=0) * (step / SECOND)), steps <= 0]
        if uses.trends:
            features += (
                [np.log1p(question.moments.reach), links.evidence] if links and question.moments else [zeros] * 2
            )
        if known := len(card.event_types.known):
            features.append(histories.types[last] == histories.request_types)
            features += [histories.request_types == number for number in range(1, min(known, TYPES_APART) + 1)]
        return np.array(features, dtype=np.float32)


def _united(sources: list[Cells], links: Neighbours | None) -> tuple[Ints, Ints, Neighbours | None, Ints]:
    """The candidates' keys, the places of the sources' cells among them, and the links to them with their places.

    Most neighbours have one old link. They are hardly ever chosen, and would double the cost.
    """
    cells = [*sources, *([(links.rows, links.items)] if links else [])]
    keys, places = distinct(np.concatenate([(rows << _ITEM_BITS) + items for rows, items in cells]))
    if not links:
        return keys, places, None, places[:0]
    places, of_links = np.split(places, [len(places) - len(links.rows)])
    kept = np.bincount(of_links, links.weights * (links.freshness + 0.2), len(keys)) >= _WEAKEST_NEIGHBOUR
    kept[places] = True
    numbers, linked = kept.cumsum() - 1, np.flatnonzero(kept[of_links])
    links = links._replace(**{name: getattr(links, name)[linked] for name in ("kinds", "weights", "freshness")})
    return keys[kept], numbers[places], links, numbers[of_links[linked]]
