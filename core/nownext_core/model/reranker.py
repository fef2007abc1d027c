"""What a model's second stage has learned: its ranker and layers, and what it knows of each item."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.card import ModelCard
from nownext_core.model.counts import StoredCounts
from nownext_core.model.layers import Layers
from nownext_core.model.ranker import Rank
from nownext_core.util.arrays import Floats, Ints

Arrays = Mapping[str, NDArray[Any]]
PRIORS = "priors"  # [3, items + 1]. The last column is for all unknown items.
IS_TRAINED, POPULARITY, EVENTS = range(3)  # The rows of the priors. The last two are logarithms.
CONTENT = "content"
GROUPS = "groups"
ATTRIBUTES = (CONTENT, GROUPS)
_LAYER_PREFIXES = ("", "own_")
WEIGHTS = tuple(prefix + name for prefix in _LAYER_PREFIXES for name in Layers._fields)


def no_layers() -> Arrays:
    """Return the weights of layers that leave a ranker's score as it is."""
    return dict(zip(WEIGHTS, 2 * Layers.zeros(1), strict=True))


class Groups(NamedTuple):
    """Each item's groups: its category, its brand, and the two together. Group 0 is none."""

    numbers: Ints  # [kinds, items + 1]. The last column is for all unknown items.
    sizes: Floats  # For each group, log(1 + its events in training).

    @classmethod
    def of(cls, labels: Ints, events: Floats) -> "Groups":
        """Number the groups of `labels` [items, kinds], in which 0 is none. `events` counts each item's events."""
        kinds = labels.shape[1]
        labels = np.pad(labels, ((0, 1), (0, 0))).T
        _, numbers = np.unique((labels * kinds + np.arange(kinds)[:, None]) * (labels > 0), return_inverse=True)
        sizes = np.log1p(np.bincount(numbers.ravel(), np.tile(events, kinds)), dtype=np.float32)
        sizes[0] = 0
        return cls(numbers.reshape(labels.shape), sizes)

    @property
    def group_count(self) -> int:
        return len(self.sizes)


class Reranker:
    """A model's second stage. Two small layers correct the scores of its ranker, or else those of the network."""

    def __init__(
        self,
        card: ModelCard,
        arrays: Arrays,
        item_count: int,
        boost: float = 1.0,
        also_lifted: Ints | None = None,
        rank: Rank | None = None,
    ) -> None:
        """The items after those that the priors describe are lifted, and their odds are multiplied by `boost`."""
        assert card.reranker
        self.card = card.reranker
        self.arrays = arrays
        self.rank = rank
        self.counts = StoredCounts.of(arrays)
        stored = arrays[PRIORS]
        self.lift_bonus = math.log(boost)
        self.is_lifted = np.zeros(item_count + 1, dtype=bool)  # The last is for all unknown items.
        self.is_lifted[stored.shape[1] - 1 : item_count] = True
        if also_lifted is not None:
            self.is_lifted[also_lifted] = True
        self.has_lifted_items = bool(self.is_lifted.any())

        priors = np.pad(stored, ((0, 0), (0, item_count + 1 - stored.shape[1])))
        if not self.card.untrained:  # Its layers would take a lifted item for an unknown one.
            priors[:, self.is_lifted] = np.median(stored[:, stored[IS_TRAINED] > 0], axis=1, keepdims=True)
        self.is_peer = (priors[IS_TRAINED] > 0) & ~self.is_lifted  # What a lifted item is compared with.
        self.popularity = priors[POPULARITY, :-1].copy()
        if GROUPS in arrays:
            self.content: NDArray[np.int8] = arrays[CONTENT]
            self.groups = Groups.of(arrays[GROUPS], np.expm1(priors[EVENTS]))
        if card.split != "time":
            # Benchmark logs keep only items with five events, so a low count in training gives held-out events away.
            priors[[POPULARITY, EVENTS]] = 0
        self.priors: Floats = priors

    def corrections(self, features: Floats, own_places: Ints) -> Floats:
        """Return what to add to each base score. `features` is [columns, candidates]."""
        for_others, for_own = self._layers
        corrections = for_others.corrections(features)
        if len(own_places):
            corrections[own_places] = for_own.corrections(features.take(own_places, axis=1))
        return corrections

    @cached_property
    def _layers(self) -> list[Layers]:
        """They are read late, because training describes candidates before it has any."""
        return [Layers.of(self.arrays[prefix + name] for name in Layers._fields) for prefix in _LAYER_PREFIXES]
