"""How like the user's items a candidate is, by their attributes."""

import numpy as np
from numpy.typing import NDArray

from nownext_core.model.attributes import unit_rows
from nownext_core.rerank.histories import NEWEST_EVENTS, Histories
from nownext_core.util.arrays import Floats, Ints

_BACK = np.arange(NEWEST_EVENTS)
_WEIGHTS = np.stack([_BACK == 0, 0.8**_BACK]).astype(np.float32)  # The last item; the latest items.


def likeness_features(content: NDArray[np.int8], histories: Histories, rows: Ints, items: Ints, whole: bool) -> Floats:
    """[features, candidates]: cosines. content is [items, kinds, width], and an item beyond it gets zeros.

    With `whole`, an item is also compared with all of the history.
    """
    known, kinds, _ = content.shape
    latest = histories.items.take(histories.ends[:, None] - 1 - _BACK, mode="clip")
    weights = _WEIGHTS * ((histories.lengths[:, None] > _BACK) & (latest < known))[:, None]
    vectors = content.take(latest, axis=0, mode="clip").astype(np.float32).swapaxes(1, 2)
    sums = weights[:, None] @ vectors
    if whole:
        own = (part[part < known] for part in np.split(histories.items, histories.ends[:-1]))
        totals = np.array([content.take(part, axis=0).sum(axis=0, dtype=np.int32) for part in own], dtype=np.float32)
        sums = np.concatenate([sums, totals[:, :, None]], axis=2)
    tastes = unit_rows(sums).swapaxes(2, 3) / 256  # [requests, kinds, width, tastes]
    candidates = content.take(items, axis=0, mode="clip").swapaxes(0, 1)
    cosines = np.empty((kinds, len(items), tastes.shape[3]), dtype=np.float32)
    edges = np.searchsorted(rows, np.arange(len(tastes) + 1)).tolist()
    for taste, start, end in zip(tastes, edges, edges[1:], strict=False):
        np.matmul(candidates[:, start:end].astype(np.float32), taste, out=cosines[:, start:end])
    features: Floats = cosines.swapaxes(1, 2).reshape(kinds * tastes.shape[3], len(items)) * (items < known)
    return features
