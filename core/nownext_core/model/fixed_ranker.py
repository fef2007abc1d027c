"""A ranker that needs no training: a weighted sum of the evidence, in which newer steps count more."""

import numpy as np

from nownext_core.model.card import RankerCard
from nownext_core.model.ranker import PAIR_UNIT, STEPS, RankerInputs
from nownext_core.util.arrays import Floats

# One weight for each column. They suit click logs and review logs alike.
_FEATURES = {
    "live_popularity": (-0.1, -0.05, -0.02, -0.01, -0.01),
    "like_users": (0.1, 0.1, 0, 0),
    "habit_counts": (0.3, 0, 1.5, -0.2, 0, 0.8, 0, 0),
}
_PAIRS = {
    "links": (0.3, 0.5, 0, 0, 0.3, 0.1, 0.2, 0.1),
    "alike": (0.5, 0.4, 0.3, 0.4),
}
_WEIGHTS_OF_STEPS = (0.5 ** np.arange(STEPS) / PAIR_UNIT).astype(np.float32)
_WEIGHTS_OF_FEATURES = np.concatenate(list(_FEATURES.values()), dtype=np.float32)
_WEIGHTS_OF_PAIRS = np.concatenate(list(_PAIRS.values()), dtype=np.float32)

FIXED_RANKER = RankerCard(steps=(), features=tuple(_FEATURES), pairs=tuple(_PAIRS))


def rank_with_fixed_weights(inputs: RankerInputs) -> Floats:
    scores: Floats = _WEIGHTS_OF_STEPS @ (_WEIGHTS_OF_PAIRS @ inputs.pairs)
    scores += np.tensordot(_WEIGHTS_OF_FEATURES, inputs.features, 1)
    return scores
