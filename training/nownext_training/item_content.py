"""What a model knows of its items, apart from their ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nownext_core.model.card import RerankerCard
from nownext_core.model.reranker import Arrays
from nownext_training.content.attributes import Attributes
from nownext_training.model.network import Decoder
from nownext_training.semantic.ids import SemanticIds
from nownext_training.settings import Settings


class Content(NamedTuple):
    """Semantic ids and attributes. They have a row for each item of the network, and then for each untrained one."""

    semantic_ids: SemanticIds | None = None
    attributes: Attributes | None = None
    untrained_ids: Sequence[str] = ()  # The item file's items that have no events.

    def network(self, settings: Settings, item_count: int) -> Decoder:
        """With semantic ids, only the second stage reads the attributes."""
        if self.semantic_ids:
            return Decoder(settings, replace(self.semantic_ids, codes=self.semantic_ids.codes[:item_count]))
        return Decoder(settings, self.attributes.of_rows(slice(item_count)) if self.attributes else item_count)

    def for_second_stage(self, stage: RerankerCard) -> Arrays:
        return self.attributes.for_second_stage() if self.attributes and stage.stores_attributes else {}
