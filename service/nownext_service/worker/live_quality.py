"""Keeping the figures of live quality up to date, for GET /quality and for Prometheus."""

import asyncio
from contextlib import suppress
from datetime import date
from functools import partial
from time import monotonic

from nownext_core.api.quality import Quality
from nownext_core.data.times import now
from nownext_service.journal.files import date_of
from nownext_service.journal.quality import change_in_hits, updated
from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.store.base import StoreFullError, StoreReadOnlyError
from nownext_service.store.link import StoreLink
from nownext_service.worker.journaling import Journaling

_DOCUMENT = "quality"  # The days that are final.
_FIRST_PAUSE = 4.0
_USUAL_PAUSE = 60.0
_PAUSE_FOR_A_SECOND_OF_WORK = 100
_LISTS_TO_COUNT_ON_DEMAND = 100_000


class LiveQuality:
    """Works the figures out from the journal, in a hundredth of a core at most."""

    def __init__(self, link: StoreLink, journaling: Journaling, registry: ModelRegistry, metrics: Metrics) -> None:
        self._link = link
        self._journaling = journaling
        self._registry = registry
        self._metrics = metrics
        self._lock = asyncio.Lock()
        self._quality = Quality()
        self._erasures_seen = 0
        self._pause = _FIRST_PAUSE
        self._due = monotonic() + _FIRST_PAUSE

    async def current(self) -> Quality:
        """Return the figures. Where they are costly, those of the last refresh do, unless a user was erased since."""
        async with self._lock:
            if self._journaling.journals:
                await self._journaling.for_reading()
            is_costly = sum(row.replies for row in self._quality.days if not row.final) > _LISTS_TO_COUNT_ON_DEMAND
            if not is_costly or self._erasures_seen != self._journaling.erasures_seen:
                await self._refresh()
            return self._quality

    async def refresh_if_due(self) -> None:
        """A new worker refreshes soon, and then less and less often."""
        if monotonic() >= self._due:
            async with self._lock:
                started = monotonic()
                self._pause = min(2 * self._pause, _USUAL_PAUSE)
                try:
                    await self._refresh()
                finally:
                    self._due = monotonic() + max(self._pause, _PAUSE_FOR_A_SECOND_OF_WORK * (monotonic() - started))

    async def _refresh(self) -> None:
        documents = self._link.store.documents
        revision, text = await self._link.call(partial(documents.read, _DOCUMENT))
        quality = known = Quality.model_validate_json(text or "{}")
        erasures_seen = self._journaling.erasures_seen
        if journal := self._journaling.journal:
            family_ids = self._registry.catalogue_with_families().family_ids
            quality = await self._journaling.report_slowly(journal, partial(updated, known, family_ids=family_ids))
        final = Quality(days=[row for row in quality.days if row.final])
        if final != known:
            with suppress(StoreFullError, StoreReadOnlyError):
                await self._link.call(partial(documents.write, _DOCUMENT, final.model_dump_json(), revision))
        self._quality = quality
        self._erasures_seen = erasures_seen
        self._set_gauges(quality, date_of(now()))

    def _set_gauges(self, quality: Quality, today: date) -> None:
        newest = {(row.model, row.scenario or ""): row for row in quality.days}
        for labels, row in newest.items():
            is_today = row.day == today
            self._metrics.hit_share.labels(*labels).set((row.hit_share or 0) * is_today)
            self._metrics.coverage.labels(*labels).set(row.coverage * is_today)
            self._metrics.fallback_share.labels(*labels).set(row.fallback_share * is_today)
            self._metrics.hit_change.labels(*labels).set(change_in_hits(quality, row) if is_today else 1)
