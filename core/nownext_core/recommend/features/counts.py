"""What the live counts say of a candidate."""

import numpy as np

from nownext_core.data.recent import RECENT_EVENTS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.links import KINDS
from nownext_core.recommend.evidence.occurrences import Occurrences
from nownext_core.util.arrays import Floats, Ints

_NTH_NEWEST = np.array([1, 3, 10, 40, 160])[:, None]
_NTH_NEWEST_TARGET = _NTH_NEWEST[:3]
_AGE_OFFSET = 30  # Ages below it are much alike.
_LINK_SCALE = 200


def live_popularity(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(30 + age) of the item's 1st, 3rd, 10th, 40th and 160th newest event. An age counts everyone's events.

    Where only some types are targets, the same follows for its 1st, 3rd and 10th newest event of those types.
    An event that does not exist has the greatest age.
    """
    if (live := batch.live) is None:
        columns = len(_NTH_NEWEST) + len(_NTH_NEWEST_TARGET) * batch.model.card.event_types.apart
        return np.full((columns, len(candidates.items)), np.log(RECENT_EVENTS + _AGE_OFFSET), dtype=np.float32)
    items = np.minimum(candidates.items, live.item_count)
    events_before = batch.cutoffs.events_before[candidates.rows]
    visible = batch.cutoffs.visible[candidates.rows]
    ages = _ages(live.occurrences, items, events_before, visible, _NTH_NEWEST)
    if live.target_occurrences:
        ages = np.concatenate([ages, _ages(live.target_occurrences, items, events_before, visible, _NTH_NEWEST_TARGET)])
    ages += _AGE_OFFSET
    return np.log(ages, out=ages)


def live_links(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(1 + 200 × weight) of the item's links of each kind, and then the same with old links counting less."""
    features = np.zeros((2 * len(KINDS), len(candidates.items)), dtype=np.float32)
    if (links := batch.links) is None:
        return features
    present, places = candidates.locate(links.keys)
    totals = [
        links.totals(weights).take(present, axis=1) for weights in (links.weights, links.weights * links.freshness)
    ]
    strengths = np.concatenate(totals)
    strengths *= _LINK_SCALE
    strengths += 1
    features[:, places] = np.log(strengths, out=strengths)
    return features


def _ages(occurrences: Occurrences, items: Ints, events_before: Ints, visible: Ints, nth: Ints) -> Floats:
    entries = occurrences.ends(items, events_before) - nth
    ages = events_before.astype(np.float32) - occurrences.clocks.take(entries, mode="clip").astype(np.float32)
    np.putmask(ages, (entries < occurrences.starts[items]) | (ages >= visible.astype(np.float32)), RECENT_EVENTS)
    return ages
