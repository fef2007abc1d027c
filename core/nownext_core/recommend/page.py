"""Putting a list together from the best items, under `pin` and `max_per`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from nownext_core.filters.catalogue import ColumnCatalogue

Entry = tuple[str, float | None]  # (item id, score)


class Page:
    """Takes items, best first, until it has k. Pinned items have their places from the start."""

    def __init__(
        self, k: int, pins: Sequence[tuple[int, str]], max_per: Mapping[str, int], catalogue: ColumnCatalogue
    ) -> None:
        """`pins` are (position, item id), with rising positions from 1. Those beyond k belong to later pages."""
        self._max_per, self._catalogue = max_per, catalogue
        self._pins = [pin for pin in pins if pin[0] <= k]
        self._later = [item_id for position, item_id in pins if position > k]
        self._room, self._taken = k - len(self._pins), list[Entry]()
        self._counts: dict[str, Counter[Any]] = {name: Counter() for name in max_per}
        self.passed_over = False  # Whether an eligible item was offered and not taken.
        for _, item_id in self._pins if max_per else ():
            self._admit(item_id, always=True)

    @property
    def is_full(self) -> bool:
        return len(self._taken) >= self._room

    def offer(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if self.is_full:
                self.passed_over = True
                return
            if not self._max_per or self._admit(entry[0]):
                self._taken.append(entry)
            else:
                self.passed_over = True

    def used_up(self) -> dict[str, list[Any]]:
        """By attribute, the values that no further item may have."""
        return {
            name: [value for value, count in counts.items() if count >= self._max_per[name]]
            for name, counts in self._counts.items()
        }

    def close(self) -> list[Entry]:
        """Where the items run out, pinned ones move up."""
        self.offer((item_id, None) for item_id in self._later)
        entries = list(self._taken)
        for position, item_id in self._pins:
            entries.insert(position - 1, (item_id, None))
        return entries

    def _admit(self, item_id: str, always: bool = False) -> bool:
        """Each text of a list counts, and a missing value does not."""
        own = [
            (self._counts[name], value, self._max_per[name])
            for name, found in self._catalogue.values(item_id, self._max_per).items()
            if found is not None
            for value in (set(found) if isinstance(found, list) else (found,))
        ]
        if not always and any(counts[value] >= most for counts, value, most in own):
            return False
        for counts, value, _ in own:
            counts[value] += 1
        return True
