"""Running one model for concurrent requests."""

import asyncio
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter, thread_time

from nownext_core.bundle.bundle import Bundle
from nownext_core.bundle.encoder import CachingEncoder
from nownext_core.data.history import History
from nownext_core.data.times import now
from nownext_core.ranking.top_k import Eligibility, Ranking
from nownext_service.batching import Batcher
from nownext_service.metrics import Metrics, labelled
from nownext_service.model import Listed, Model, Query, Wish
from nownext_service.settings import ServeSettings

_LONGEST_RUN_ON_THE_LOOP = 0.025  # Seconds. A thread costs the trip, and a fight for the interpreter.


class Runner:
    def __init__(self, name: str, folder: Path, settings: ServeSettings, metrics: Metrics) -> None:
        self.name, self._metrics = name, metrics
        self.model = model = Model(Bundle(folder, settings.device, settings.threads, settings.cache_mb * 10**6))
        self._batcher: Batcher[tuple[Query, float], Ranking] = Batcher(self._run, model.batch_size)
        self._on_one_cpu = settings.device == "cpu" and settings.threads == 1
        self._seconds_a_query = 0.0
        self._predictable = not isinstance(model.bundle.encoder, CachingEncoder) and model.card.scorer.kind != "index"
        self.recent_seconds: deque[float] = deque(maxlen=1000)
        self._history_items, self._unknown_items = (
            metrics.history_items.labels(name),
            metrics.unknown_items.labels(name),
        )
        full = Query([0] * model.card.window, [now()] * model.card.window, now(), 1, Eligibility(), 0, 0)
        for _ in range(2):  # The first run is slow. The second tells how long runs take.
            started = perf_counter()
            model.rank([full])
            self._seconds_a_query = perf_counter() - started

    async def recommend(self, history: History, at: int, wish: Wish) -> tuple[str, list[Listed]]:
        """The source, and the list."""
        query = self.model.query(history, at, wish)
        self._history_items.inc(query.events_read)
        if query.events_unknown:
            self._unknown_items.inc(query.events_unknown)
        if not query.items:
            return "popular", self.model.popular(query, history, wish)
        return "model", self.model.listed(await self._batcher.submit((query, perf_counter())), history, wish)

    async def _run(self, jobs: list[tuple[Query, float]]) -> Sequence[Ranking | Exception]:
        started, queries = perf_counter(), [query for query, _ in jobs]
        if self._predictable and self._seconds_a_query * len(queries) <= _LONGEST_RUN_ON_THE_LOOP:
            results = self._rank_apart_on_failure(queries)
        else:
            results = await asyncio.to_thread(self._rank_apart_on_failure, queries)
        labelled(self._metrics.stage_seconds, "queue").observe(started - jobs[0][1])
        labelled(self._metrics.stage_seconds, "model").observe(perf_counter() - started)
        self.recent_seconds.append(perf_counter() - jobs[0][1])
        labelled(self._metrics.batch_size, self.name).observe(len(queries))
        return results

    def _rank_apart_on_failure(self, queries: list[Query]) -> Sequence[Ranking | Exception]:
        started, cpu_started = perf_counter(), thread_time()
        try:
            rankings = self.model.rank(queries)
        except Exception as error:
            if len(queries) == 1:
                return [error]
            return [result for query in queries for result in self._rank_apart_on_failure([query])]
        # A thread's wait for the interpreter is no part of the model's cost, but a wait for a GPU is.
        spent = thread_time() - cpu_started if self._on_one_cpu else perf_counter() - started
        self._seconds_a_query += (spent / len(queries) - self._seconds_a_query) / 4
        return rankings
