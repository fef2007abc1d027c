"""Removing users who have been idle for long, for `serve --expire-idle`."""

from contextlib import suppress
from time import monotonic

from nownext_core.data.times import HOUR, SECOND, now
from nownext_service.deployment.document import read_deployment
from nownext_service.experiments.attribution import settle
from nownext_service.experiments.clock import cautious_now
from nownext_service.experiments.measuring import FamilyOf
from nownext_service.logs import log
from nownext_service.metrics import Metrics
from nownext_service.store.base import StoreFullError
from nownext_service.store.link import StoreLink

_DOCUMENT = "expiry"  # Its text is the time at which the last sweep began.


class Expiry:
    """Goes through the store now and then. Whichever worker comes first does it."""

    def __init__(self, link: StoreLink, idle: int | None, family_of: FamilyOf, metrics: Metrics) -> None:
        self._link, self._idle, self._metrics = link, idle, metrics
        self._family_of = family_of
        self._next_look = 0.0

    async def sweep_if_due(self) -> None:
        if self._idle is None or self._link.problem not in (None, "full") or monotonic() < self._next_look:
            return
        documents, interval = self._link.store.documents, min(self._idle // 10, 6 * HOUR)
        revision, began = await self._link.call(lambda: documents.read(_DOCUMENT))
        if abs(now() - int(began or 0)) < interval:
            return
        with suppress(StoreFullError):  # A sweep frees room.
            if not await self._link.call(lambda: documents.write(_DOCUMENT, str(now()), revision)):
                return
        self._next_look = monotonic() + interval / SECOND
        await self._sweep(self._idle)

    async def _sweep(self, idle: int) -> None:
        store = self._link.store
        time, (_, deployment) = await cautious_now(store), await read_deployment(store)
        for experiment in deployment.experiments:  # An outcome is read from the history, so that has to wait for it.
            await settle(store, experiment, self._family_of)
            if experiment.ended is None or time < experiment.ended + experiment.goal.wait:
                idle = max(idle, experiment.goal.wait)
        users = await store.expire(time - idle)
        for experiment in deployment.experiments:
            await store.outcomes.expire(experiment.id, time - idle)
        self._metrics.expired_users.inc(users)
        if users:
            log.info("Removed the histories of %d idle users", users)
