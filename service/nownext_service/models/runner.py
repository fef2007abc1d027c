"""Running one model for concurrent requests."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter, thread_time

from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.encoder import CachingEncoder
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.recommend.recommender import Prepared, Recommender, Result, with_no_baskets_warning
from nownext_core.recommend.request import Request
from nownext_core.util.urls import Location, Url
from nownext_service.batching import Batcher
from nownext_service.metrics import Metrics, labelled
from nownext_service.models.descriptions import training_of
from nownext_service.settings import ServeSettings
from nownext_service.store.catalogue_follower import CatalogueFollower

_LONGEST_RUN_ON_THE_LOOP = 0.025  # Seconds. For a shorter run, the switch to a thread costs more than it saves.


class Runner:
    """Loads a bundle, and lets concurrent requests share the runs of its Recommender."""

    def __init__(
        self,
        name: str,
        folder: Path,
        settings: ServeSettings,
        metrics: Metrics,
        source: Location | None = None,
        coming: Callable[[], int] = int,
    ) -> None:
        self.name, self.folder, self._metrics = name, folder, metrics
        self.source = source if isinstance(source, Url) else folder.absolute()  # At a URL, the folder is a copy.
        self.known_share: float | None = None  # Of the newest events.
        bundle = Bundle(folder, settings.device, settings.threads, settings.cache_mb * 10**6)
        self.card, self.recommender = bundle.card, Recommender(bundle)
        self.training = training_of(self.card)
        self.shadow_runs, self.shadow_overlap = 0, 0.0
        self.follower = CatalogueFollower(self.recommender)
        self._batcher: Batcher[tuple[Prepared, float], Result] = Batcher(
            self._run, self.recommender.scorer.batch_size, coming
        )
        self._on_one_cpu = settings.device == "cpu" and settings.threads == 1
        # With a cache or an index, one run's time says little of the next.
        self._predictable = not isinstance(bundle.encoder, CachingEncoder) and self.card.scorer.kind != "index"
        self._seconds_a_query = self._warm_up()
        self.recent_seconds: deque[float] = deque(maxlen=1000)
        self._history_items = metrics.history_items.labels(name)
        self._unknown_items = metrics.unknown_items.labels(name)

    async def recommend(self, request: Request) -> Result:
        prepared = self.recommender.prepare(request)
        if not prepared.query.needs_model:  # A popular list need not wait for the model's queue.
            self._count_events([prepared])
            return self.recommender.answer([prepared])[0]
        return await self._batcher.submit((prepared, perf_counter()))

    async def complements(self, item_ids: Sequence[str], request: Request) -> Result:
        if self.recommender.bundle.complements is None:  # The model has to run, and it runs one batch at a time.
            return with_no_baskets_warning(await self.recommend(self.recommender.after_basket(item_ids, request)))
        return await asyncio.to_thread(self.recommender.complements, item_ids, request)

    def _warm_up(self) -> float:
        """The seconds that a full window takes, once the slow first run is over."""
        event = Event(self.recommender.bundle.item_ids[0], now(), self.card.usual_type())
        query = self.recommender.prepare(Request(RecommendOptions(k=1), History.of([event] * self.card.window), now()))
        self.recommender.answer([query])
        started = perf_counter()
        self.recommender.answer([query])
        return perf_counter() - started

    async def _run(self, jobs: list[tuple[Prepared, float]]) -> Sequence[Result | Exception]:
        started, queries = perf_counter(), [query for query, _ in jobs]
        is_short = self._predictable and self._seconds_a_query * len(queries) <= _LONGEST_RUN_ON_THE_LOOP
        if is_short and not any(query.explains for query in queries):
            results = self._answer_apart_on_failure(queries)
        else:
            results = await asyncio.to_thread(self._answer_apart_on_failure, queries)
        self._count_events(queries)
        labelled(self._metrics.stage_seconds, "queue").observe(started - jobs[0][1])
        labelled(self._metrics.stage_seconds, "model").observe(perf_counter() - started)
        self.recent_seconds.append(perf_counter() - jobs[0][1])
        labelled(self._metrics.batch_size, self.name).observe(len(queries))
        return results

    def _count_events(self, queries: list[Prepared]) -> None:
        unknown = sum(prepared.query.events.unknown for prepared in queries)
        self._history_items.inc(unknown + sum(len(prepared.query.events.items) for prepared in queries))
        if unknown:
            self._unknown_items.inc(unknown)

    def _answer_apart_on_failure(self, queries: list[Prepared]) -> Sequence[Result | Exception]:
        started, cpu_started = perf_counter(), thread_time()
        try:
            results = self.recommender.answer(queries)
        except Exception as error:
            if len(queries) == 1:
                return [error]
            return [result for query in queries for result in self._answer_apart_on_failure([query])]
        # A thread's wait for the interpreter is no part of the model's cost, but a wait for a GPU is.
        spent = thread_time() - cpu_started if self._on_one_cpu else perf_counter() - started
        weight = len(queries) / (len(queries) + 15)  # A lone query bears a run's whole fixed cost, so it says little.
        self._seconds_a_query += (spent / len(queries) - self._seconds_a_query) * weight
        return results
