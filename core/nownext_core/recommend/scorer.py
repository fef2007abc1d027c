"""The sources of scored items: the model, popularity, and last the items that nothing gives a score."""

import heapq
from collections.abc import Collection, Mapping, Sequence
from itertools import islice

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.events import is_placeholder
from nownext_core.data.log import Log
from nownext_core.data.recent import popular_lately
from nownext_core.data.seen import Seen
from nownext_core.filters.selection import Selection
from nownext_core.recommend.history_reader import HistoryReader
from nownext_core.recommend.item_table import ItemTable, KnownItems
from nownext_core.recommend.live import Live
from nownext_core.recommend.popularity import Popularity
from nownext_core.recommend.query import Query, Scored
from nownext_core.recommend.request import Request
from nownext_core.recommend.reranking import Reranking
from nownext_core.retrieval.constraints import Constraints
from nownext_core.retrieval.top_k import top_k
from nownext_core.util.arrays import Floats

_SCORES_IN_A_BATCH = 2**24
_LONG_HISTORY_BYTES = 4096  # From here on, checking the best items against it is quicker than numbering all of it.
_MOST_BOOSTED_NEW_ITEMS = 1000


class Scorer:
    """Finds a request's k best eligible items with one bundle, under everyone's recent events."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._card = bundle, bundle.card
        self.batch_size = min(max(_SCORES_IN_A_BATCH // len(bundle.item_ids), 1), 64)
        self.known = KnownItems(bundle.item_ids)
        self.reader = HistoryReader(self._card, self.known)
        self._live: Live | None = None
        self.set_popularity({})

    def set_popularity(self, recent_events: Mapping[str, float]) -> None:
        self._popularity = Popularity(self.known, self._bundle.popularity, recent_events)

    def set_recent(self, log: Log) -> None:
        """Take everyone's recent events. It may run in a thread, while requests are answered."""
        card, readable = self._card, self._card.is_read(log)
        self.set_popularity(popular_lately(log, readable & ~card.event_types.is_negative(log.type_labels)))
        if card.reranker and card.reranker.trends:
            live = Live(card, self.known, log if readable.all() else log.where(readable))
            self._live = live if len(live.trends) else None

    def prepare(self, request: Request, selection: Selection) -> Query:
        history, options, uses, reader = request.history, request.options, self._card.reranker, self.reader
        events, seen, check_seen = reader.recent(history), [], False
        if reader.excludes_seen(request):
            has_all = events.complete and not events.has_unread
            check_seen = not has_all and len(history.packed) > _LONG_HISTORY_BYTES
            seen = events.items if has_all or check_seen else self.known.find(reader.left_out(request))
        if rejected := reader.rejected(history):
            seen = seen + self.known.find(rejected)
        constraints, live = self.known.constraints(selection, options, seen), self._live if request.live else None
        reranked = bool(uses and (live or uses.habits or uses.attributes))
        if reranked and (rejected or not events.items):
            interests = reader.interests(history).item_ids
            reranked = bool(
                interests if events.items or (uses and uses.habits) else live and live.listed(interests, request.at)
            )
        if not reranked:
            return Query(request, selection, events, constraints, check_seen, bool(events.items))
        new_items = self._wanted_new_items(request, selection, live) if live else ()
        return Query(request, selection, events, constraints, check_seen, True, True, live, new_items)

    def by_model(self, queries: Sequence[Query]) -> list[Scored | None]:
        """None for a query that the model cannot answer."""
        alike: dict[object, list[int]] = {}
        for place, query in enumerate(queries):
            if query.needs_model:
                alike.setdefault((query.reranked, query.live, not query.events.items), []).append(place)
        lists: dict[int, Scored] = {}
        for places in alike.values():
            if len(places) > self.batch_size:  # Windows of like length need less padding.
                places.sort(key=lambda place: len(queries[place].events.items))
            for start in range(0, len(places), self.batch_size):
                batch = places[start : start + self.batch_size]
                lists.update(zip(batch, self._rank([queries[place] for place in batch]), strict=True))
        return list(map(lists.get, range(len(queries))))

    def by_scores(self, scores: Floats, query: Query) -> Scored:
        """`scores` has one for each of the model's items."""
        ranking = top_k(scores.copy(), query.request.options.k, query.constraints)
        return [(self.known.ids[number], score) for number, score in ranking]

    def popular(self, query: Query) -> Scored:
        """Return the user's own items, then the bestsellers. The scores are counts, so a boost multiplies them."""
        request, popularity = query.request, self._popularity
        sources: list[tuple[ItemTable, Floats, Constraints]] = [
            (self.known, popularity.known_scores, query.constraints)
        ]
        if popularity.cold.ids and request.options.candidates is None:
            sources.append((popularity.cold, popularity.cold_scores, self._constraints(popularity.cold, query)))
        if request.history.packed and not self.reader.excludes_seen(request):
            own = ItemTable([*dict.fromkeys(map(bytes.decode, reversed(self.reader.item_ids(request.history))))])
            counts = popularity.highest + np.arange(len(own.ids), 0, -1, dtype=np.float32)  # The newest first.
            sources += [(own, counts, self._constraints(own, query))] if own.ids else []
        scored: dict[str, float] = {}  # An own item's score replaces its lower one.
        for table, counts, constraints in sources:
            scores = counts.copy() if constraints.bonus is None else counts * np.exp(constraints.bonus, dtype=float)
            ranking = top_k(scores, request.options.k, constraints._replace(bonus=None))
            scored |= {table.ids[number]: score for number, score in ranking}
        return sorted(scored.items(), key=lambda pair: -pair[1])[: request.options.k]

    def unscored(self, query: Query, listed: Collection[str]) -> list[str]:
        """The first k eligible items that the model does not know, apart from the listed ones. Boosted ones lead."""
        request, selection, options = query.request, query.selection, query.request.options
        if options.candidates is not None:
            unknown = (i for i in dict.fromkeys(options.candidates) if i.encode() not in self.known.numbers)
            table = ItemTable([item_id for item_id in unknown if item_id not in listed])
            constraints = self._constraints(table, query)
            numbers = constraints.among(np.arange(len(table.ids)))
            if constraints.bonus is not None:
                numbers = numbers[np.argsort(-constraints.bonus[numbers], kind="stable")]
            return [table.ids[number] for number in numbers[: options.k].tolist()]
        if not len(rows := selection.unknown_rows()):
            return []
        ids = [selection.catalogue.ids[row] for row in rows.tolist()]
        left_out = {*listed, *(options.exclude or ()), *map(bytes.decode, self.reader.left_out(request))}
        bonus = selection.of_items(ids, rows).bonus
        pairs = zip([0] * len(ids) if bonus is None else (-bonus).tolist(), ids, strict=True)
        eligible = (pair for pair in pairs if pair[1] not in left_out and not is_placeholder(pair[1]))
        return [item_id for _, item_id in heapq.nsmallest(options.k, eligible)]

    def eligible(self, item_ids: Sequence[str], request: Request, selection: Selection) -> list[str]:
        """Those of some items that the request's list may hold, in the same order."""
        table = ItemTable(item_ids)
        constraints = table.constraints(selection, request.options, table.find(self.reader.left_out(request)))
        return [item_ids[number] for number in constraints.among(np.arange(len(item_ids))).tolist()]

    def _wanted_new_items(self, request: Request, selection: Selection, live: Live) -> list[int]:
        """Those that the request names or boosts. They are scored even if no count would make them candidates."""
        if candidates := request.options.candidates:
            return live.listed(map(str.encode, candidates), request.at)
        if selection.boosts and (bonus := live.new.constraints(selection, request.options, []).bonus) is not None:
            return live.listed_among(np.flatnonzero(bonus > 0), request.at)[:_MOST_BOOSTED_NEW_ITEMS]
        return []

    def _rank(self, queries: Sequence[Query]) -> list[Scored]:
        """One model run for all of the queries."""
        bundle = self._bundle
        counts = [max(3 * q.request.options.k, 20) if q.check_seen else q.request.options.k for q in queries]
        if bundle.reranker and queries[0].reranked:
            lists = Reranking(bundle, self.known, self.reader, queries).top(bundle.reranker, counts)
        else:
            rankings = bundle.retriever.top(self.reader.windows(queries), [q.constraints for q in queries], counts)
            lists = [[(self.known.ids[number], score) for number, score in ranking] for ranking in rankings]
        return list(map(self._completed, queries, lists, counts))

    def _completed(self, query: Query, scored: Scored, asked: int) -> Scored:
        """Without the seen items that are still in it. If that or a filter leaves too few, the model runs again."""
        request, k = query.request, query.request.options.k
        if query.check_seen:
            seen, found = Seen(request.history), len(scored)
            scored = list(islice((pair for pair in scored if pair[0] not in seen), k))
            if len(scored) < k and found >= asked:
                excluded = [*query.constraints.excluded, *self.known.find(self.reader.left_out(request))]
                constraints = query.constraints._replace(excluded=excluded)
                return self._rank([query._replace(constraints=constraints, check_seen=False)])[0]
        if len(scored) < k and (live := query.live) and live.new.ids and request.options.candidates is None:
            eligible = self._constraints(live.new, query).among(np.arange(len(live.new.ids)))
            if not set(new_items := live.listed_among(eligible, request.at)) <= set(query.new_items):
                return self._rank([query._replace(new_items=new_items)])[0]
        return scored

    def _constraints(self, table: ItemTable, query: Query) -> Constraints:
        left_out = table.find(self.reader.left_out(query.request))
        return table.constraints(query.selection, query.request.options, left_out)
