"""A model ready to run: the one implementation behind serving, evaluation and the parity check."""

import io
from functools import cached_property
from pathlib import Path

import numpy as np

from nownext_core.arrays import Floats
from nownext_core.manifest import read_checked, read_manifest
from nownext_core.runtime import Device, open_graph
from nownext_core.vocabulary import Vocabulary
from nownext_core.windows import Windows, boosted


class Bundle:
    def __init__(self, folder: Path, device: Device = "cpu", threads: int = 1) -> None:
        self.card = card = read_manifest(folder)
        vocabulary = Vocabulary.model_validate_json(read_checked(folder, card, card.items))
        self.item_ids = vocabulary.ids
        self.popularity: Floats = np.array(vocabulary.popularity, dtype=np.float32)
        self.catalogue = vocabulary.catalogue
        vectors = np.load(io.BytesIO(read_checked(folder, card, card.scorer.vectors)), allow_pickle=False)
        self._item_columns: Floats = np.ascontiguousarray(vectors.T)
        self._encoder = open_graph(read_checked(folder, card, card.graphs.encoder), device, threads)

    def encode(self, windows: Windows) -> list[Floats]:
        """The user vectors [batch, width], then any boosts [batch, length]."""
        outputs: list[Floats] = self._encoder.run(None, windows._asdict())
        return outputs

    def score(self, windows: Windows) -> Floats:
        """[batch, items]"""
        user_vectors, *boosts = self.encode(windows)
        return boosted(user_vectors @ self._item_columns, windows, *boosts)

    def similarities(self, item: int) -> Floats:
        """Every item's cosine with one item, about the mean vector, which all of them share."""
        mean, norms = self._spread
        direction = (self._item_columns[:, item] - mean) / norms[item]
        cosines: Floats = (direction @ self._item_columns - direction @ mean) / norms
        return cosines

    @cached_property
    def _spread(self) -> tuple[Floats, Floats]:
        mean = self._item_columns.mean(axis=1)
        return mean, np.sqrt(
            sum((row - centre) ** 2 for row, centre in zip(self._item_columns, mean, strict=True)) + 1e-12
        )
