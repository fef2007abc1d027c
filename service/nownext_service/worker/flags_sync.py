"""Deciding whose --model and --weight flags are in force, where the servers of one store have different ones."""

from time import monotonic

from nownext_service.deployment.document import Deployment
from nownext_service.deployment.flags import Flags
from nownext_service.logs import log
from nownext_service.models.status import WorkerStatus, read_statuses
from nownext_service.store.link import StoreLink
from nownext_service.worker.deployment_sync import DeploymentSync

_RESTART_SECONDS = 10  # A server that is back within this time has not left.


class FlagsSync:
    """Keeps the deployment's list of flags equal to those of the running servers.

    The oldest are in force. So a second `serve`, or an old replica that restarts, changes nothing for the others.
    """

    def __init__(self, worker: str, link: StoreLink, deployment: DeploymentSync) -> None:
        self._worker = worker
        self._link = link
        self._deployment = deployment
        self._own = deployment.flags
        self._last_seen: dict[str, float] = {}  # By the flags as JSON.
        self._first_clocks: dict[str, int | None] = {}  # By worker.
        self.is_decided = False  # Whether this worker has learned which flags are in force.

    async def refresh(self) -> None:
        listed = self._deployment.current.flags
        if listed == [self._own]:
            self._last_seen.clear()
            self.is_decided = True
            return
        statuses = await self._link.call(lambda: read_statuses(self._link.store))
        if not any(status.worker == self._worker for status in statuses):
            self._last_seen.clear()  # The store has lost or refused statuses, so it cannot tell who has left.
            self.is_decided |= self._link.problem is not None
            return
        gone = [flags for flags in listed if self._has_left(flags, statuses)]

        def change(deployment: Deployment) -> None:
            deployment.list_flags(self._own, gone)

        if gone or self._own not in listed:
            await self._deployment.change(change)
        if not self.is_decided:
            self._decide(statuses)

    def _has_left(self, flags: Flags, statuses: list[WorkerStatus]) -> bool:
        key = flags.model_dump_json()
        if any(status.flags == flags for status in statuses):
            self._last_seen[key] = monotonic()
            return False
        # A worker that is still starting takes the place of the stopped ones at once.
        return not self.is_decided or monotonic() - self._last_seen.setdefault(key, monotonic()) > _RESTART_SECONDS

    def _decide(self, statuses: list[WorkerStatus]) -> None:
        """Wait for a sign of life from a server with other flags, because a killed one's status stays for a while."""
        in_force = next(iter(self._deployment.current.flags), None)
        if in_force == self._own:
            self.is_decided = True
            return
        for status in statuses:
            if status.flags == in_force and self._first_clocks.setdefault(status.worker, status.clock) != status.clock:
                self.is_decided = True
                log.warning("A running server has other --model or --weight flags. They stay in force until it stops")
                return
