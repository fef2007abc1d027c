"""Writing a bundle's semantic scorer."""

from pathlib import Path

import numpy as np
import torch

from nownext_core.arrays import Bytes, Floats, Ints
from nownext_core.manifest import SemanticScorerFiles
from nownext_core.semantic.newcomers import PLACES
from nownext_core.semantic.scorer import SemanticScorer
from nownext_core.semantic.tables import Scan
from nownext_core.windows import Windows
from nownext_training.network import Decoder
from nownext_training.run import Run
from nownext_training.semantic.ids import SemanticIds
from nownext_training.semantic.items import SemanticItems

EXPOSURES = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)
_MERITS_A_WINDOW = 2048


def write_semantic_scorer(run: Run, network: Decoder, ids: SemanticIds, folder: Path) -> SemanticScorerFiles:
    assert isinstance(network.items, SemanticItems)
    sample, per_codebook = run.sample(), network.settings.code_heads
    with torch.inference_mode():
        code_vectors = network.items.output_vectors().numpy()
        user_vectors = network(*map(torch.from_numpy, sample)).numpy()
    scorer = SemanticScorer(code_vectors, ids.quantiser.centroids, ids.codes, per_codebook=per_codebook)
    # The network remembers popular items too well for them to stand in for new ones.
    stand_ins = np.argsort(run.vocabulary().popularity, kind="stable")[: (len(ids.codes) + 1) // 2]
    merits = _best_merits(scorer, ids.codes, stand_ins, sample, user_vectors)
    fair_share = PLACES * len(user_vectors) * len(stand_ins) / len(ids.codes)  # Of all places in the sample's lists.
    bars = [(exposure, merits[min(int(exposure * fair_share), len(merits) - 1)]) for exposure in EXPOSURES]
    files = SemanticScorerFiles(**dict(ids.files()), per_codebook=per_codebook, bars=bars)
    np.save(folder / files.vectors, code_vectors)
    ids.write(folder)
    return files


def _best_merits(
    scorer: SemanticScorer, codes: Bytes, stand_ins: Ints, sample: Windows, user_vectors: Floats
) -> list[float]:
    """Of the stand-ins that each user has not seen, all together and falling."""
    scan, merits = Scan(codes[stand_ins]), [-1.0]  # Users may have seen the whole of a tiny catalogue.
    for table, items, length in zip(scorer.tables(user_vectors), sample.items, sample.lengths, strict=True):
        rows, best = scan.best(scorer.merits.table(table, items[:length])[0], _MERITS_A_WINDOW)
        merits += best[np.isin(stand_ins[rows], items, invert=True)].tolist()
    return sorted(merits, reverse=True)
