"""Scoring requests with shadow models, whose lists no one sees."""

import asyncio

from nownext_core.recommend.recommender import ListedItem
from nownext_core.recommend.request import Request
from nownext_service.metrics import Metrics
from nownext_service.models.runner import Runner

_MOST_AT_ONCE = 4  # Of real requests in flight, and of shadow runs. Beyond it, shadows are dropped.


class Shadows:
    """Runs shadow models after a reply, and counts how far their lists agree with it."""

    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, runner: Runner, request: Request, served: list[ListedItem], in_flight: int) -> None:
        if not served:  # As in an external arm. There is nothing to agree with.
            return
        if in_flight > _MOST_AT_ONCE or len(self._tasks) >= _MOST_AT_ONCE:
            self._metrics.shadow_runs.labels(runner.name, "dropped").inc()
            return
        task = asyncio.create_task(self._score(runner, request, served))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _score(self, runner: Runner, request: Request, served: list[ListedItem]) -> None:
        try:
            items = (await runner.answer(request))["items"]
        except Exception:
            self._metrics.shadow_runs.labels(runner.name, "failed").inc()
            return
        shared = {item["item_id"] for item in items} & {item["item_id"] for item in served}
        overlap = len(shared) / len(served)
        self._metrics.shadow_runs.labels(runner.name, "scored").inc()
        self._metrics.shadow_overlap.labels(runner.name).inc(overlap)
        runner.shadow_runs += 1
        runner.shadow_overlap += overlap
