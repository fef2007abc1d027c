"""From requests to the second stage, and from its lists back to ids."""

from collections.abc import Sequence

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.columns import StoredColumns
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.top_k import Ranking
from nownext_core.recommend.history_reader import HistoryReader
from nownext_core.recommend.item_table import ItemTable
from nownext_core.recommend.live import Live
from nownext_core.recommend.query import Query
from nownext_core.rerank.candidates import Question
from nownext_core.rerank.histories import Histories
from nownext_core.rerank.reranker import Reranker


class Reranking:
    """One batch through the second stage. Its queries share their live counts, and all or none have known items."""

    def __init__(
        self, bundle: Bundle, known: ItemTable, reader: HistoryReader, queries: Sequence[Query], live: Live | None
    ) -> None:
        self._bundle, self._known, self._reader, self._queries, self._live = bundle, known, reader, queries, live
        self._new_ids = live.new_ids if live else []
        self._strangers: dict[bytes, int] = {}  # Items that only these histories have.

    def item_id(self, number: int) -> str:
        """Of an item that the model does not know."""
        place = number - len(self._known.ids)
        if place < len(self._new_ids):
            return self._new_ids[place]
        return next(item_id for item_id, own in self._strangers.items() if own == number).decode()

    def top(self, reranker: Reranker, counts: Sequence[int], constraints: Sequence[Constraints]) -> list[Ranking]:
        queries, histories, trends = self._queries, self._histories(), self._live and self._live.trends
        by_network = bool(queries[0].events.items)
        if by_network:
            scores = self._bundle.ranker.score_table(self._reader.windows(queries), constraints)
        else:
            scores = reranker.popularity(constraints)
        moments = trends.moments(histories.request_times) if trends else None
        also = None
        if any(query.new_items for query in queries):
            rows = np.repeat(np.arange(len(queries)), [len(query.new_items) for query in queries])
            also = rows, np.array([number for query in queries for number in query.new_items])
        return reranker.top(Question(histories, scores, counts, by_network, trends or None, moments, also))

    def _histories(self) -> Histories:
        fields, lengths = self._reader.for_second_stage(self._queries)
        numbers = list(map(self._known.numbers.get, fields.item_ids))
        if None in numbers:
            numbers = [self._number(i) if n is None else n for i, n in zip(fields.item_ids, numbers, strict=True)]
        columns, types = StoredColumns(fields), self._bundle.card.event_types
        asked = [types.numbers.get(types.to_predict(q.request.options.target_type), 0) for q in self._queries]
        return Histories(
            np.array(numbers),
            columns.times,
            types.number(columns.type_labels) if types.known else np.zeros(len(numbers), dtype=np.int64),
            np.array(lengths),
            np.array([query.request.at for query in self._queries]),
            np.array(asked),
        )

    def _number(self, item_id: bytes) -> int:
        if self._live and item_id in self._live.new_numbers:
            return self._live.new_numbers[item_id]
        return self._strangers.setdefault(item_id, len(self._known.ids) + len(self._new_ids) + len(self._strangers))
