"""Laying out a batch as the ranker's graph takes it."""

import numpy as np

from nownext_core.model.ranker import STEPS, RankerInputs
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.features import Features
from nownext_core.recommend.features.pairs import BLOCK, PAIR_FEATURES, Pairs
from nownext_core.recommend.features.steps import STEP_FEATURES
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled


def ranker_inputs(batch: Batch, candidates: Candidates, features: Features) -> tuple[RankerInputs, Ints]:
    """Return the inputs, and each candidate's place in the blocks, counted from the start of the first."""
    card = batch.reranker.card.ranker
    assert card
    histories = batch.histories
    no_columns = np.empty((0, len(batch), STEPS), dtype=np.float32)
    steps = np.concatenate([no_columns, *(STEP_FEATURES[name].compute(batch) for name in card.steps)])
    columns = np.concatenate([features[name] for name in card.features])
    requests, places, in_blocks = _in_blocks(np.ascontiguousarray(columns), candidates.edges)
    wanted = [PAIR_FEATURES[name] for name in card.pairs]
    pairs = np.zeros((len(requests), STEPS, sum(feature.columns for feature in wanted), BLOCK), dtype=np.uint8)
    first = 0
    for feature in wanted:
        feature.write(batch, candidates, Pairs(pairs, places, first))
        first += feature.columns
    inputs = RankerInputs(
        steps=steps.transpose(1, 2, 0).copy(),
        times=histories.times[histories.steps.events],
        lengths=histories.steps.lengths,
        request_times=histories.request_times,
        requests=requests,
        features=in_blocks,
        pairs=pairs,
    )
    return inputs, places


@compiled
def _in_blocks(columns: Floats, edges: Ints) -> tuple[Ints, Ints, Floats]:
    """Return each block's request, each candidate's place, and the columns as [columns, blocks, BLOCK]."""
    blocks = 0
    for request in range(len(edges) - 1):
        blocks += (edges[request + 1] - edges[request] + BLOCK - 1) // BLOCK
    requests = np.empty(blocks, dtype=np.int64)
    places = np.empty(edges[-1], dtype=np.int64)
    in_blocks = np.empty((len(columns), blocks, BLOCK), dtype=np.float32)
    block = 0
    for request in range(len(edges) - 1):
        end = edges[request + 1]
        for start in range(edges[request], end, BLOCK):
            requests[block] = request
            for candidate in range(start, min(start + BLOCK, end)):
                places[candidate] = block * BLOCK + candidate - start
            for column in range(len(columns)):
                for place in range(BLOCK):  # The first candidate also fills the spare places.
                    in_blocks[column, block, place] = columns[column, start + place if start + place < end else 0]
            block += 1
    return requests, places, in_blocks
