"""The one way from a request to a list: apply the rules, score or fall back, then put the page together."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Criteria, Selector
from nownext_core.recommend.cursor import MAX_PAGED_ITEMS, write_cursor
from nownext_core.recommend.explanations import explain
from nownext_core.recommend.page import Entry, Page
from nownext_core.recommend.query import Query, Scored
from nownext_core.recommend.request import Request
from nownext_core.recommend.rules import RULE_FIELDS, Layout, apply_rules
from nownext_core.recommend.scorer import Scorer

Source = Callable[[Query], Scored | None]
_MOST_AT_ONCE = 20_000
_NO_RULES = Criteria(has_candidates=True)
_NO_BASKETS = "This bundle has learned from no baskets, so these are the likeliest next items. See docs/rules.md."


class ListedItem(TypedDict):
    """One item of a list, as a reply has it."""

    item_id: str
    score: float | None
    title: NotRequired[str]
    attributes: NotRequired[dict[str, Any]]
    because: NotRequired[list[str]]
    pinned: NotRequired[bool]


class Result(TypedDict):
    """A list, and what put it in order."""

    source: Literal["model", "popular"]
    items: list[ListedItem]
    next_cursor: NotRequired[str | None]
    warnings: NotRequired[list[str]]


class Prepared(NamedTuple):
    """A request whose rules are checked."""

    query: Query
    layout: Layout | None  # None if it has no rules.

    @property
    def explains(self) -> bool:
        return bool(self.layout and self.layout.asked.options.explain)


def with_no_baskets_warning(result: Result) -> Result:
    return {**result, "warnings": [*result.get("warnings", ()), _NO_BASKETS]}


class Recommender:
    """Answers requests with one bundle, under the present catalogue and everyone's recent events.

    `recommend` does it all. A server calls its two halves, `prepare` and `answer`, so that it can batch the second.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.card, self.scorer = bundle, bundle.card, Scorer(bundle)
        self.selector = Selector(self.bundle_catalogue())

    @property
    def catalogue(self) -> ColumnCatalogue:
        return self.selector.catalogue

    def bundle_catalogue(self) -> ColumnCatalogue:
        """A new one, with only the bundle's own records."""
        catalogue = ColumnCatalogue(self.bundle.item_ids, self.scorer.known.numbers, self.bundle.popularity)
        for page in self.bundle.catalogue_pages():
            catalogue.update(page)
        if self.card.has_item_file and catalogue.recorded().any():
            catalogue.note_item_file()
        return catalogue

    def recommend(self, requests: Iterable[Request]) -> list[Result]:
        return self.answer([self.prepare(request) for request in requests])

    def prepare(self, request: Request) -> Prepared:
        """A mistake in a rule raises FieldError."""
        if RULE_FIELDS.isdisjoint(request.options.model_fields_set):
            return Prepared(self.scorer.prepare(request, self.selector.available()), None)
        request, selection, layout = apply_rules(request, self.selector, self.scorer)
        return Prepared(self.scorer.prepare(request, selection), layout)

    def answer(self, requests: Sequence[Prepared]) -> list[Result]:
        lists = self.scorer.by_model([prepared.query for prepared in requests])
        return [
            self._result(prepared, self._by_model, scored) for prepared, scored in zip(requests, lists, strict=True)
        ]

    def similar(self, item_id: str, request: Request) -> Result:
        """The items nearest to one item, or popular items if the model does not know it."""
        prepared = self.prepare(request.for_items([item_id]))
        if (number := self.scorer.known.numbers.get(item_id.encode())) is None:
            return self._result(prepared, self._by_model, None)
        source = partial(self.scorer.by_scores, self.bundle.retriever.similarities(number))
        return self._result(prepared, source, source(prepared.query))

    def complements(self, item_ids: Sequence[str], request: Request) -> Result:
        """What goes with a basket, or popular items if the model knows none of it."""
        if (baskets := self.bundle.complements) is None:
            return with_no_baskets_warning(*self.recommend([self.after_basket(item_ids, request)]))
        prepared = self.prepare(request.for_items(item_ids))
        if not (numbers := self.scorer.known.find(map(str.encode, dict.fromkeys(item_ids)))):
            return self._result(prepared, self._by_model, None)
        source = partial(self.scorer.by_scores, baskets.scores(numbers))
        return self._result(prepared, source, source(prepared.query))

    def after_basket(self, item_ids: Sequence[str], request: Request) -> Request:
        """What stands in for complements, where a bundle has none."""
        history = History.of(Event(item_id, request.at, self.card.usual_type()) for item_id in item_ids)
        return request.for_items(item_ids)._replace(history=history)

    def _by_model(self, query: Query) -> Scored | None:
        return self.scorer.by_model([query])[0]

    def _result(self, prepared: Prepared, source: Source, scored: Scored | None) -> Result:
        """`scored` is what the source gave for the query. Without it, popular items are listed."""
        query, layout = prepared
        result: Result = {"source": "popular" if scored is None else "model", "items": []}
        if scored is None:
            source, scored = self.scorer.popular, self.scorer.popular(query)
        if layout is None:
            result["items"] = self._items(self._with_unscored(query, scored), query)
            if query.request.warnings:
                result["warnings"] = list(query.request.warnings)
            return result
        options, catalogue, pinned = layout.asked.options, query.selection.catalogue, {i for _, i in layout.pins}
        page = self._page(query, layout, source, scored)
        items = result["items"] = self._items(page.close(), query)
        for item in items if pinned or options.fields is not None else ():
            if item["item_id"] in pinned:
                item["pinned"] = True
            if options.fields is not None:
                item["attributes"] = catalogue.values(item["item_id"], options.fields)
        if options.explain:
            chosen = [item["item_id"] for item in items if item["score"] is not None and result["source"] == "model"]
            causes = explain(self.scorer, layout.asked, chosen, self.selector.select(_NO_RULES)) if chosen else {}
            for item in items:
                item["because"] = causes.get(item["item_id"], [])
        warnings = [*query.request.warnings, *query.selection.warnings]
        if layout.shown is not None:
            shown = layout.shown + [item["item_id"] for item in items]
            result["next_cursor"] = write_cursor(shown) if page.passed_over and len(shown) < MAX_PAGED_ITEMS else None
            if page.passed_over and len(shown) >= MAX_PAGED_ITEMS:
                warnings = [*warnings, f"Paging ends after {MAX_PAGED_ITEMS:,} items."]
        if warnings:
            result["warnings"] = warnings
        return result

    def _page(self, query: Query, layout: Layout, source: Source, scored: Scored) -> Page:
        """If `max_per` leaves the page short, the source is asked again, without the values that are used up."""
        page = Page(layout.k, layout.pins, layout.asked.options.max_per or {}, query.selection.catalogue)
        selection = query.selection
        while True:
            options, entries = query.request.options, self._with_unscored(query, scored)
            page.offer(entries)
            if page.is_full or len(entries) < options.k:
                return page
            offered = [*(options.exclude or ()), *(item_id for item_id, _ in entries)]
            request = query.request.changed(k=min(2 * options.k, _MOST_AT_ONCE), exclude=offered)
            query = self.scorer.prepare(request, selection.without(page.used_up()))
            scored = source(query) or []

    def _with_unscored(self, query: Query, scored: Scored) -> Sequence[Entry]:
        if (missing := query.request.options.k - len(scored)) <= 0:
            return scored
        unscored = self.scorer.unscored(query, {item_id for item_id, _ in scored})
        return [*scored, *((item_id, None) for item_id in unscored[:missing])]

    @staticmethod
    def _items(entries: Sequence[Entry], query: Query) -> list[ListedItem]:
        title_of = query.selection.catalogue.title
        return [
            {"item_id": item_id, "score": score, "title": title}
            if (title := title_of(item_id))
            else {"item_id": item_id, "score": score}
            for item_id, score in entries
        ]
