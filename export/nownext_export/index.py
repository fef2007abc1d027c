"""Giving a large catalogue an index, with a shortlist that is checked on real histories."""

from pathlib import Path

import numpy as np
import torch

from nownext_core.bundle.manifest import ExactScorerFiles, IndexScorerFiles
from nownext_core.model.windows import Windows
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.exact import ExactRanker
from nownext_core.ranking.ranker import Encoded
from nownext_core.util.progress import say, warn
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Decoder

FEWEST_ITEMS_FOR_AN_INDEX = 200_000
RECALL = 0.995
_SHORTLISTS = (256, 512, 1024, 2048, 4096, 8192)


def write_index(network: Decoder, sample: Windows, folder: Path) -> ExactScorerFiles | IndexScorerFiles:
    """The exact scorer's files, if no shortlist will do."""
    from nownext_core.ranking.shortlist import ShortlistRanker, quantise

    vectors = network.items.weight.numpy()
    if len(vectors) < 4 * _SHORTLISTS[0]:
        warn("the catalogue is too small for an index, so every item will be scored.")
        return ExactScorerFiles()
    with torch.inference_mode():
        encoded = Encoded(network(as_tensors(sample)).numpy())
    question, codes = (sample, [Constraints()] * len(sample.lengths), [10] * len(sample.lengths)), quantise(vectors)
    exact = ExactRanker(lambda _: encoded, vectors.T).top(*question)
    ranker = ShortlistRanker(lambda _: encoded, vectors, codes, 0, torch.get_num_threads())
    for shortlist in (size for size in _SHORTLISTS if 4 * size <= len(vectors)):
        ranker.shortlist = shortlist
        pairs = zip(exact, ranker.top(*question), strict=True)
        recall = np.mean([len(dict(best).keys() & dict(found)) / 10 for best, found in pairs])
        if recall >= RECALL:
            say(f"The index's shortlist of {shortlist:,} holds {recall:.1%} of the top ten on real histories.")
            files = IndexScorerFiles(shortlist=shortlist)
            np.save(folder / files.centroids, codes.centroids)
            np.save(folder / files.codes, codes.codes)
            return files
    warn(f"an index would find only {recall:.1%} of the top ten, so every item will be scored.")
    return ExactScorerFiles()
