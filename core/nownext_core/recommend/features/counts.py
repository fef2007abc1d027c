"""What the live index says of a candidate."""

import numpy as np

from nownext_core.model.ranker import STEPS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.ages import NTH_NEWEST, NTH_NEWEST_TARGET, ages_of_visits, repeat_odds
from nownext_core.recommend.evidence.links import AFTER, BEFORE, CELLS, KINDS, NEXT, PREVIOUS
from nownext_core.util.arrays import Floats, Ints

_AGE_OFFSET = 30  # Ages below it are much alike.
_LINK_SCALE = 200
_USER_SCALES = np.array([200, 200, 20, 20], dtype=np.float32)[:, None]


def _fixed_weights() -> Floats:
    """Return [cells, 4]: what a link adds to the last item's next, later and earlier items, and to those of others."""
    weights = np.zeros((len(KINDS), STEPS, 4), dtype=np.float32)
    weights[[NEXT, AFTER, PREVIOUS, BEFORE], 0, [0, 1, 2, 2]] = 1
    weights[:, 1:, 3] = 0.75 ** np.arange(1, STEPS)
    return weights.reshape(CELLS, 4)


_FIXED_WEIGHTS = _fixed_weights()


def live_popularity(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(30 + age) of the item's 1st, 3rd, 10th, 40th and 160th newest visit. An age counts everyone's visits.

    Where only some types are targets, the same follows for its 1st, 3rd and 10th newest visit of those types.
    A visit that does not exist has the greatest age.
    """
    ages = log_ages(batch, candidates.rows, candidates.items)
    if not batch.model.card.event_types.apart:
        return ages
    live = batch.live.arrays(targets=True)
    stored = batch.reranker.counts
    memo = batch.live.memos["ages of targets"]
    of_targets = ages_of_visits(
        live, batch.clock, candidates.rows, candidates.items, NTH_NEWEST_TARGET, stored, len(NTH_NEWEST), memo
    )
    return np.concatenate([ages, np.log(of_targets + _AGE_OFFSET)])


def log_ages(batch: Batch, rows: Ints, items: Ints) -> Floats:
    memo = batch.live.memos["ages"]
    ages = ages_of_visits(batch.index, batch.clock, rows, items, NTH_NEWEST, batch.reranker.counts, 0, memo)
    ages += _AGE_OFFSET
    return np.log(ages, out=ages)


def live_links(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(1 + 200 × weight) of four sums of the item's links, and then the same with old links counting less."""
    totals = candidates.totals(batch.links.found, CELLS, batch.scratch()).reshape(-1, CELLS) @ _FIXED_WEIGHTS
    features: Floats = np.log1p(_LINK_SCALE * totals.reshape(-1, 8).T)
    return features


def like_users(batch: Batch, candidates: Candidates) -> Floats:
    """Return log(1 + 200 × likeness) of the like users who had the item lately, and of those who went on to it.

    Then follows log(1 + 20 × their share of all like users), in the same way.
    """
    totals = candidates.totals(batch.like_users, 2, batch.scratch())
    features: Floats = np.log1p(totals.reshape(-1, 4).T * _USER_SCALES)
    return features


def repeat_share(batch: Batch, candidates: Candidates) -> Floats:
    """Return the log-odds that a visit to the item is by a user who has had it before."""
    return repeat_odds(batch.index, batch.clock, candidates.rows, candidates.items, batch.live.memos["repeats"])[None]
