"""The one way from a request to a list: prepare, rank or fall back, then turn numbers into ids."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Catalogue
from nownext_core.data.history import History
from nownext_core.data.log import Log
from nownext_core.data.recent import popular_lately
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.top_k import top_k
from nownext_core.recommend.history_reader import HistoryReader
from nownext_core.recommend.item_table import ItemTable
from nownext_core.recommend.live import Live
from nownext_core.recommend.popularity import Popularity
from nownext_core.recommend.query import Query, Scored
from nownext_core.recommend.request import ListOptions, RecommendOptions, Request, SimilarOptions
from nownext_core.recommend.reranking import Reranking

_SCORES_IN_A_BATCH = 2**24
_LONG_HISTORY_BYTES = 4096  # From here on, checking the best items against it is quicker than numbering all of it.


class ListedItem(TypedDict):
    """One item of a list, as a reply has it."""

    item_id: str
    score: float | None
    title: NotRequired[str]


class Result(NamedTuple):
    """A list, and what put it in order."""

    source: Literal["model", "popular"]
    items: list[ListedItem]


class Recommender:
    """Answers requests with one bundle, under the present catalogue and everyone's recent events.

    `recommend` does it all. A server calls its two halves, `prepare` and `answer`, so that it can batch the second.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.card = bundle, bundle.card
        self.batch_size = min(max(_SCORES_IN_A_BATCH // len(bundle.item_ids), 1), 64)
        self._catalogue = dict(bundle.catalogue)
        self._known = ItemTable(bundle.item_ids, self._catalogue)
        self._reader = HistoryReader(self.card, self._known)
        self._live: Live | None = None
        self._items_lock = threading.Lock()
        self.set_popularity({})

    def update_items(self, changes: Catalogue) -> None:
        old = self._catalogue
        records = {item_id: old[item_id].changed_by(new) if item_id in old else new for item_id, new in changes.items()}
        with self._items_lock:
            self._catalogue |= records
            for table in self._tables():
                table.update(records)

    def reset_items(self) -> None:
        """Go back to the bundle's own catalogue."""
        with self._items_lock:
            self._catalogue = dict(self.bundle.catalogue)
            for table in self._tables():
                table.reset(self._catalogue)

    def set_popularity(self, recent_events: Mapping[str, float]) -> None:
        with self._items_lock:  # Or it could miss a change of the catalogue that comes meanwhile.
            self._popularity = Popularity(self._known, self.bundle.popularity, recent_events, self._catalogue)

    def set_recent(self, log: Log, other_counts: Mapping[str, float]) -> None:
        """Take everyone's recent events. It may run in a thread, while requests are answered.

        `other_counts` are for the popular list, where they are higher than the log's.
        """
        card, read = self.card, self.card.types_read()
        readable = np.array([read is None or name in read for name in log.type_names], dtype=bool)[log.types]
        counts = popular_lately(log, readable & ~card.event_types.is_negative(log.type_labels))
        self.set_popularity(counts | {i: n for i, n in other_counts.items() if n > counts.get(i, 0)})
        if card.reranker and card.reranker.trends:
            live = Live(card, self._known, log if readable.all() else log.where(readable))
            with self._items_lock:
                live.new.reset(self._catalogue)
                self._live = live if len(live.trends) else None

    def recommend(self, requests: Iterable[Request]) -> list[Result]:
        return self.answer([self.prepare(request) for request in requests])

    def prepare(self, request: Request) -> Query:
        history, options, uses = request.history, request.options, self.card.reranker
        events, seen, check_seen = self._reader.recent(history), [], False
        if self._reader.excludes_seen(request):
            check_seen = not events.complete and len(history.packed) > _LONG_HISTORY_BYTES
            seen = events.items if events.complete or check_seen else self._known.find(self._reader.left_out(request))
        rejected = self._reader.rejected(history)
        constraints = self._known.constraints(options, seen + self._known.find(rejected) if rejected else seen)
        query, live = Query(request, events, constraints, check_seen, bool(events.items)), self._live
        live = live if request.live else None
        if not (uses and (live or uses.habits or uses.attributes)):
            return query
        if rejected or not events.items:
            interests = self._reader.interests(history).item_ids
            if not (interests if events.items else live and live.listed(interests, request.at)):
                return query
        new_items = live.listed(map(str.encode, options.candidates), request.at) if live and options.candidates else ()
        return Query(request, events, constraints, check_seen, True, True, live, new_items)

    def answer(self, queries: Sequence[Query]) -> list[Result]:
        alike: dict[object, list[int]] = {}
        for place, query in enumerate(queries):
            if query.needs_model:
                alike.setdefault((query.reranked, query.live, not query.events.items), []).append(place)
        lists: dict[int, Scored] = {}
        for places in alike.values():
            for start in range(0, len(places), self.batch_size):
                batch = places[start : start + self.batch_size]
                lists.update(zip(batch, self._rank([queries[place] for place in batch]), strict=True))
        return [self._result(query, lists.get(place)) for place, query in enumerate(queries)]

    def similar(self, options: SimilarOptions) -> Result:
        """The items nearest to one item, or popular items if the model does not know it."""
        filters = {name: getattr(options, name) for name in ListOptions.model_fields}
        filters["exclude"] = [options.item_id, *(options.exclude or ())]
        query = self.prepare(Request(RecommendOptions.model_construct(**filters), History(), 0))
        if (number := self._known.numbers.get(options.item_id.encode())) is None:
            return self._result(query, None)
        ranking = top_k(self.bundle.ranker.similarities(number), options.k, query.constraints)
        return self._result(query, [(self._known.ids[number], score) for number, score in ranking])

    def _rank(self, queries: Sequence[Query]) -> list[Scored]:
        """One model run for all of the queries."""
        counts = [max(3 * q.request.options.k, 20) if q.check_seen else q.request.options.k for q in queries]
        if self.bundle.reranker and queries[0].reranked:
            lists = Reranking(self.bundle, self._known, self._reader, queries, self._catalogue).top(
                self.bundle.reranker, counts
            )
        else:
            rankings = self.bundle.ranker.top(self._reader.windows(queries), [q.constraints for q in queries], counts)
            lists = [[(self._known.ids[number], score) for number, score in ranking] for ranking in rankings]
        return list(map(self._completed, queries, lists, counts))

    def _completed(self, query: Query, scored: Scored, asked: int) -> Scored:
        """Without the seen items that are still in it. If that or a filter leaves too few, the model runs again."""
        request, k = query.request, query.request.options.k
        if query.check_seen:
            seen, found = self._reader.seen(request.history), len(scored)
            scored = list(islice((pair for pair in scored if pair[0] not in seen), k))
            if len(scored) < k and found >= asked:
                excluded = [*query.constraints.excluded, *self._known.find(self._reader.left_out(request))]
                constraints = query.constraints._replace(excluded=excluded)
                return self._rank([query._replace(constraints=constraints, check_seen=False)])[0]
        if len(scored) < k and query.live and not query.new_items and request.options.candidates is None:
            new_items = query.live.listed(map(str.encode, self._eligible(query.live.new.ids, request)), request.at)
            return self._rank([query._replace(new_items=new_items)])[0] if new_items else scored
        return scored

    def _result(self, query: Query, ranking: Scored | None) -> Result:
        """Without a ranking, it falls back to popular items."""
        options = query.request.options
        scored: list[tuple[str, float | None]] = [*(self._popular(query) if ranking is None else ranking)]
        if options.candidates and len(scored) < options.k:
            listed = {item_id for item_id, _ in scored}
            unknown = [i for i in dict.fromkeys(options.candidates) if i.encode() not in self._known.numbers]
            scored += [(i, None) for i in self._eligible(unknown, query.request) if i not in listed]
        catalogue = self._catalogue
        items: list[ListedItem] = [
            {"item_id": item_id, "score": score, "title": item.title}
            if (item := catalogue.get(item_id)) and item.title
            else {"item_id": item_id, "score": score}
            for item_id, score in scored[: options.k]
        ]
        return Result("popular" if ranking is None else "model", items)

    def _popular(self, query: Query) -> Scored:
        request, popularity = query.request, self._popularity
        sources = [(self._known, popularity.known_scores, query.constraints)]
        if popularity.cold.ids and request.options.candidates is None:
            sources.append((popularity.cold, popularity.cold_scores, self._constraints(popularity.cold, request)))
        scored = [
            (table.ids[number], score)
            for table, scores, constraints in sources
            for number, score in top_k(scores.copy(), request.options.k, constraints)
        ]
        return sorted(scored, key=lambda pair: -pair[1])

    def _eligible(self, item_ids: Sequence[str], request: Request) -> list[str]:
        """Those of some items that the request's list may hold, in the same order."""
        if not item_ids:
            return []
        constraints = self._constraints(ItemTable(item_ids, self._catalogue), request)
        return [item_ids[number] for number in constraints.among(np.arange(len(item_ids))).tolist()]

    def _constraints(self, table: ItemTable, request: Request) -> Constraints:
        return table.constraints(request.options, table.find(self._reader.left_out(request)))

    def _tables(self) -> list[ItemTable]:
        return [self._known, self._popularity.cold, *([self._live.new] if self._live else [])]
