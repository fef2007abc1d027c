"""A bundle in use. Ids become item numbers here, and numbers become ids again."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.data.history import History, pack_type
from nownext_core.data.seen import Seen
from nownext_core.model.windows import cut_windows
from nownext_core.ranking.exact import Ask
from nownext_core.ranking.top_k import Eligibility, Ranking, top_k
from nownext_core.util.arrays import Bools, Floats

_UNKNOWN_ITEM = Item()
_SCORES_IN_A_BATCH = 2**24
_WEIGHT_OF_TRAINING_POPULARITY = 100  # As many live events.


class Listed(TypedDict):
    item_id: str
    score: float | None
    title: NotRequired[str]


class Wish(NamedTuple):
    """What a list must obey, in the caller's ids."""

    k: int
    exclude_seen: bool | None = None
    exclude: Sequence[str] | None = None
    candidates: Sequence[str] | None = None
    categories: Sequence[str] | None = None


class Query(NamedTuple):
    items: list[int]
    times: list[int]
    request_time: int
    k: int
    eligibility: Eligibility
    events_read: int  # To find those items, unknown ones included.
    events_unknown: int


class Model:
    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.card = bundle, bundle.card
        self._numbers = {item_id.encode(): number for number, item_id in enumerate(bundle.item_ids)}
        self._types = None if self.card.types is None else set(map(pack_type, self.card.types))
        self.batch_size = min(max(_SCORES_IN_A_BATCH // len(bundle.item_ids), 1), 64)
        self._blocked = lru_cache(maxsize=32)(self._find_blocked)
        self.reset_items()
        self.set_popularity({})

    def reset_items(self) -> None:
        self._items: Catalogue = {}
        self._unavailable: set[int] = set()
        self._members: dict[str, set[int]] = defaultdict(set)
        self.update_items(self.bundle.catalogue)

    def update_items(self, changes: Catalogue) -> None:
        for item_id, change in changes.items():
            old = self._items.get(item_id)
            item = self._items[item_id] = old.changed_by(change) if old else change
            if (number := self._numbers.get(item_id.encode())) is None:
                continue
            (self._unavailable.add if item.available is False else self._unavailable.discard)(number)
            for category in (old and old.categories) or ():
                self._members[category].discard(number)
            for category in item.categories or ():
                self._members[category].add(number)
        self._blocked.cache_clear()

    def set_popularity(self, recent_events: dict[str, float]) -> None:
        """Live counts go on top of the training log's, and can bring in items that the model has never met."""
        scores = self.bundle.popularity * (_WEIGHT_OF_TRAINING_POPULARITY / self.bundle.popularity.sum())
        newcomers = []
        for item_id, count in recent_events.items():
            if (number := self._numbers.get(item_id.encode())) is None:
                newcomers.append((item_id, count))
            else:
                scores[number] += count
        self._popularity: Floats = scores
        self._newcomers = sorted(newcomers, key=lambda pair: (-pair[1], pair[0]))

    def query(self, history: History, request_time: int, wish: Wish) -> Query:
        """Its `items` are empty if the history has nothing that the model knows."""
        window, reach = self.card.window, self.card.window
        while True:
            item_ids, times, exhausted = self._readable(history, reach)
            numbers = list(map(self._numbers.get, item_ids))
            items = [number for number in numbers if number is not None]
            if len(items) >= window or exhausted:
                break
            reach *= 4
        if len(items) < len(numbers):
            times = [time for time, number in zip(times, numbers, strict=True) if number is not None]
        eligibility = self._eligibility(wish, items if self._excludes_seen(wish) else [])
        if self._excludes_seen(wish) and not exhausted:
            seen, known_ids = Seen(history, self._types), self.bundle.item_ids
            eligibility.rejects = lambda number: known_ids[number] in seen
        return Query(
            items[-window:],
            [int(time, 16) for time in times[-window:]],
            request_time,
            wish.k,
            eligibility,
            len(numbers),
            len(numbers) - len(items),
        )

    def rank(self, queries: Sequence[Query]) -> list[Ranking]:
        """One model run for all of the queries."""
        lengths = np.array([len(query.items) for query in queries])
        ends = lengths.cumsum()
        windows = cut_windows(
            np.array([item for query in queries for item in query.items]),
            np.array([time for query in queries for time in query.times]),
            ends - lengths,
            ends,
            np.array([query.request_time for query in queries]),
            self.card.window,
            self.card.window_step,
        )
        return self.bundle.rank(windows, [Ask(query.k, query.eligibility) for query in queries])

    def listed(self, ranking: Ranking, history: History, wish: Wish) -> list[Listed]:
        item_ids = self.bundle.item_ids
        scored: list[tuple[str, float | None]] = [(item_ids[number], score) for number, score in ranking]
        if wish.candidates and len(scored) < wish.k:
            unknown = (item_id for item_id in dict.fromkeys(wish.candidates) if item_id.encode() not in self._numbers)
            scored += [(item_id, None) for item_id in self._eligible(unknown, history, wish)]
        return self._titled(scored[: wish.k])

    def popular(self, query: Query, history: History, wish: Wish) -> list[Listed]:
        ranking = top_k(self._popularity.copy(), wish.k, query.eligibility)
        if wish.candidates is not None or not self._newcomers:
            return self.listed(ranking, history, wish)
        counts = dict(self._newcomers)
        scored = [(self.bundle.item_ids[number], score) for number, score in ranking]
        scored += [(item_id, counts[item_id]) for item_id in self._eligible(counts, history, wish)]
        return self._titled(sorted(scored, key=lambda pair: -pair[1])[: wish.k])

    def number(self, item_id: str) -> int | None:
        return self._numbers.get(item_id.encode())

    def title(self, item_id: str) -> str | None:
        return self._items.get(item_id, _UNKNOWN_ITEM).title

    def _titled(self, scored: Iterable[tuple[str, float | None]]) -> list[Listed]:
        return [
            {"item_id": item_id, "score": score, "title": title}
            if (title := self.title(item_id))
            else {"item_id": item_id, "score": score}
            for item_id, score in scored
        ]

    def _readable(self, history: History, newest: int | None = None) -> tuple[list[bytes], list[bytes], bool]:
        """The item ids and times of events of the model's types, and whether there are no older ones."""
        item_ids, types, times = history.columns(newest)
        exhausted = newest is None or len(item_ids) < newest
        if self._types is None:
            return item_ids, times, exhausted
        kept = [position for position, kind in enumerate(types) if kind in self._types]
        return [item_ids[position] for position in kept], [times[position] for position in kept], exhausted

    def _known(self, item_ids: Iterable[bytes]) -> list[int]:
        return [number for number in map(self._numbers.get, item_ids) if number is not None]

    def _excludes_seen(self, wish: Wish) -> bool:
        return self.card.exclude_seen if wish.exclude_seen is None else wish.exclude_seen

    def _eligibility(self, wish: Wish, excluded: list[int]) -> Eligibility:
        return Eligibility(
            self._blocked(frozenset(wish.categories) if wish.categories is not None else None),
            excluded + self._known(map(str.encode, wish.exclude)) if wish.exclude else excluded,
            None if wish.candidates is None else self._known(map(str.encode, wish.candidates)),
        )

    def _find_blocked(self, categories: frozenset[str] | None) -> Bools | None:
        if categories is None and not self._unavailable:
            return None
        blocked = np.full(len(self._numbers), categories is not None)
        for category in categories or ():
            blocked[list(self._members.get(category, ()))] = False
        blocked[list(self._unavailable)] = True
        return blocked

    def _eligible(self, item_ids: Iterable[str], history: History, wish: Wish) -> list[str]:
        """The first k that pass the same filters as `_eligibility`, for items that have no number."""
        excluded = set(wish.exclude or ())
        if self._excludes_seen(wish):
            excluded.update(item_id.decode() for item_id in self._readable(history)[0])
        categories = None if wish.categories is None else set(wish.categories)
        passed = []
        for item_id in item_ids:
            item = self._items.get(item_id, _UNKNOWN_ITEM)
            in_category = categories is None or not categories.isdisjoint(item.categories or ())
            if in_category and item.available is not False and item_id not in excluded:
                passed.append(item_id)
                if len(passed) == wish.k:
                    break
        return passed
