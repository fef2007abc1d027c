"""All that the pipeline reads besides a request: a model's parts, its catalogue, and everyone's recent events."""

from dataclasses import dataclass
from functools import lru_cache

from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selector
from nownext_core.model.card import ModelCard
from nownext_core.model.complements import Complements
from nownext_core.model.reranker import Reranker
from nownext_core.recommend.evidence.index import Counting, LiveIndex
from nownext_core.recommend.evidence.popularity import Popularity
from nownext_core.recommend.evidence.view import LiveView
from nownext_core.recommend.history_reader import HistoryReader
from nownext_core.recommend.items import KnownItems
from nownext_core.retrieval.retriever import Retriever

_SCORES_IN_A_BATCH = 2**24
_LARGEST_BATCH = 64


@dataclass
class ServedModel:
    """A model at work. Another thread may replace `selector` and `popularity`, or call `follow`, at any time."""

    card: ModelCard
    known: KnownItems
    retriever: Retriever
    reranker: Reranker | None
    complements: Complements | None
    selector: Selector
    popularity: Popularity

    def __post_init__(self) -> None:
        self.reader = HistoryReader(self.card, self.known)
        self.type_to_predict = lru_cache(256)(self.card.event_types.to_predict)
        self.batch_size = min(max(_SCORES_IN_A_BATCH // len(self.known.ids), 1), _LARGEST_BATCH)
        self._live = self._view(LiveIndex(Counting(self.card)), self.selector.catalogue, None)

    def follow(self, index: LiveIndex) -> None:
        """Read this index from now on, with all that it has now."""
        live = self._live
        if live.index is not index or live.index_revision != index.revision:
            self._live = self._view(index, self.selector.catalogue, live)
        self.live_in(self.selector.catalogue)

    def adopt(self, catalogue: ColumnCatalogue) -> None:
        """Serve from another catalogue. The slow part is done first, so that no request has to do it."""
        selector = Selector(catalogue)
        self._live = self._view(self._live.index, catalogue, None)
        self.selector = selector

    def live_in(self, catalogue: ColumnCatalogue) -> LiveView:
        """Return the live index, in the rows that a catalogue has now."""
        live = self._live
        if live.catalogue is not catalogue or live.catalogue_revision != catalogue.revision:
            live = self._live = self._view(live.index, catalogue, live)
        return live

    def _view(self, index: LiveIndex, catalogue: ColumnCatalogue, earlier: LiveView | None) -> LiveView:
        lists_records = bool(self.card.reranker and self.card.reranker.ranks_records)
        return LiveView(index, catalogue, self.known.is_known, earlier, lists_records=lists_records)
