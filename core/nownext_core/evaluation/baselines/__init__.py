"""Simple recommenders that need no training, which a model has to beat to be worth serving."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.splits import Split, Ties
from nownext_core.data.times import parse_duration
from nownext_core.evaluation.baselines import baskets, sessions
from nownext_core.evaluation.baselines.timeline import Timeline
from nownext_core.evaluation.metrics import LIST_LENGTH, Requests, ndcg
from nownext_core.model.event_types import EventTypes
from nownext_core.retrieval.top_k import best_numbers
from nownext_core.util.arrays import Bools, Floats, Ints, distinct

Choice = dict[str, Any]
Lags = tuple[int, ...]
# From a history's start and end, and the request time, to items, best first.
Baseline = Callable[[int, int, int], Ints]

_VALIDATION_REQUESTS = 3000
_NEWEST_OCCURRENCES = 2000  # Of an item, for its transitions and co-visits.
_HALF_LIVES = (300, 3000, 30_000, 300_000)  # In events.
_NEXT, _WITHIN_FIVE = (1,), (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5)


class Listed(NamedTuple):
    """A baseline's lists, and the settings that validation chose for it."""

    lists: Ints  # [requests, LIST_LENGTH] of the log's item numbers, padded with -1.
    settings: Choice


class Baselines:
    """Makes each baseline's lists for a log's cases.

    The first three count training events only. The others see every event from before the request, on any item, and
    end their lists with live popularity.
    """

    def __init__(
        self, timeline: Timeline, split: Split, types: EventTypes, exclude_seen: bool, unlisted: Bools | None = None
    ) -> None:
        """`unlisted` marks the items that the shop no longer has. Neither model nor baseline lists those."""
        self._timeline = timeline
        self._log = log = timeline.log
        self._unlisted = np.zeros(len(log.item_ids), dtype=bool) if unlisted is None else unlisted
        self._split = split
        self._types = types
        self._exclude_seen = exclude_seen
        self._negative = self._timeline.is_negative
        self._is_target = types.is_target(log.type_labels)
        popularity = log.recent_popularity(split.training & ~self._negative)
        # Places below 1, all different, so that popularity only ever settles a tie.
        self._popularity: Floats = (np.argsort(np.argsort(popularity, kind="stable")) / len(popularity)).astype("f4")
        # A baseline's other settings ask for the same again.
        self._linked = lru_cache(32)(self._link)
        self._weighed = lru_cache(32)(self._weigh)

    def lists(self, requests: Requests, ties: Ties) -> Iterator[tuple[str, Listed]]:
        """Yield each baseline's name and lists."""
        by_popularity = np.argsort(-self._popularity, kind="stable")
        by_popularity = by_popularity[~self._unlisted[by_popularity]]
        frozen = self._each(requests, lambda start, end, _: by_popularity[: LIST_LENGTH + end - start])
        yield "popular", Listed(frozen, {})
        yield "own_frequent", Listed(self._each(requests, self._own_frequent, frozen), {})
        yield "transitions", Listed(self._each(requests, self._frozen_transitions, frozen), {})

        validation = Requests(self._log, self._split.validation).sample(_VALIDATION_REQUESTS)
        popular = self.live_popular(validation, requests)
        fills = self._live_popular(validation, **popular.settings), popular.lists
        yield "live_popular", popular

        def tuned(baseline: Callable[..., Ints], choices: Sequence[Choice]) -> Listed:
            baselines = [partial(baseline, **choice) for choice in choices]
            best = 0
            if len(baselines) > 1:
                best = self._best_of(validation, self._together(validation, baselines, fills[0]))
            return Listed(self._each(requests, baselines[best], fills[1]), choices[best])

        transitions = tuned(partial(self._neighbours, lags=_NEXT), [{"half_life": h} for h in _HALF_LIVES])
        yield "live_transitions", transitions
        choices = [{"half_life": half_life, "last_items": n} for half_life in _HALF_LIVES[1:] for n in (1, 5)]
        yield "live_covisits", tuned(partial(self._neighbours, lags=_WITHIN_FIVE), choices)
        frequencies = self._log.item_counts(self._split.training)
        by_sessions = sessions.SessionNeighbours(self._timeline, frequencies)
        yield "session_neighbours", tuned(partial(self._by_scores, by_sessions.scores), sessions.CHOICES)
        if ties == "basket":
            by_users = baskets.UserNeighbours(self._timeline)
            yield "user_neighbours", tuned(partial(self._by_scores, by_users.scores), baskets.CHOICES)
        if self._exclude_seen:
            return
        yield "own_decayed", tuned(self._own_decayed, [{"half_life": h} for h in ("10m", "1d", "14d", "60d", "240d")])
        yield "own_newest", tuned(self._own_newest, [{}])
        if self._types.apart:
            yield "own_newest_without_target", tuned(self._own_newest_without_target, [{}])

        def own_then_transitions(start: int, end: int, time: int, own_items: int) -> Ints:
            after = self._neighbours(start, end, time, _NEXT, **transitions.settings)
            return np.concatenate([self._own_newest(start, end, time)[:own_items], after])

        yield "own_then_transitions", tuned(own_then_transitions, [{"own_items": n} for n in (1, 2, 3, 5, 10)])

    def live_popular(self, validation: Requests, requests: Requests) -> Listed:
        kinds = (False, True) if self._types.apart else (False,)
        half_lives = (100, 1000, 10_000, 100_000)
        choices: list[Choice] = [{"half_life": h, "targets_only": only} for h in half_lives for only in kinds]
        validation = validation.sample(_VALIDATION_REQUESTS)
        best = choices[self._best_of(validation, (self._live_popular(validation, **choice) for choice in choices))]
        return Listed(self._live_popular(requests, **best), best)

    def _best_of(self, validation: Requests, tried: Iterable[Ints]) -> int:
        return int(np.argmax([ndcg(validation.ranks(lists), 10).sum() for lists in tried]))

    def _each(self, requests: Requests, baseline: Baseline, fill: Ints | None = None) -> Ints:
        lists: Ints = self._together(requests, [baseline], fill)[0]
        return lists

    def _together(self, requests: Requests, baselines: Sequence[Baseline], fill: Ints | None) -> Ints:
        """Return [baselines, requests, LIST_LENGTH]. Each request goes to all baselines, in the order of time."""
        cases, lists = requests.firsts, np.full((len(baselines), len(requests), LIST_LENGTH), -1)
        times = self._log.times[cases.targets]
        for row in np.argsort(times, kind="stable").tolist():
            start, end = int(cases.starts[row]), int(cases.ends[row])
            left_out, filling = set(self._left_out(start, end).tolist()), [] if fill is None else fill[row].tolist()
            for baseline, own in zip(baselines, lists, strict=True):
                found = baseline(start, end, int(times[row]))
                items = found[~self._unlisted[found]][: 2 * LIST_LENGTH + len(left_out)].tolist()
                listed = [item for item in dict.fromkeys(items + filling) if item not in left_out][:LIST_LENGTH]
                own[row, : len(listed)] = listed
        return lists

    def _left_out(self, start: int, end: int) -> Ints:
        own = self._log.items[start:end]
        return own if self._exclude_seen else own[self._negative[start:end]]

    def _by_weight(self, items: Ints, weights: Floats | None = None) -> Ints:
        items, places = distinct(items)
        return items[np.lexsort((-self._popularity[items], -np.bincount(places, weights)))]

    def _by_scores(
        self, scorer: Callable[..., tuple[Ints, NDArray[Any]]], start: int, end: int, time: int, **settings: Any
    ) -> Ints:
        """Return the best of the items to which a scorer gives more than zero."""
        items, scores = scorer(start, end, time, **settings)
        scores[self._unlisted[items]] = 0
        best = best_numbers(scores, LIST_LENGTH + len(self._left_out(start, end)))
        return items[best[scores[best] > 0]]

    def _own_frequent(self, start: int, end: int, _: int) -> Ints:
        return self._by_weight(self._log.items[start:end])

    def _own_decayed(self, start: int, end: int, _: int, half_life: str) -> Ints:
        times = self._log.times[start:end]
        halvings = (times[-1] - times) / parse_duration(half_life)
        return self._by_weight(self._log.items[start:end], 0.5 ** np.minimum(halvings, 500 + np.log1p(halvings)))

    def _own_newest(self, start: int, end: int, _: int) -> Ints:
        items = self._log.items[start:end][::-1]
        return items[np.sort(np.unique(items, return_index=True)[1])]

    def _own_newest_without_target(self, start: int, end: int, time: int) -> Ints:
        items = self._own_newest(start, end, time)
        return items[~np.isin(items, self._log.items[start:end][self._is_target[start:end]])]

    def _frozen_transitions(self, start: int, end: int, _: int) -> Ints:
        log, training = self._log, self._split.training
        before = self._timeline.occurrences(int(log.items[end - 1]))
        before = before[before + 1 < len(log)]
        return self._by_weight(
            log.items[before + 1][training[before + 1] & (log.users[before + 1] == log.users[before])]
        )

    def _neighbours(self, start: int, end: int, time: int, lags: Lags, half_life: int, last_items: int = 1) -> Ints:
        """Return what users had near the history's last items. Each of those counts half as much as the next."""
        now = self._timeline.now(time)
        last = self._log.items[max(end - last_items, start) : end][::-1]
        found, weights = zip(*(self._weighed(item, now, lags, half_life) for item in last.tolist()), strict=True)
        return self._by_weight(np.concatenate(found), np.concatenate([w / 2**back for back, w in enumerate(weights)]))

    def _weigh(self, item: int, now: int, lags: Lags, half_life: int) -> tuple[Ints, NDArray[Any]]:
        items, places, ages = self._linked(item, now, lags)
        return items, np.bincount(places, np.exp2(np.maximum(ages / -half_life, -1000)))

    def _link(self, item: int, now: int, lags: Lags) -> tuple[Ints, Ints, Ints]:
        """Return the items that users had near this one; and for each such event, its item's place, and its age."""
        log = self._log
        positions = self._timeline.occurrences(item, now)[-_NEWEST_OCCURRENCES:, None]
        near = positions + lags
        users = log.users[positions]
        rows, columns = np.nonzero((near >= log.offsets[users]) & (near < log.offsets[users + 1]))
        near = near[rows, columns]
        clocks = np.maximum(self._timeline.clocks[near], self._timeline.clocks[positions[rows, 0]])
        counted = (clocks <= now) & ~self._negative[near]
        return *distinct(log.items[near[counted]]), now - clocks[counted]

    def _live_popular(self, requests: Requests, half_life: int, targets_only: bool) -> Ints:
        timeline = self._timeline
        counted: Bools = self._is_target if targets_only else ~self._negative
        counts, done = np.zeros(len(self._popularity), dtype=np.float32), 0
        ties = self._popularity * np.float32(1e-20)
        unlisted = np.flatnonzero(self._unlisted)

        def baseline(start: int, end: int, time: int) -> Ints:
            nonlocal done, counts
            if (now := timeline.now(time)) > done:
                counts[unlisted] = 0
                counts *= np.float32(0.5 ** ((now - done) / half_life))
                counts += ties
                new = timeline.by_time[max(done, now - 60 * half_life) : now]
                weights = counted[new] * 0.5 ** ((now - timeline.clocks[new]) / half_life)
                np.add.at(counts, self._log.items[new], weights.astype("f4"))
                done = now
            counts[unlisted] = -np.inf
            return best_numbers(counts, LIST_LENGTH + len(self._left_out(start, end)))

        return self._each(requests, baseline)
