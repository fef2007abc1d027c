"""What is bought together, as `train` counted it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.times import MINUTE
from nownext_core.util.arrays import Floats, Ints

BASKET_GAP = 30 * MINUTE  # A longer one between a user's events ends a basket.


class Complements(NamedTuple):
    """For each item, the items that most often share a basket with it."""

    offsets: Ints  # Item i has the entries from offsets[i] up to offsets[i + 1].
    others: NDArray[np.int32]
    weights: Floats
    priors: Floats  # What each item scores with any basket.

    @classmethod
    def files(cls) -> list[str]:
        return [f"complements_{name}.npy" for name in cls._fields]

    @classmethod
    def none(cls) -> Self:
        """Return those of one item that has been in no basket."""
        return cls(np.zeros(2, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32), np.full(1, 1e-6, np.float32))

    @classmethod
    def read(cls, array: Callable[[str], NDArray[Any]], item_count: int) -> Self:
        """Items that were added after the training have been in no basket."""
        offsets, others, weights, priors = map(array, cls.files())
        added = (0, item_count - len(priors))
        return cls(np.pad(offsets, added, "edge"), others, weights, np.pad(priors, added, "minimum"))

    def write(self, folder: Path) -> None:
        for name, array in zip(self.files(), self, strict=True):
            np.save(folder / name, np.asarray(array))

    def add_weights(self, basket: Ints, totals: Floats, factors: Floats | None = None) -> None:
        """Add the weights of each item's complements to `totals`, which has an entry for every item."""
        for place, item in enumerate(basket.tolist()):
            own = slice(self.offsets[item], self.offsets[item + 1])
            totals[self.others[own]] += self.weights[own] * (1 if factors is None else factors[place])
