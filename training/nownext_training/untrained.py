"""Scoring the items that a network has not learned, as a bundle does: by their attributes or their codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from nownext_core.bundle.manifest import LEAST_NEW_ITEM_BOOST, NEW_ITEM_BOOST
from nownext_core.model.schema import ITEMS
from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.semantic.cold_items import RelevanceScale
from nownext_core.retrieval.semantic.retriever import ColdItems, SemanticRetriever
from nownext_core.retrieval.semantic.tables import Scan
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_training.content.attributes import Attributes
from nownext_training.model.attribute_items import AttributeItems
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Decoder
from nownext_training.model.semantic_items import SemanticItems
from nownext_training.semantic.ids import SemanticIds

_COUNTS = [2.0**power for power in range(-2, 10)]  # They span every place at every new-item boost.
_RELEVANCES_A_WINDOW = 2048


@torch.inference_mode()
def encode(network: Decoder, windows: Windows, item_vectors: torch.Tensor | None = None) -> Encoded:
    """Run the network. `item_vectors` [batch, length, width] replace its own."""
    outputs = network.answer(as_tensors(windows, network.output_norm.weight.device), item_vectors=item_vectors)
    return Encoded(*(output.cpu().numpy() for output in outputs))


class ByAttributes:
    """Scores every item by its vector. An untrained item's vector comes from its attributes alone."""

    def __init__(self, network: Decoder, attributes: Attributes, untrained: Bools) -> None:
        items = network.items
        assert isinstance(items, AttributeItems)
        self._network = network
        self._device = items.tokens.device
        trained = torch.from_numpy(np.flatnonzero(~untrained)).to(self._device)
        by_token = items.cold_token_vectors(trained).cpu().numpy()
        by_text = None if items.by_text is None else items.by_text.weight.cpu().numpy()
        self.vectors: Floats = np.empty((len(untrained), by_token.shape[1]), dtype=np.float32)
        self.vectors[~untrained] = items.weight[trained].cpu().numpy()
        self.vectors[untrained] = attributes.of_rows(untrained).vectors(by_token, by_text)

    def scores(self, windows: Windows) -> Floats:
        encoded = encode(self._network, windows, torch.from_numpy(self.vectors[windows.items]).to(self._device))
        return encoded.with_repeats(encoded.user_vectors @ self.vectors.T, windows)


@dataclass
class ByCodes:
    """Scores every item by its semantic id. An untrained item is judged by its relevance."""

    network: Decoder
    ids: SemanticIds
    untrained: Bools
    sample: Windows  # It has trained items only.
    popularity: Sequence[float]  # Of the network's items.

    def __post_init__(self) -> None:
        items = self.network.items
        assert isinstance(items, SemanticItems)
        with torch.inference_mode():
            self.code_vectors: Floats = items.output_vectors().cpu().numpy()
            self._inputs = items.input_vectors().flatten(0, 1)
        self._offsets = items.offsets
        order = np.argsort(self.untrained, kind="stable")  # A retriever wants the untrained items last.
        self._places = np.argsort(order)
        self._codes = self.ids.codes[order]
        added = int(self.untrained.sum())
        # Many untrained items must not take over the lists.
        self.boost = float(np.clip((len(order) - added) / 2 / max(added, 1), LEAST_NEW_ITEM_BOOST, NEW_ITEM_BOOST))
        self._retriever = self._new_retriever(len(order) - added, None)
        self.calibration_points = self._calibrate()
        if added:
            cold = ColdItems(added, RelevanceScale(self.calibration_points, self.boost))
            self._retriever = self._new_retriever(len(order), cold)

    def scores(self, windows: Windows) -> Floats:
        scores = self._retriever.scores(self._renumbered(windows))
        return scores.take(self._places, axis=1)

    def _new_retriever(self, size: int, cold: ColdItems | None) -> SemanticRetriever:
        centroids = self.ids.quantiser.centroids
        per_codebook = self.network.settings.code_heads
        return SemanticRetriever(self._encode, self.code_vectors, centroids, self._codes[:size], cold, per_codebook)

    def _renumbered(self, windows: Windows) -> Windows:
        return windows._replace(events=windows.events | {ITEMS: self._places[windows.items]})

    @torch.inference_mode()
    def _encode(self, windows: Windows) -> Encoded:
        codes = torch.from_numpy(self._codes[windows.items]).to(self._offsets.device)
        return encode(self.network, windows, self._inputs[codes.long() + self._offsets].sum(2))

    def _calibrate(self) -> list[tuple[float, float]]:
        """Return the calibration points: (a count, the relevance that so many items reach for a mean request)."""
        sample = self._renumbered(self.sample)
        popularity = np.asarray(self.popularity)[~self.untrained[: len(self.popularity)]]
        # The network remembers popular items too well for them to stand in for new ones.
        stand_ins = np.argsort(popularity, kind="stable")[: (len(popularity) + 1) // 2]
        relevances = self._best_relevances(stand_ins, sample)
        in_the_sample = len(sample.lengths) * len(stand_ins) / len(popularity)  # For each item of a mean request.
        return [(count, relevances[min(int(count * in_the_sample), len(relevances) - 1)]) for count in _COUNTS]

    def _best_relevances(self, stand_ins: Ints, sample: Windows) -> list[float]:
        """Return the relevances of the stand-ins that each user has not seen, all together and falling."""
        scan = Scan(self._codes[stand_ins])
        tables = self._retriever.tables(self._encode(sample).user_vectors)
        relevances: list[float] = []
        for table, items, length in zip(tables, sample.items, sample.lengths, strict=True):
            rows, best = scan.best(self._retriever.relevance.table(table, items[:length]), _RELEVANCES_A_WINDOW)
            relevances += best[np.isin(stand_ins[rows], items, invert=True)].tolist()
        return sorted(relevances, reverse=True) or [0.0]  # Users may have seen the whole of a tiny catalogue.
