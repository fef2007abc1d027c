"""Serving one bundle: its pipeline, its catalogue and the live index, and the replies."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, TypedDict

from nownext_core.api.lists import Reason
from nownext_core.api.options import SCORE, ComplementsOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selector
from nownext_core.recommend.cursor import MAX_PAGED_ITEMS, write_cursor
from nownext_core.recommend.evidence.index import Counting, LiveIndex
from nownext_core.recommend.evidence.popularity import Popularity, popular_lately, with_catalogue
from nownext_core.recommend.explanations import explain
from nownext_core.recommend.items import KnownItems
from nownext_core.recommend.page import Page
from nownext_core.recommend.pipeline import Pipeline
from nownext_core.recommend.plan import Plan, Strategy, make_plan
from nownext_core.recommend.request import Request
from nownext_core.recommend.served_model import ServedModel

_ABOUT_ITEMS = Strategy.SIMILAR, Strategy.COMPLEMENTS
_NO_BASKETS = "This bundle has learned from no baskets, so these are the likeliest next items. See docs/rules.md."


class ListedItem(TypedDict):
    """One item of a list, as a reply has it."""

    item_id: str
    score: float | None
    title: NotRequired[str]
    attributes: NotRequired[dict[str, Any]]
    because: NotRequired[list[str]]
    reason: NotRequired[Reason]
    pinned: NotRequired[bool]


class Result(TypedDict):
    """A list, and what put it in order."""

    source: Literal["model", "popular", "sorted"]
    items: list[ListedItem]
    next_cursor: NotRequired[str | None]
    warnings: NotRequired[list[str]]


class Recommender:
    """Answers requests with one bundle, under the present catalogue and everyone's recent events."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.card = bundle.card
        self.counting = Counting(bundle.card)
        self._recent: Mapping[str, float] = {}
        self._known = KnownItems(bundle.item_ids)
        self.model = ServedModel(
            card=bundle.card,
            known=self._known,
            retriever=bundle.retriever,
            reranker=bundle.reranker,
            complements=bundle.complements,
            selector=Selector(self.bundle_catalogue()),
            popularity=Popularity(self._known, bundle.popularity, recent={}),
        )
        self._records: object = self.catalogue.families()
        self.pipeline = Pipeline(self.model)

    def plan(self, request: Request) -> Plan:
        """Run only the first stage. A mistake in a rule raises FieldError."""
        return make_plan(self.model, request)

    def recommend(self, requests: Iterable[Request | Plan]) -> list[Result]:
        return [self._result(page) for page in self.pipeline.run(requests)]

    @property
    def catalogue(self) -> ColumnCatalogue:
        return self.model.selector.catalogue

    def bundle_catalogue(self) -> ColumnCatalogue:
        """Return a new catalogue, with only the bundle's own records."""
        popularity = None if self.card.is_starter else self.bundle.popularity
        catalogue = ColumnCatalogue(self._known.ids, self._known.rows, popularity)
        for page in self.bundle.catalogue_pages():
            catalogue.update(page)
        if self.card.has_item_file and catalogue.recorded().any():
            catalogue.note_item_file()
        return catalogue

    def follow(self, index: LiveIndex) -> None:
        """Take the present state of a live index. Its writer calls this, while other threads answer requests."""
        is_starter = self.card.is_starter
        recent = popular_lately(index, with_past=is_starter)
        selection = self.model.selector.available()
        records = selection if is_starter else selection.families  # What the list depends on.
        if recent is not self._recent or records is not self._records:
            self._recent = recent
            self._records = records
            if is_starter:
                recent = with_catalogue(recent, self.catalogue)
            self.model.popularity = Popularity(self._known, self.bundle.popularity, recent, selection)
        self.model.follow(index)

    def _result(self, page: Page) -> Result:
        plan = page.plan
        items = self._items(page)
        is_filler = plan.strategy in _ABOUT_ITEMS and all(item["score"] is None for item in items)
        is_popular = plan.strategy is Strategy.POPULAR or is_filler
        result: Result = {"source": "popular" if is_popular else "model", "items": items}
        if plan.options.sort not in (None, SCORE):
            result["source"] = "sorted"
        warnings = [*plan.options.warnings(), *plan.eligibility.selection.warnings, *page.warnings()]
        if plan.shown is not None:
            shown = plan.shown + [item["item_id"] for item in items]
            is_at_limit = len(shown) >= MAX_PAGED_ITEMS
            result["next_cursor"] = write_cursor(shown) if page.passed_over and not is_at_limit else None
            if page.passed_over and is_at_limit:
                warnings.append(f"Paging ends after {MAX_PAGED_ITEMS:,} items.")
        if self.model.complements is None and isinstance(plan.request.options, ComplementsOptions):
            warnings.append(_NO_BASKETS)
        if warnings:
            result["warnings"] = warnings
        return result

    def _items(self, page: Page) -> list[ListedItem]:
        plan = page.plan
        catalogue = plan.eligibility.selection.catalogue
        items: list[ListedItem] = [{"item_id": item_id, "score": score} for item_id, score in page.entries()]
        if catalogue.has_titles:
            for item in items:
                if title := catalogue.title(item["item_id"]):
                    item["title"] = title
        if plan.pins.placed:
            pinned = {item_id for _, item_id in plan.pins.placed}
            for item in items:
                if item["item_id"] in pinned:
                    item["pinned"] = True
        if plan.options.fields is not None:
            for item in items:
                item["attributes"] = catalogue.values(item["item_id"], plan.options.fields)
        if plan.options.explain:
            causes = explain(self.pipeline, plan, [item["item_id"] for item in items if item["score"] is not None])
            for item in items:
                item["because"], reason = causes.get(item["item_id"], ([], None))
                if reason:
                    item["reason"] = reason
        return items
