"""The one way from a request to a list: prepare, rank or fall back, then turn numbers into ids."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Catalogue
from nownext_core.data.history import History
from nownext_core.ranking.constraints import Constraints
from nownext_core.ranking.top_k import Ranking, top_k
from nownext_core.recommend.history_reader import HistoryReader, RecentEvents
from nownext_core.recommend.item_table import ItemTable
from nownext_core.recommend.popularity import Popularity
from nownext_core.recommend.request import ListOptions, RecommendOptions, Request, SimilarOptions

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


class Query(NamedTuple):
    """A request in one model's item numbers."""

    request: Request
    events: RecentEvents
    constraints: Constraints
    check_seen: bool  # Whether older events of a long history are still to be left out.

    @property
    def needs_model(self) -> bool:
        return bool(self.events.items)


class Recommender:
    """Answers requests with one bundle, under the present catalogue and popularity.

    `recommend` does it all. A server calls its two halves, `prepare` and `answer`, so that it can batch the second.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.card = bundle, bundle.card
        self.batch_size = min(max(_SCORES_IN_A_BATCH // len(bundle.item_ids), 1), 64)
        self._catalogue = dict(bundle.catalogue)
        self._known = ItemTable(bundle.item_ids, self._catalogue)
        self._reader = HistoryReader(self.card, self._known)
        self.set_popularity({})

    def update_items(self, changes: Catalogue) -> None:
        old = self._catalogue
        records = {item_id: old[item_id].changed_by(new) if item_id in old else new for item_id, new in changes.items()}
        self._catalogue |= records
        for table in (self._known, self._popularity.cold):
            table.update(records)

    def reset_items(self) -> None:
        """Go back to the bundle's own catalogue."""
        self._catalogue = dict(self.bundle.catalogue)
        for table in (self._known, self._popularity.cold):
            table.reset(self._catalogue)

    def set_popularity(self, recent_events: Mapping[str, float]) -> None:
        self._popularity = Popularity(self._known, self.bundle.popularity, recent_events, self._catalogue)

    def recommend(self, requests: Iterable[Request]) -> list[Result]:
        return self.answer([self.prepare(request) for request in requests])

    def prepare(self, request: Request) -> Query:
        events, seen, check_seen = self._reader.recent(request.history), [], False
        if self._excludes_seen(request):
            check_seen = not events.complete and len(request.history.packed) > _LONG_HISTORY_BYTES
            seen = events.items if events.complete or check_seen else self._seen_numbers(self._known, request)
        return Query(request, events, self._known.constraints(request.options, seen), check_seen)

    def answer(self, queries: Sequence[Query]) -> list[Result]:
        ranked, size = [query for query in queries if query.needs_model], self.batch_size
        rankings = (one for start in range(0, len(ranked), size) for one in self._rank(ranked[start : start + size]))
        return [self._result(query, next(rankings) if query.needs_model else None) for query in queries]

    def similar(self, options: SimilarOptions) -> Result:
        """The items nearest to one item, or popular items if the model does not know it."""
        filters = {name: getattr(options, name) for name in ListOptions.model_fields}
        filters["exclude"] = [options.item_id, *(options.exclude or ())]
        query = self.prepare(Request(RecommendOptions.model_construct(**filters), History(), 0))
        if (number := self._known.numbers.get(options.item_id.encode())) is None:
            return self._result(query, None)
        return self._result(query, top_k(self.bundle.ranker.similarities(number), options.k, query.constraints))

    def _rank(self, queries: Sequence[Query]) -> list[Ranking]:
        """One model run for all of the queries."""
        windows = self._reader.windows([q.events for q in queries], [q.request.predicted() for q in queries])
        counts = [max(3 * q.request.options.k, 20) if q.check_seen else q.request.options.k for q in queries]
        rankings = self.bundle.ranker.top(windows, [query.constraints for query in queries], counts)
        return [
            self._without_seen(query, ranking, count) if query.check_seen else ranking
            for query, ranking, count in zip(queries, rankings, counts, strict=True)
        ]

    def _without_seen(self, query: Query, ranking: Ranking, asked: int) -> Ranking:
        """The best k that the user has not seen. If the ranking has too few, the model runs again without any."""
        seen, kept = self._reader.seen(query.request.history), []
        for pair in ranking:
            if self._known.ids[pair[0]] not in seen:
                kept.append(pair)
                if len(kept) == query.request.options.k:
                    return kept
        if len(ranking) < asked:
            return kept
        excluded = [*query.constraints.excluded, *self._seen_numbers(self._known, query.request)]
        constraints = query.constraints._replace(excluded=excluded)
        return self._rank([query._replace(constraints=constraints, check_seen=False)])[0]

    def _result(self, query: Query, ranking: Ranking | None) -> Result:
        """Without a ranking, it falls back to popular items."""
        options, ids = query.request.options, self._known.ids
        scored: list[tuple[str, float | None]]
        scored = [*self._popular(query)] if ranking is None else [(ids[number], score) for number, score in ranking]
        if options.candidates and len(scored) < options.k:
            scored += [(item_id, None) for item_id in self._unknown_candidates(query.request)]
        catalogue = self._catalogue
        items: list[ListedItem] = [
            {"item_id": item_id, "score": score, "title": item.title}
            if (item := catalogue.get(item_id)) and item.title
            else {"item_id": item_id, "score": score}
            for item_id, score in scored[: options.k]
        ]
        return Result("popular" if ranking is None else "model", items)

    def _popular(self, query: Query) -> list[tuple[str, float]]:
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

    def _unknown_candidates(self, request: Request) -> list[str]:
        """The eligible candidates that the model does not know, in the caller's order."""
        ids = [i for i in dict.fromkeys(request.options.candidates or ()) if i.encode() not in self._known.numbers]
        if not ids:
            return []
        constraints = self._constraints(ItemTable(ids, self._catalogue), request)
        return [ids[number] for number in constraints.among(np.arange(len(ids))).tolist()]

    def _constraints(self, table: ItemTable, request: Request) -> Constraints:
        return table.constraints(request.options, self._seen_numbers(table, request))

    def _seen_numbers(self, table: ItemTable, request: Request) -> list[int]:
        return table.find(self._reader.item_ids(request.history)) if self._excludes_seen(request) else []

    def _excludes_seen(self, request: Request) -> bool:
        asked = request.options.exclude_seen
        return self.card.exclude_seen if asked is None else asked
