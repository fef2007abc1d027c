"""All that the pipeline reads besides a request: a model's parts, its catalogue, and everyone's recent events."""

from dataclasses import dataclass
from functools import lru_cache

from nownext_core.filters.selection import Selector
from nownext_core.model.card import ModelCard
from nownext_core.model.complements import Complements
from nownext_core.model.reranker import Reranker
from nownext_core.recommend.evidence.counts import LiveCounts
from nownext_core.recommend.evidence.popularity import Popularity
from nownext_core.recommend.history_reader import HistoryReader
from nownext_core.recommend.items import KnownItems
from nownext_core.retrieval.retriever import Retriever

_SCORES_IN_A_BATCH = 2**24
_LARGEST_BATCH = 64


@dataclass
class ServedModel:
    """A model at work. Another thread may replace `selector`, `popularity` and `live` at any time."""

    card: ModelCard
    known: KnownItems
    retriever: Retriever
    reranker: Reranker | None
    complements: Complements | None
    selector: Selector
    popularity: Popularity
    live: LiveCounts | None = None

    def __post_init__(self) -> None:
        self.reader = HistoryReader(self.card, self.known)
        self.type_to_predict = lru_cache(256)(self.card.event_types.to_predict)
        self.batch_size = min(max(_SCORES_IN_A_BATCH // len(self.known.ids), 1), _LARGEST_BATCH)
