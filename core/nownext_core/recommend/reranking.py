"""From requests to the second stage, and from its lists back to ids."""

from collections.abc import Sequence

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.columns import StoredColumns
from nownext_core.recommend.history_reader import HistoryReader
from nownext_core.recommend.item_table import ItemTable
from nownext_core.recommend.query import Query, Scored
from nownext_core.rerank.candidates import Question
from nownext_core.rerank.histories import Histories
from nownext_core.rerank.reranker import Reranker
from nownext_core.retrieval.constraints import Constraints

_NO_ITEMS = ItemTable([])


class Reranking:
    """One batch through the second stage. Its queries share their live counts, and all or none have known items."""

    def __init__(self, bundle: Bundle, known: ItemTable, reader: HistoryReader, queries: Sequence[Query]) -> None:
        self._bundle, self._known, self._reader, self._queries = bundle, known, reader, queries
        self._live = queries[0].live
        self._new = self._live.new if self._live else _NO_ITEMS
        self._strangers: dict[bytes, int] = {}  # Items that only these histories have.

    def top(self, reranker: Reranker, counts: Sequence[int]) -> list[Scored]:
        queries, histories, trends = self._queries, self._histories(), self._live and self._live.trends
        constraints = [query.constraints for query in queries]
        by_network = bool(queries[0].events.items)
        if by_network:
            scores = self._bundle.retriever.score_table(self._reader.windows(queries), constraints)
        else:
            scores = reranker.popularity(constraints)
        moments = trends.moments(histories.request_times) if trends else None
        also = None
        if any(query.new_items for query in queries):
            rows = np.repeat(np.arange(len(queries)), [len(query.new_items) for query in queries])
            also = rows, np.array([number for query in queries for number in query.new_items])
        strangers = ItemTable([item_id.decode() for item_id in self._strangers]) if self._strangers else _NO_ITEMS
        unknown = [self._for_unknown(query, strangers) for query in queries]
        rankings = reranker.top(Question(histories, scores, unknown, counts, by_network, trends or None, moments, also))
        known, new = self._known.ids, self._new.ids
        size, end = len(known), len(known) + len(new)
        return [
            [
                (known[n] if n < size else new[n - size] if n < end else strangers.ids[n - end], score)
                for n, score in ranking
            ]
            for ranking in rankings
        ]

    def _for_unknown(self, query: Query, strangers: ItemTable) -> Constraints:
        request, events = query.request, query.events
        has_some = events.unknown or not events.complete
        left_out = self._reader.left_out(request, seen=not query.check_seen) if has_some else []
        of_new = self._new.constraints(query.selection, request.options, self._new.find(left_out))
        if not strangers.ids:
            return of_new
        of_strangers = strangers.constraints(query.selection, request.options, strangers.find(left_out))
        parts = [(of_new, len(self._new.ids)), (of_strangers, len(strangers.ids))]
        allowed = np.concatenate([own.allows(np.arange(size)) for own, size in parts])
        bonuses = (np.zeros(size, np.float32) if own.bonus is None else own.bonus for own, size in parts)
        return Constraints(~allowed, bonus=np.concatenate([*bonuses]) if query.selection.boosts else None)

    def _histories(self) -> Histories:
        fields, lengths = self._reader.for_second_stage(self._queries)
        numbers = list(map(self._known.numbers.get, fields.item_ids))
        if None in numbers:
            numbers = [self._number(i) if n is None else n for i, n in zip(fields.item_ids, numbers, strict=True)]
        columns, types = StoredColumns(fields), self._bundle.card.event_types
        asked = [types.number_of(types.to_predict(q.request.options.target_type)) for q in self._queries]
        return Histories(
            np.array(numbers),
            columns.times,
            types.number(columns.type_labels) if types.known else np.zeros(len(numbers), dtype=np.int64),
            np.array(lengths),
            np.array([query.request.at for query in self._queries]),
            np.array(asked),
        )

    def _number(self, item_id: bytes) -> int:
        if (place := self._new.numbers.get(item_id)) is None:
            place = len(self._new.ids) + self._strangers.setdefault(item_id, len(self._strangers))
        return len(self._known.ids) + place
