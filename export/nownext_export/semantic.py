"""Writing a bundle's semantic scorer."""

from pathlib import Path

import numpy as np
import torch

from nownext_core.bundle.manifest import SemanticScorerFiles
from nownext_core.model.windows import Windows
from nownext_core.ranking.ranker import Encoded
from nownext_core.ranking.semantic.ranker import SemanticRanker
from nownext_core.ranking.semantic.tables import Scan
from nownext_core.util.arrays import Bytes, Floats, Ints
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Decoder
from nownext_training.model.semantic_items import SemanticItems
from nownext_training.semantic.ids import SemanticIds

_COUNTS = [2.0**power for power in range(-2, 10)]  # They span every place at every exposure.
_MERITS_A_WINDOW = 2048


def write_semantic_scorer(
    network: Decoder, ids: SemanticIds, sample: Windows, popularity: list[float], folder: Path
) -> SemanticScorerFiles:
    assert isinstance(network.items, SemanticItems)
    per_codebook = network.settings.code_heads
    with torch.inference_mode():
        code_vectors = network.items.output_vectors().numpy()
        user_vectors = network(as_tensors(sample)).numpy()
    ranker = SemanticRanker(
        lambda _: Encoded(user_vectors), code_vectors, ids.quantiser.centroids, ids.codes, per_codebook=per_codebook
    )
    # The network remembers popular items too well for them to stand in for new ones.
    stand_ins = np.argsort(popularity, kind="stable")[: (len(ids.codes) + 1) // 2]
    merits = _best_merits(ranker, ids.codes, stand_ins, sample, user_vectors)
    in_the_sample = len(user_vectors) * len(stand_ins) / len(ids.codes)  # For each item of a mean request.
    bars = [(count, merits[min(int(count * in_the_sample), len(merits) - 1)]) for count in _COUNTS]
    files = SemanticScorerFiles(**dict(ids.files()), per_codebook=per_codebook, bars=bars)
    np.save(folder / files.vectors, code_vectors)
    ids.write(folder)
    return files


def _best_merits(
    ranker: SemanticRanker, codes: Bytes, stand_ins: Ints, sample: Windows, user_vectors: Floats
) -> list[float]:
    """Of the stand-ins that each user has not seen, all together and falling."""
    scan, merits = Scan(codes[stand_ins]), []
    for table, items, length in zip(ranker.tables(user_vectors), sample.items, sample.lengths, strict=True):
        rows, best = scan.best(ranker.merits.table(table, items[:length]), _MERITS_A_WINDOW)
        merits += best[np.isin(stand_ins[rows], items, invert=True)].tolist()
    return sorted(merits, reverse=True) or [0.0]  # Users may have seen the whole of a tiny catalogue.
