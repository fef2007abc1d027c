"""A model in PyTorch, in the form that evaluation takes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from nownext_core.bundle.manifest import NEW_ITEM_BOOST
from nownext_core.data.catalogue import Catalogue
from nownext_core.data.families import parents_in
from nownext_core.model.card import ModelCard
from nownext_core.model.reranker import Arrays, Reranker
from nownext_core.model.vocabulary import Vocabulary, whole_range
from nownext_core.model.windows import Windows
from nownext_core.retrieval.retriever import Encoded
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_training.item_content import Content
from nownext_training.made_up import made_up_windows
from nownext_training.model.inputs import as_tensors
from nownext_training.model.network import Decoder
from nownext_training.model.ranker import Ranker
from nownext_training.model.semantic_items import SemanticItems
from nownext_training.untrained import ByAttributes, ByCodes

_WINDOWS_TO_CHECK = 64
_WINDOWS_FOR_RELEVANCES = 512


@dataclass
class TorchModel:
    """A network, alone or with all else that its bundle has."""

    card: ModelCard
    item_ids: Sequence[str]
    network: Decoder
    reranker: Reranker | None = None
    hidden: Bools | None = None  # Items that are to count as unknown.
    catalogue_ids: set[str] | None = None  # The only items that its lists hold.
    scorer: ByAttributes | ByCodes | None = None  # It takes the network's place where there are untrained items.
    catalogue: Catalogue = field(default_factory=dict)
    ranker: Ranker | None = None

    def catalogue_pages(self) -> Iterator[Catalogue]:
        yield self.catalogue

    @cached_property
    def _vectors(self) -> Tensor:
        """With attributes they take time to work out, so make another TorchModel when the weights change."""
        return self.network.items.weight

    @torch.inference_mode()
    def scores(self, windows: Windows) -> Floats:
        if self.scorer:
            return self.scorer.scores(windows)
        outputs = self.network.answer(as_tensors(windows, self.network.output_norm.weight.device))
        items = self.network.items
        scores = items.scores(outputs[0]) if isinstance(items, SemanticItems) else outputs[0] @ self._vectors.T
        return Encoded(*(output.cpu().numpy() for output in outputs)).with_repeats(scores.cpu().numpy(), windows)

    def with_second_stage(self, arrays: Arrays, also_lifted: Ints | None = None) -> "TorchModel":
        boost = 1.0 if self.network.settings.codebooks else NEW_ITEM_BOOST  # ByCodes applies its own.
        rank = self.ranker.rank if self.ranker else None
        return replace(self, reranker=Reranker(self.card, arrays, len(self.item_ids), boost, also_lifted, rank))

    def with_sources_of_evidence(self) -> "TorchModel":
        """Return the model without the network as a source, and without its layers' features."""
        stage = self.card.reranker
        assert stage
        assert self.reranker
        sources = tuple(name for name in stage.sources if name != "network")
        card = self.card.model_copy(update={"reranker": stage.model_copy(update={"sources": sources, "features": ()})})
        return replace(self, card=card).with_second_stage(self.reranker.arrays)


def sample_of(card: ModelCard, network: Decoder, vocabulary: Vocabulary, late: Bools | None = None) -> Windows:
    """Return made-up windows of the network's items, without the `late` ones."""
    alone = TorchModel(card, vocabulary.ids, network)
    allowed = np.ones(len(vocabulary.ids), dtype=bool) if late is None else ~late
    count = _WINDOWS_FOR_RELEVANCES if network.settings.codebooks else _WINDOWS_TO_CHECK
    chances = (np.array(vocabulary.popularity) + 1e-6) * allowed
    return made_up_windows(card, lambda windows: np.where(allowed, alone.scores(windows), -np.inf), chances, count)


def as_served(
    card: ModelCard, network: Decoder, vocabulary: Vocabulary, content: Content, late: Bools | None = None
) -> TorchModel:
    """Return the network with the item file's items that have no events, and without a second stage.

    `late` marks items of the network that it has not learned yet. Those are untrained too, or else unknown.
    """
    item_ids = [*vocabulary.ids, *content.untrained_ids]
    untrained = np.ones(len(item_ids), dtype=bool)
    untrained[: len(vocabulary.ids)] = False if late is None else late
    described = np.zeros(len(item_ids), dtype=bool)
    if content.semantic_ids:
        recorded = {*vocabulary.catalogue, *parents_in([vocabulary.catalogue]).values()}
        described = np.array([item_id in recorded for item_id in item_ids])
    elif content.attributes:
        described = content.attributes.is_described()
    scorer: ByAttributes | ByCodes | None = None
    if content.semantic_ids:
        sample = sample_of(card, network, vocabulary, late)
        scorer = ByCodes(network, content.semantic_ids, untrained, sample, vocabulary.popularity)
    elif content.attributes and untrained.any():
        scorer = ByAttributes(network, content.attributes, untrained)
    popularity = np.array(vocabulary.popularity, dtype=np.float32)
    catalogue_ids = whole_range(card, vocabulary.ids, popularity, [vocabulary.catalogue])
    return TorchModel(
        card, item_ids, network, None, untrained & ~described, catalogue_ids, scorer, vocabulary.catalogue
    )
