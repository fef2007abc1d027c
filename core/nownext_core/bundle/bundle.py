"""A model ready to run: the one implementation behind serving, evaluation and the parity check."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from nownext_core.bundle.encoder import open_encoder
from nownext_core.bundle.manifest import Manifest, read_array, read_checked, read_manifest
from nownext_core.bundle.runtime import Device, open_graph
from nownext_core.model.vocabulary import Vocabulary
from nownext_core.model.windows import Windows
from nownext_core.ranking.exact import Ask, Scorer, Scoring
from nownext_core.ranking.top_k import Ranking
from nownext_core.util.arrays import Bytes, Floats


class Bundle:
    def __init__(self, folder: Path, device: Device = "cpu", threads: int = 1, cache_bytes: int = 2**26) -> None:
        self.card = card = read_manifest(folder)
        vocabulary = Vocabulary.model_validate_json(read_checked(folder, card, card.items))
        self.item_ids = vocabulary.ids
        self.popularity: Floats = np.array(vocabulary.popularity, dtype=np.float32)
        self.catalogue = vocabulary.catalogue
        codes = read_array(folder, card, card.scorer.codes) if card.scorer.kind == "semantic" else None
        self.scorer = _open_scorer(folder, card, codes, threads)
        graph = open_graph(read_checked(folder, card, card.graphs.encoder), device, threads)
        self.encoder = open_encoder(graph, cache_bytes, codes)

    def score(self, windows: Windows) -> Floats:
        """[batch, items], exact even where there is an index."""
        return self.scorer.score(windows, *self.encoder.encode(windows))

    def rank(self, windows: Windows, asks: Sequence[Ask]) -> list[Ranking]:
        return self.scorer.rank(asks, windows, *self.encoder.encode(windows))


def _open_scorer(folder: Path, card: Manifest, codes: Bytes | None, threads: int) -> Scoring:
    """The imports are late, to spare other workers FAISS's memory."""
    files, array = card.scorer, partial(read_array, folder, card)
    if files.kind == "exact":
        return Scorer(np.ascontiguousarray(array(files.vectors).T))
    if files.kind == "semantic":
        from nownext_core.ranking.semantic.cold_items import Placing
        from nownext_core.ranking.semantic.ranker import Added, SemanticScorer

        assert codes is not None
        added = Added(files.added, Placing(files.bars, files.exposure)) if files.added else None
        return SemanticScorer(array(files.vectors), array(files.centroids), codes, added, files.per_codebook)
    from nownext_core.ranking.shortlist import Codes, ShortlistScorer

    index = Codes(array(files.centroids), array(files.codes))
    return ShortlistScorer(array(files.vectors), index, files.shortlist, threads)
