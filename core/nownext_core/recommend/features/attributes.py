"""How a candidate's attributes compare with those of the user's items."""

from itertools import pairwise

import numpy as np

from nownext_core.filters.tokens import WORD
from nownext_core.model.attributes import unit_rows
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.likeness import KIND_COUNT, tastes
from nownext_core.recommend.histories import NEWEST_EVENTS
from nownext_core.util.arrays import Floats, starts_run

_LATER_EVENTS = np.arange(NEWEST_EVENTS)
_TASTES = np.stack([_LATER_EVENTS == 0, 0.8**_LATER_EVENTS]).astype(np.float32)  # The last item; the latest items.
_CONTENT_LENGTH = 256  # Of an item's vector, which is stored as whole numbers.


def taste(batch: Batch, candidates: Candidates) -> Floats:
    """Return how much of the history has the categories, the attributes and the words of the item's present record."""
    histories = batch.histories
    catalogue = batch.live.catalogue
    with catalogue.lock:
        tokens = catalogue.token_arrays()
        columns = tastes(tokens, candidates.edges, candidates.items, histories.edges, histories.items, batch.scratch())
    counts = columns[KIND_COUNT : KIND_COUNT + WORD]
    np.log1p(counts, out=counts)
    return columns


def likeness(batch: Batch, candidates: Candidates) -> Floats:
    """Return, for each kind of content, the item's cosine with the user's last item and with their latest items."""
    content = batch.reranker.content  # [items, kinds, width]
    known, kinds, _ = content.shape
    histories = batch.histories
    latest = histories.items.take(histories.last_events[:, None] - _LATER_EVENTS, mode="clip")
    is_usable = (histories.lengths[:, None] > _LATER_EVENTS) & (latest < known)
    weights = _TASTES * is_usable[:, None]  # [requests, tastes, events]
    vectors = content.take(latest, axis=0, mode="clip").astype(np.float32).swapaxes(1, 2)
    wishes = unit_rows(weights[:, None] @ vectors).swapaxes(2, 3) / _CONTENT_LENGTH  # [requests, kinds, width, tastes]

    items = candidates.items
    of_candidates = content.take(items, axis=0, mode="clip").swapaxes(0, 1)
    cosines = np.empty((kinds, len(items), len(_TASTES)), dtype=np.float32)
    for wish, (start, end) in zip(wishes, pairwise(candidates.edges.tolist()), strict=True):
        np.matmul(of_candidates[:, start:end].astype(np.float32), wish, out=cosines[:, start:end])
    features: Floats = cosines.swapaxes(1, 2).reshape(kinds * len(_TASTES), len(items)) * (items < known)
    return features


def group_habits(batch: Batch, candidates: Candidates) -> Floats:
    """Return three values for each of the item's groups: its category, its brand, and the two together.

    First come log(1 + the user's events in the group), then (1 + the events since the newest of those) ** -0.25, and
    last log(1 + the group's events in training).
    """
    groups = batch.reranker.groups
    histories = batch.histories
    of_events = groups.numbers.take(histories.items, axis=1, mode="clip")  # [kinds, events]

    # Sort the events by (row, group), newest first. The last key is above all others, so that every search finds one.
    span = int(histories.lengths.max())
    events = ((histories.rows * groups.group_count + of_events) * span + histories.later_events)[of_events > 0]
    events = np.append(np.sort(events), len(batch) * groups.group_count * span)
    keys, later_events = np.divmod(events, span)
    newest = np.flatnonzero(starts_run(keys))
    counts = np.diff(newest, append=len(keys))
    values = np.array([np.log1p(counts), (1 + later_events[newest]) ** -0.25], dtype=np.float32)
    keys = keys[newest]

    of_candidates = groups.numbers.take(candidates.items, axis=1, mode="clip")
    wanted = candidates.rows * groups.group_count + of_candidates
    places = np.searchsorted(keys, wanted)
    user_counts, recency = values.take(places, axis=1) * (keys[places] == wanted)
    return np.concatenate([user_counts, recency, groups.sizes[of_candidates]])
