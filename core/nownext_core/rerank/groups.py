"""How much a user has had of a candidate's category and brand."""

import numpy as np

from nownext_core.rerank.histories import Histories
from nownext_core.util.arrays import Floats, Ints, starts_run


class Groups:
    """Each item's groups: its category, its brand, and the two together."""

    def __init__(self, labels: Ints, events: Floats) -> None:
        """labels is [items, kinds], with 0 for none. `events` counts each item's events in training."""
        kinds, labels = labels.shape[1], np.pad(labels, ((0, 1), (0, 0))).T  # The last column is for unknown items.
        distinct, numbers = np.unique((labels * kinds + np.arange(kinds)[:, None]) * (labels > 0), return_inverse=True)
        self._numbers, self._count = numbers.reshape(labels.shape), len(distinct)
        self._sizes = np.log1p(np.bincount(self._numbers.ravel(), np.tile(events, kinds)), dtype=np.float32)
        self._sizes[0] = 0

    def features(self, histories: Histories, rows: Ints, items: Ints) -> Floats:
        """[features, candidates]: the user's events in each group, how new the newest is, and everyone's events."""
        own = self._numbers.take(histories.items, axis=1, mode="clip")
        span = int(histories.lengths.max())
        events = np.sort(((histories.rows * self._count + own) * span + histories.back)[own > 0])
        keys, back = np.divmod(np.append(events, len(histories.lengths) * self._count * span), span)
        firsts = np.flatnonzero(starts_run(keys))
        values = np.array([np.log1p(np.diff(firsts, append=len(keys))), (1 + back[firsts]) ** -0.25], dtype=np.float32)
        groups = self._numbers.take(items, axis=1, mode="clip")
        wanted, keys = rows * self._count + groups, keys[firsts]
        places = np.searchsorted(keys, wanted)
        return np.concatenate([*(values.take(places, axis=1) * (keys[places] == wanted)), self._sizes[groups]])
