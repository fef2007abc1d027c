"""Sending commands and scripts to Redis, whether or not it is a cluster."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, partial
from importlib.resources import files
from time import monotonic
from typing import Any, NamedTuple
from weakref import WeakSet

from redis.asyncio import RedisCluster
from redis.exceptions import ResponseError

from nownext_service.store.redis.clients import connect, disconnect
from nownext_service.store.redis.errors import FAILURES, is_moving, is_read_only, plain_errors
from nownext_service.store.redis.keys import Keys

Command = Sequence[object]
_JOBS_A_SCRIPT = 64  # Redis does nothing else while a script runs.
_SECONDS_BETWEEN_CLIENTS = 0.5
_LONGEST_MOVE_SECONDS = 20.0


class Job(NamedTuple):
    """One call of a script's function `each`, on keys of one bucket."""

    bucket: int
    keys: Sequence[str | bytes]
    arguments: Sequence[object]


def script(name: str, keys: Sequence[str | bytes], arguments: Iterable[object]) -> Command:
    # EVAL, not EVALSHA: the script cache is lost on every restart and failover.
    return ("EVAL", _source(name), len(keys), *keys, *arguments)


@cache
def _source(names: str) -> bytes:
    text = b"".join((files(__package__) / "lua" / f"{name}.lua").read_bytes() for name in names.split())
    return re.sub(rb"(?m)^ *(--.*)?", b"", text)  # It is sent with every call, so comments and indents stay here.


class RedisConnection:
    """Sends commands and scripts in few round trips, and follows failovers and moving keys."""

    def __init__(self, url: str, timeout: float, keys: Keys) -> None:
        self.keys = keys
        self._connect = partial(connect, url, timeout, self._on_connect)
        self._timeout = timeout
        self.breaks = 0  # Of connections. After one, a server that has restarted may be answering, or another server.
        self._connected: WeakSet[Any] = WeakSet()
        self.client = self._connect()
        self.clustered = isinstance(self.client, RedisCluster)
        self._renewed_at = self._moving_at = float("-inf")
        self._retired: dict[Any, asyncio.Task[None]] = {}

    async def _on_connect(self, socket: Any) -> None:
        await socket.on_connect()
        self.breaks += socket in self._connected
        self._connected.add(socket)

    @property
    def keys_are_moving(self) -> bool:
        return monotonic() < self._moving_at + self._timeout

    async def send(self, *commands: Command) -> list[Any]:
        """One round trip to each node. Every command must be harmless if it runs twice."""
        with plain_errors():
            if self.clustered:
                return await self._send_to_cluster(commands)
            try:
                return await self._exchange(commands)
            except ResponseError as error:
                if not is_read_only(error):
                    raise
            await self.renew()  # The address may lead to a new master, while our connections stay with the old one.
            return await self._exchange(commands)

    async def _send_to_cluster(self, commands: Sequence[Command]) -> list[Any]:
        replies: list[Any] = [None] * len(commands)
        waiting, deadline = list(range(len(commands))), monotonic() + _LONGEST_MOVE_SECONDS
        while True:
            try:
                found = await self._exchange([commands[position] for position in waiting], raise_on_error=False)
            except FAILURES as error:
                self.breaks += not is_moving(error)
                found = [error] * len(waiting)
            for position, reply in zip(waiting, found, strict=True):
                replies[position] = reply
            if not (waiting := [position for position in waiting if isinstance(replies[position], Exception)]):
                return replies
            for position in waiting:
                if not is_moving(replies[position]) or monotonic() > deadline:
                    raise replies[position]
            self._moving_at = monotonic()
            await asyncio.sleep(0.02)

    async def _exchange(self, commands: Sequence[Command], raise_on_error: bool = True) -> list[Any]:
        if len(commands) == 1:
            return [await self.client.execute_command(*commands[0])]
        pipeline = self.client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        replies: list[Any] = await pipeline.execute(raise_on_error)
        return replies

    async def renew(self) -> None:
        """Start again from the URL, with new connections."""
        if monotonic() < self._renewed_at + _SECONDS_BETWEEN_CLIENTS:
            return
        self._renewed_at, new = monotonic(), self._connect()
        if self.clustered:
            await new.initialize()  # If that fails, the addresses that we know are still the better guess.
        old, self.client = self.client, new
        self.breaks += 1
        self._retired[old] = asyncio.create_task(self._close_later(old))

    async def _close_later(self, client: Any) -> None:
        await asyncio.sleep(2 * self._timeout)  # Calls in flight finish first.
        await disconnect(client)
        del self._retired[client]

    async def close(self) -> None:
        for task in self._retired.values():
            task.cancel()
        for client in (self.client, *self._retired):
            await disconnect(client)

    async def for_each(self, name: str, jobs: Sequence[Job]) -> list[Any]:
        """Each job's reply. Jobs share scripts: in a cluster, only those of one bucket can."""
        groups = defaultdict(list)
        for position, job in enumerate(jobs):
            groups[position // _JOBS_A_SCRIPT, job.bucket if self.clustered else 0].append(position)
        commands = [
            script(
                f"{name} for_each",
                [key for position in group for key in jobs[position].keys],
                [len(group), *(argument for position in group for argument in jobs[position].arguments)],
            )
            for group in groups.values()
        ]
        replies: list[Any] = [None] * len(jobs)
        for group, found in zip(groups.values(), await self.send(*commands), strict=True):
            for position, reply in zip(group, found, strict=True):
                replies[position] = reply
        return replies
