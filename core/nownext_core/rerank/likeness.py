"""How like the user's latest items a candidate is, by their attributes."""

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.attributes import unit_rows
from nownext_core.rerank.histories import NEWEST_EVENTS, Histories
from nownext_core.util.arrays import Floats, Ints

_BACK = np.arange(NEWEST_EVENTS)
_WEIGHTS = np.stack([_BACK == 0, 0.8**_BACK]).astype(np.float32)  # The last item; the latest items.


def likeness_features(content: NDArray[np.int8], histories: Histories, rows: Ints, items: Ints) -> Floats:
    """[features, candidates]: cosines. content is [items, kinds, width], and an item beyond it gets zeros."""
    known, kinds, _ = content.shape
    latest = histories.items.take(histories.ends[:, None] - 1 - _BACK, mode="clip")
    weights = _WEIGHTS * ((histories.lengths[:, None] > _BACK) & (latest < known))[:, None]
    vectors = content.take(latest, axis=0, mode="clip").astype(np.float32).swapaxes(1, 2)
    tastes = unit_rows(weights[:, None] @ vectors).swapaxes(2, 3) / 256  # [requests, kinds, width, 2]
    candidates = content.take(items, axis=0, mode="clip").swapaxes(0, 1)
    cosines = np.empty((kinds, len(items), len(_WEIGHTS)), dtype=np.float32)
    edges = np.searchsorted(rows, np.arange(len(tastes) + 1)).tolist()
    for taste, start, end in zip(tastes, edges, edges[1:], strict=False):
        np.matmul(candidates[:, start:end].astype(np.float32), taste, out=cosines[:, start:end])
    features: Floats = cosines.swapaxes(1, 2).reshape(kinds * len(_WEIGHTS), len(items)) * (items < known)
    return features
