"""Running one model for concurrent requests."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter, thread_time

from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.encoder import CachingEncoder
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.recommend.page import CUT_SHORT
from nownext_core.recommend.plan import Plan, Strategy
from nownext_core.recommend.recommender import Recommender, Result
from nownext_core.recommend.request import Request
from nownext_core.recommend.work import is_long, is_long_to_plan
from nownext_core.util.urls import Location, Url
from nownext_service.batching import Batcher
from nownext_service.errors import ApiError
from nownext_service.metrics import Metrics, labelled
from nownext_service.models.descriptions import training_of
from nownext_service.settings import ServeSettings
from nownext_service.store.catalogue_follower import CatalogueFollower
from nownext_service.turns import LONG_LISTS, aside

_LONGEST_RUN_ON_THE_LOOP = 0.025  # Seconds. For a shorter run, the switch to a thread costs more than it saves.
_OF_EVERY_ITEM = Strategy.SIMILAR, Strategy.COMPLEMENTS, Strategy.ORDERED
_QUICK_REFILLS = 2  # A page that needs more is made again, among the long lists.
_ITEMS_FOR_QUICK_REFILLS = 50_000  # A refill tests every item.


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
        self.name = name
        self.folder = folder
        self._metrics = metrics
        self._most_long_lists = max(settings.max_queue // 2, 1)  # The rest of the queue is for other requests.
        self.source = source if isinstance(source, Url) else folder.absolute()  # At a URL, the folder is a copy.
        self.known_share: float | None = None  # Of the newest events.
        bundle = Bundle(folder, settings.device, settings.threads, settings.cache_mb * 10**6)
        self.card = bundle.card
        self._has_habits = bool(self.card.reranker and self.card.reranker.habits)
        self.recommender = Recommender(bundle)
        self.training = training_of(self.card)
        self.shadow_runs = 0
        self.shadow_overlap = 0.0
        self.follower = CatalogueFollower(self.recommender)
        self._batcher: Batcher[tuple[Plan, float], Result] = Batcher(
            self._run, self.recommender.model.batch_size, coming
        )
        self._on_one_cpu = settings.device == "cpu" and settings.threads == 1
        # With a cache or an index, one run's time says little of the next.
        self._predictable = not isinstance(bundle.encoder, CachingEncoder) and self.card.scorer.kind != "index"
        self._seconds_a_request = self._warm_up()
        self.recent_seconds: deque[float] = deque(maxlen=1000)
        self._history_items = metrics.history_items.labels(name)
        self._unknown_items = metrics.unknown_items.labels(name)

    async def answer(self, request: Request) -> Result:
        is_short = not is_long(request, reads_whole_history=self._has_habits)
        if is_short:
            result = await self._answer_quickly(request)
            if CUT_SHORT not in result.get("warnings", ()):
                return result
        if LONG_LISTS.waiting >= self._most_long_lists:
            raise ApiError(429, "overloaded", "Too many large requests are waiting. Retry shortly.")
        return await LONG_LISTS.run(partial(self._answer_alone, request, is_counted=is_short))

    async def _answer_quickly(self, request: Request) -> Result:
        recommender = self.recommender
        if is_long_to_plan(request, recommender.model.selector):
            plan = await aside(partial(recommender.plan, request))
        else:
            plan = recommender.plan(request)
        if plan.options.max_per or plan.options.min_new:
            plan = plan._replace(refills=_QUICK_REFILLS if plan.live.size <= _ITEMS_FOR_QUICK_REFILLS else 0)
        if plan.strategy is Strategy.POPULAR:  # It need not wait for the model's queue.
            self._count_events([plan])
            return recommender.recommend([plan])[0]
        if plan.strategy in _OF_EVERY_ITEM:  # Nor need these, but they read every item.
            return (await aside(partial(recommender.recommend, [plan])))[0]
        return await self._batcher.submit((plan, perf_counter()))

    def _answer_alone(self, request: Request, *, is_counted: bool) -> Result:
        plan = self.recommender.plan(request)
        if not is_counted:
            self._count_events([plan])
        return self.recommender.recommend([plan])[0]

    def _warm_up(self) -> float:
        """Return the seconds that a full window takes, once the slow first run is over."""
        event = Event(self.recommender.bundle.item_ids[0], now(), self.card.usual_type())
        plan = self.recommender.plan(Request(RecommendOptions(k=1), History.of([event] * self.card.window), now()))
        self.recommender.recommend([plan])
        started = perf_counter()
        self.recommender.recommend([plan])
        return perf_counter() - started

    async def _run(self, jobs: list[tuple[Plan, float]]) -> Sequence[Result | Exception]:
        started = perf_counter()
        plans = [plan for plan, _ in jobs]
        if self._predictable and self._seconds_a_request * len(plans) <= _LONGEST_RUN_ON_THE_LOOP:
            results = self._answer_apart_on_failure(plans)
        else:
            results = await asyncio.to_thread(self._answer_apart_on_failure, plans)
        self._count_events(plans)
        labelled(self._metrics.stage_seconds, "queue").observe(started - jobs[0][1])
        labelled(self._metrics.stage_seconds, "model").observe(perf_counter() - started)
        self.recent_seconds.append(perf_counter() - jobs[0][1])
        labelled(self._metrics.batch_size, self.name).observe(len(plans))
        return results

    def _count_events(self, plans: list[Plan]) -> None:
        unknown = sum(plan.network_events.unknown for plan in plans)
        self._history_items.inc(unknown + sum(len(plan.network_events.items) for plan in plans))
        if unknown and not self.card.is_starter:
            self._unknown_items.inc(unknown)

    def _answer_apart_on_failure(self, plans: list[Plan]) -> Sequence[Result | Exception]:
        started = perf_counter()
        cpu_started = thread_time()
        try:
            results = self.recommender.recommend(plans)
        except Exception as error:
            if len(plans) == 1:
                return [error]
            return [result for plan in plans for result in self._answer_apart_on_failure([plan])]
        # A thread's wait for the interpreter is no part of the model's cost, but a wait for a GPU is.
        spent = thread_time() - cpu_started if self._on_one_cpu else perf_counter() - started
        weight = len(plans) / (len(plans) + 15)  # A lone request bears a run's whole fixed cost, so it says little.
        self._seconds_a_request += (spent / len(plans) - self._seconds_a_request) * weight
        return results
