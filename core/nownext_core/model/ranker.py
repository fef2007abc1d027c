"""The ranker's input: a history's newest steps, each candidate's features, and what links the two."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nownext_core.model.runtime import Graph
from nownext_core.util.arrays import Bytes, Floats, Ints

STEPS = 10  # A step is a run of events on one item.
PAIR_UNIT = 48  # A pair's values are whole numbers, of which so many make one.


class RankerInputs(NamedTuple):
    """A batch, under the names of the graph's inputs. Steps are oldest first, and padded on the right.

    Requests have unequal numbers of candidates, so these come in blocks, each of one request.
    """

    steps: Floats  # [requests, STEPS, columns]
    times: Ints  # [requests, STEPS]
    lengths: Ints  # [requests]
    request_times: Ints  # [requests]
    requests: Ints  # [blocks]
    features: Floats  # [blocks, candidates, columns]
    pairs: Bytes  # [blocks, candidates, columns, STEPS]. Here the newest step is first.


Rank = Callable[[RankerInputs], Floats]  # It returns the scores, [blocks, candidates].


def rank_with(graph: Graph) -> Rank:
    return lambda inputs: np.asarray(graph.run(None, inputs._asdict())[0])
