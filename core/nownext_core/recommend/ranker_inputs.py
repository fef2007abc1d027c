"""Laying out a batch as the ranker's graph takes it."""

import numpy as np

from nownext_core.model.ranker import STEPS, RankerInputs
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.recommend.features.pairs import BLOCK, PAIR_FEATURES, Pairs
from nownext_core.recommend.features.steps import STEP_FEATURES
from nownext_core.util.arrays import Ints


def ranker_inputs(batch: Batch, candidates: Candidates, features: Features) -> tuple[RankerInputs, Ints]:
    """Return the inputs, and each candidate's place in the blocks, counted from the start of the first."""
    card = batch.reranker.card.ranker
    assert card
    histories = batch.histories
    columns = [column for name in card.steps for column in STEP_FEATURES[name].compute(batch)]
    steps = np.empty((len(batch), STEPS, len(columns)), dtype=np.float32)
    for place, column in enumerate(columns):
        steps[:, :, place] = column

    edges = candidates.edges
    blocks = -((edges[:-1] - edges[1:]) // BLOCK)
    requests = np.arange(len(batch)).repeat(blocks)
    places = np.arange(len(candidates.items)) + (BLOCK * (blocks.cumsum() - blocks) - edges[:-1])[candidates.rows]
    chosen = np.zeros((len(requests), BLOCK), dtype=np.int64)  # The first candidate also fills the spare places.
    chosen.put(places, np.arange(len(places)))
    wanted = [PAIR_FEATURES[name] for name in card.pairs]
    pairs = np.zeros((len(requests), STEPS, sum(feature.columns for feature in wanted), BLOCK), dtype=np.uint8)
    first = 0
    for feature in wanted:
        feature.write(batch, candidates, Pairs(pairs, places, first))
        first += feature.columns
    inputs = RankerInputs(
        steps=steps,
        times=histories.times[histories.steps.events],
        lengths=histories.steps.lengths,
        request_times=histories.request_times,
        requests=requests,
        features=np.concatenate([features[name] for name in card.features]).take(chosen, axis=1),
        pairs=pairs,
    )
    return inputs, places
