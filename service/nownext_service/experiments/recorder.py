"""Exposures on their way to the store. A reply never waits for them."""

import asyncio
import secrets
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from nownext_core.data.codec import RECORD
from nownext_core.data.times import CLOCK_LEAD, SECOND
from nownext_service import limits
from nownext_service.experiments.routing import Routing
from nownext_service.metrics import Metrics
from nownext_service.store.base import StoreError
from nownext_service.store.link import StoreLink
from nownext_service.store.outcomes import Exposure

_EXPOSURES_A_CALL = 512
_ITEMS_OF_A_LIST = 100  # Longer lists are for re-ranking, and no user sees their end.


@dataclass
class _Batch:
    experiment: str
    sequence: int
    exposures: list[Exposure] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)


class Recorder:
    """Collects exposures, and writes them to the store in batches."""

    def __init__(self, link: StoreLink, metrics: Metrics) -> None:
        self._link, self._metrics = link, metrics
        self._writer, self._sequence = secrets.token_hex(6), 0
        self._batches: deque[_Batch] = deque()
        self._filling: _Batch | None = None
        self._waiting = 0
        self._lock = asyncio.Lock()

    def record(
        self, routing: Routing, arm: str, user_id: str, source: str, item_ids: list[str], sent: int, newest: int
    ) -> None:
        if routing.id is None:
            return
        if self._waiting >= limits.WAITING_EXPOSURES:
            self._metrics.lost_exposures.inc()
            return
        batch = self._filling
        if batch is None or batch.experiment != routing.id or len(batch.exposures) >= _EXPOSURES_A_CALL:
            self._sequence += 1
            batch = self._filling = _Batch(routing.id, self._sequence)
            self._batches.append(batch)
        time, cell = sent // SECOND * SECOND, routing.cells[arm]  # Many callers stamp events in whole seconds.
        if time <= newest <= time + CLOCK_LEAD:
            time = newest + 1
        listed = item_ids[:_ITEMS_OF_A_LIST] if routing.keeps_shown else ()
        shown = RECORD.join([b"", *map(str.encode, listed)])
        batch.exposures.append(Exposure(user_id, cell, time, max(time, sent) + routing.wait, shown))
        batch.counts[f"{cell}:requests"] += 1
        if source in ("popular", "degraded"):
            batch.counts[f"{cell}:{source}"] += 1
        self._waiting += 1

    async def try_flush(self) -> None:
        with suppress(StoreError):  # A full store can still be read.
            await self.flush()

    async def flush(self) -> None:
        """A batch that fails stays first in the queue, unchanged, so that sending it again counts nothing twice."""
        outcomes = self._link.store.outcomes
        async with self._lock:
            if self._link.failure:
                return
            self._filling = None
            for _ in range(len(self._batches)):
                batch = self._batches[0]
                await self._link.call(partial(outcomes.expose, batch.experiment, batch.exposures))
                await self._link.call(
                    partial(outcomes.count, batch.experiment, batch.counts, self._writer, batch.sequence)
                )
                self._waiting -= len(self._batches.popleft().exposures)
