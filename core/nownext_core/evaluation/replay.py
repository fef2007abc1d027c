"""Putting a log's cases to a model as requests, through the pipeline that a server uses."""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from nownext_core.api.options import RecommendOptions
from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.data.families import PARENT, parents_in
from nownext_core.data.log import Log
from nownext_core.data.splits import Cases
from nownext_core.evaluation.metrics import LIST_LENGTH, Requests
from nownext_core.evaluation.served_log import ServedLog
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selector
from nownext_core.model.card import ModelCard
from nownext_core.model.counts import NO_COUNTS
from nownext_core.model.reranker import Reranker
from nownext_core.model.windows import Windows
from nownext_core.recommend.evidence.index import Counting
from nownext_core.recommend.evidence.popularity import Popularity
from nownext_core.recommend.items import KnownItems
from nownext_core.recommend.pipeline import Pipeline
from nownext_core.recommend.plan import Plan, Strategy, make_plan
from nownext_core.recommend.request import Request
from nownext_core.recommend.served_model import ServedModel
from nownext_core.retrieval.retriever import Retriever
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.progress import progress_bar

_REQUESTS_AT_ONCE = 512
_EVENTS_AT_ONCE = 200_000  # A plan may hold its whole history, parsed.


class Model(Protocol):
    """A run or a bundle."""

    @property
    def card(self) -> ModelCard: ...

    @property
    def item_ids(self) -> Sequence[str]: ...

    @property
    def reranker(self) -> Reranker | None: ...

    @property
    def hidden(self) -> Bools | None:
        """Which of its items are to count as unknown."""

    @property
    def catalogue_ids(self) -> set[str] | None:
        """The only items that its lists hold, if it has the shop's whole range."""

    def catalogue_pages(self) -> Iterator[Catalogue]:
        """Return its items' records."""

    def scores(self, windows: Windows) -> Floats:
        """Return the network's scores, [batch, items]."""


class RequestSettings(NamedTuple):
    """How the request for a case is made."""

    k: int = LIST_LENGTH
    lead: int = 0  # It comes so many milliseconds before its target, though never before its last event.
    exclude_seen: bool | None = None
    names_type: Bools | bool = True  # Whether it names its target's type. An array has an entry for each event.
    lags: Ints | None = None  # For each request, the live events of so many last milliseconds are missing.


_AS_USUAL = RequestSettings()


class Ranked(NamedTuple):
    """How a model did on some cases."""

    ranks: Ints  # Of each case's target.
    coverage: float  # The share of the catalogue that is in any case's top ten.


class Replay:
    """A model that serves a log. Each request sees only the live events from before its time."""

    def __init__(self, model: Model, log: Log | ServedLog, other: Model | None = None) -> None:
        """The log must have only events that the model reads. The records of `other` join its own, as a store's do.

        To replay one log many times, pass a ServedLog.
        """
        self._served = log if isinstance(log, ServedLog) else ServedLog(log)
        self.log = log = self._served.log
        known = KnownItems(model.item_ids, model.hidden)
        catalogue = ColumnCatalogue(known.ids, known.rows)
        stage = model.card.reranker if model.reranker else None
        pages = chain(model.catalogue_pages(), other.catalogue_pages() if other else ())
        for page in pages:
            if stage and stage.ranks_records:
                catalogue.update({i: item.model_copy(update={"available": None}) for i, item in page.items()})
            else:
                catalogue.update({i: Item(attributes={PARENT: parent}) for i, parent in parents_in([page]).items()})
        if model.catalogue_ids:
            catalogue.update(dict.fromkeys(model.catalogue_ids | ((other and other.catalogue_ids) or set()), Item()))
            catalogue.note_item_file()
        reranker = copy.copy(model.reranker)
        if reranker and log.times.min() <= reranker.counts.until[0]:  # They could come from after a case.
            reranker.counts = NO_COUNTS
        self.pipeline = Pipeline(
            ServedModel(
                card=model.card.model_copy(update={"reranker": stage}),
                known=known,
                retriever=_EveryScore(model.scores, model.hidden),
                reranker=reranker,
                complements=None,
                selector=Selector(catalogue),
                popularity=Popularity(known, np.ones(len(known.ids), dtype=np.float32), recent={}),
            )
        )
        self._counting = Counting(model.card) if stage and stage.live_counts else None
        if not len(self._served.trimmed_at):
            self._enter(period=0)

    def _enter(self, period: int) -> None:
        if self._counting:
            self.pipeline.model.follow(self._served.index(self._counting, period))

    def ranks(self, cases: Cases, settings: RequestSettings = _AS_USUAL) -> Ranked:
        """Return each target's place in its list. Any member of its family counts."""
        log = self.log
        model = self.pipeline.model
        requests = Requests(log, cases)
        head_of = model.selector.available().head_of
        numbers: dict[bytes, int] = {}

        def number(item_id: str) -> int:
            return numbers.setdefault(head_of(item_id.encode()), len(numbers))

        heads = np.array(list(map(number, log.item_ids)))
        lists = np.full((len(requests), settings.k), -1)
        with progress_bar() as bar:
            task = bar.add_task("Ranking for held-out events", total=len(requests))
            for rows, plans in self.plans(requests.firsts, settings):
                for row, page in zip(rows, self.pipeline.run(plans), strict=True):
                    listed = [number(item_id) for item_id, _ in page.entries()]
                    lists[row, : len(listed)] = listed
                bar.advance(task, len(rows))
        listable = len(model.known.ids)
        if model.reranker:
            listable = len(model.known.numbers.keys() | map(str.encode, log.item_ids))
        return Ranked(requests.ranks(lists, heads), coverage_of(lists, listable))

    def plans(self, cases: Cases, settings: RequestSettings) -> Iterator[tuple[list[int], list[Plan]]]:
        """Yield the positions of some cases and their plans, until each case has had its turn."""
        for groups in self.periods(cases):
            for rows in groups:
                yield self.plans_of(cases, rows, settings)

    def periods(self, cases: Cases) -> Iterator[list[Ints]]:
        """Yield the positions of each period's cases, in groups. Meanwhile the model reads that period's live index."""
        lengths = cases.ends - cases.starts
        periods = self._served.periods(self.log.times[cases.targets]) * bool(self._counting)
        for period in np.unique(periods).tolist():
            self._enter(period)
            rows = np.flatnonzero(periods == period)
            rows = rows[np.argsort(lengths[rows], kind="stable")]  # Like lengths together need little padding.
            costs = np.maximum(lengths[rows] / _EVENTS_AT_ONCE, 1 / _REQUESTS_AT_ONCE)
            yield np.split(rows, np.flatnonzero(np.diff(costs.cumsum().astype(int))) + 1)

    def plans_of(self, cases: Cases, rows: Ints, settings: RequestSettings) -> tuple[list[int], list[Plan]]:
        """Return the positions of a group's cases, and their plans.

        A case that would get the popular list is left out, and so is a miss: that list is not the model's.
        """
        plans = [make_plan(self.pipeline.model, request) for request in self._requests(cases, rows, settings)]
        if settings.lags is not None:
            lags = settings.lags[rows].tolist()
            plans = [plan._replace(cutoff=max(plan.cutoff - lag, 0)) for plan, lag in zip(plans, lags, strict=True)]
        kept = [place for place, plan in enumerate(plans) if plan.strategy is not Strategy.POPULAR]
        return rows[kept].tolist(), [plans[place] for place in kept]

    def _requests(self, cases: Cases, rows: Ints, settings: RequestSettings) -> Iterator[Request]:
        log = self.log
        cases = cases[rows]
        times = np.maximum(log.times[cases.targets] - settings.lead, log.times[cases.ends - 1])
        kinds = np.where(np.broadcast_to(settings.names_type, len(log))[cases.targets], log.types[cases.targets], -1)
        zones = log.timezone_labels

        @cache
        def options(kind: int, zone: int) -> RecommendOptions:
            return RecommendOptions.model_construct(
                k=settings.k,
                exclude_seen=settings.exclude_seen,
                target_type=log.type_names[kind] if kind >= 0 else None,
                timezone=zones.names[zone] or None,
            )

        columns = (
            log.users[cases.targets],
            cases.starts,
            cases.ends,
            times,
            kinds,
            zones.numbers[cases.targets],
        )
        for user, start, end, time, kind, zone in zip(*(column.tolist() for column in columns), strict=True):
            yield Request(options(kind, zone), self._served.history(user, start, end), time)


def coverage_of(lists: Ints, catalogue: int) -> float:
    """Return the share of a catalogue that is in the top ten of any list."""
    shown = np.unique(lists[:, :10])
    return int((shown >= 0).sum()) / catalogue


class _EveryScore(Retriever):
    """Retrieves by the exact score of every item, even for a bundle that has an index."""

    def __init__(self, scores: Callable[[Windows], Floats], hidden: Bools | None) -> None:
        self._scores = scores
        self._hidden = np.flatnonzero([] if hidden is None else hidden)

    def scores(self, windows: Windows) -> Floats:
        scores = self._scores(windows)
        scores[:, self._hidden] = -np.inf  # They must not count as the best score.
        return scores

    def similarities(self, item: int) -> Floats:
        raise NotImplementedError("A log has no requests for similar items.")
