"""Numbering items, and turning a request's filters into constraints. No other code decides what is eligible."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial

import numpy as np

from nownext_core.data.catalogue import Catalogue
from nownext_core.ranking.constraints import Constraints
from nownext_core.recommend.request import RecommendOptions
from nownext_core.util.arrays import Bools


class ItemTable:
    """A fixed list of items, with what the filters need to know of each."""

    def __init__(self, ids: Sequence[str], catalogue: Catalogue) -> None:
        self.ids = ids
        self.numbers = {item_id.encode(): number for number, item_id in enumerate(ids)}  # Histories hold bytes.
        self.reset(catalogue)

    def reset(self, catalogue: Catalogue) -> None:
        self._unavailable: set[int] = set()
        self._categories: dict[int, list[str]] = {}
        self._members: dict[str, set[int]] = defaultdict(set)
        self.update({item_id: catalogue[item_id] for item_id in self.ids if item_id in catalogue})

    def update(self, records: Catalogue) -> None:
        """Each record is whole, and replaces the item's earlier one."""
        for item_id, item in records.items():
            if (number := self.numbers.get(item_id.encode())) is None:
                continue
            (self._unavailable.add if item.available is False else self._unavailable.discard)(number)
            for category in self._categories.pop(number, ()):
                self._members[category].discard(number)
            if item.categories:
                self._categories[number] = item.categories
                for category in item.categories:
                    self._members[category].add(number)
        # A new cache, not a cleared one, in which another thread could still leave a mask from before the change.
        self._blocked = lru_cache(maxsize=32)(partial(_find_blocked, len(self.ids), self._unavailable, self._members))

    def find(self, item_ids: Iterable[bytes]) -> list[int]:
        """The numbers of those that are in this table."""
        return [number for number in map(self.numbers.get, item_ids) if number is not None]

    def constraints(self, options: RecommendOptions, seen: list[int]) -> Constraints:
        """`seen` are the user's own items that are to be left out."""
        return Constraints(
            self._blocked(None if options.categories is None else frozenset(options.categories)),
            seen + self.find(map(str.encode, options.exclude)) if options.exclude else seen,
            None if options.candidates is None else self.find(map(str.encode, options.candidates)),
        )


def _find_blocked(
    size: int, unavailable: set[int], members: dict[str, set[int]], categories: frozenset[str] | None
) -> Bools | None:
    if categories is None and not unavailable:
        return None
    blocked = np.full(size, categories is not None)
    for category in categories or ():
        blocked[list(members.get(category, ()))] = False
    blocked[list(unavailable)] = True
    return blocked
