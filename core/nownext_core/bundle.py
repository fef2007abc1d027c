"""A model ready to run: the one implementation behind serving, evaluation and the parity check."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.arrays import Floats
from nownext_core.encoder import open_encoder
from nownext_core.manifest import read_checked, read_manifest
from nownext_core.ranking import Ranking
from nownext_core.runtime import Device, open_graph
from nownext_core.scoring import Ask, Scorer
from nownext_core.vocabulary import Vocabulary
from nownext_core.windows import Windows


class Bundle:
    def __init__(self, folder: Path, device: Device = "cpu", threads: int = 1, cache_bytes: int = 2**26) -> None:
        self._folder = folder
        self.card = card = read_manifest(folder)
        vocabulary = Vocabulary.model_validate_json(read_checked(folder, card, card.items))
        self.item_ids = vocabulary.ids
        self.popularity: Floats = np.array(vocabulary.popularity, dtype=np.float32)
        self.catalogue = vocabulary.catalogue
        self.scorer = self._open_scorer(threads)
        graph = open_graph(read_checked(folder, card, card.graphs.encoder), device, threads)
        self.encoder = open_encoder(graph, cache_bytes)

    def score(self, windows: Windows) -> Floats:
        """[batch, items], exact even where there is an index."""
        return self.scorer.score(windows, *self.encoder.encode(windows))

    def rank(self, windows: Windows, asks: Sequence[Ask]) -> list[Ranking]:
        return self.scorer.rank(asks, windows, *self.encoder.encode(windows))

    def _open_scorer(self, threads: int) -> Scorer:
        files = self.card.scorer
        if files.kind == "exact":
            return Scorer(np.ascontiguousarray(self._array(files.vectors).T))
        from nownext_core.shortlist import Codes, ShortlistScorer  # Other workers are spared FAISS's memory.

        codes = Codes(self._array(files.centroids), self._array(files.codes))
        return ShortlistScorer(self._array(files.vectors), codes, files.shortlist, threads)

    def _array(self, name: str) -> NDArray[Any]:
        array: NDArray[Any] = np.load(io.BytesIO(read_checked(self._folder, self.card, name)), allow_pickle=False)
        return array
