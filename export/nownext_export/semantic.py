"""Writing a bundle's semantic scorer."""

from pathlib import Path

import numpy as np
import torch

from nownext_core.arrays import Floats
from nownext_core.manifest import SemanticScorerFiles
from nownext_core.semantic.newcomers import PLACES
from nownext_core.semantic.scorer import SemanticScorer
from nownext_core.semantic.tables import Scan
from nownext_core.windows import Windows
from nownext_training.network import Decoder
from nownext_training.semantic.ids import SemanticIds
from nownext_training.semantic.items import SemanticItems

EXPOSURES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)


def write_semantic_scorer(network: Decoder, ids: SemanticIds, sample: Windows, folder: Path) -> SemanticScorerFiles:
    assert isinstance(network.items, SemanticItems)
    with torch.inference_mode():
        code_vectors = network.items.output_vectors().numpy()
        user_vectors = network(*map(torch.from_numpy, sample)).numpy()
    per_codebook = network.settings.code_heads
    scorer = SemanticScorer(code_vectors, ids.quantiser.centroids, ids.codes, per_codebook=per_codebook)
    bars = _bars(scorer, Scan(ids.codes), sample, user_vectors)
    files = SemanticScorerFiles(**dict(ids.files()), per_codebook=per_codebook, bars=bars)
    np.save(folder / files.vectors, code_vectors)
    ids.write(folder)
    return files


def _bars(scorer: SemanticScorer, scan: Scan, sample: Windows, user_vectors: Floats) -> list[tuple[float, float]]:
    """The trained items stand in for newcomers: at an exposure of 1, ten of them pass the bar for a mean request."""
    merits = []
    for table, items, length in zip(scorer.tables(user_vectors), sample.items, sample.lengths, strict=True):
        numbers, best = scan.best(scorer.merits.table(table, items[:length])[0], 2048)
        merits.append(best[np.isin(numbers, items, invert=True)])
    # Users who have seen the whole of a tiny catalogue leave none.
    falling = np.sort(np.concatenate([*merits, [-1.0]]))[::-1]
    return [(exposure, falling[min(int(exposure * PLACES * len(merits)), len(falling) - 1)]) for exposure in EXPOSURES]
