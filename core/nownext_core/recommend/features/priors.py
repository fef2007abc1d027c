"""What the network and its training say of a candidate."""

import numpy as np

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.util.arrays import Floats

_LOWEST_BASE_SCORE = -20


def base_score(batch: Batch, candidates: Candidates) -> Floats:
    """Return the network's score, less its best score for the request."""
    return np.maximum(candidates.base_scores, _LOWEST_BASE_SCORE)[None]


def item_priors(batch: Batch, candidates: Candidates) -> Floats:
    """Return whether the item was trained, its popularity at the end of training, and its events in training."""
    return batch.reranker.priors.take(candidates.items, axis=1, mode="clip")
