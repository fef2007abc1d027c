"""Sending commands and scripts to Redis, whether or not it is a cluster."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from redis import exceptions
from redis.asyncio import RedisCluster

from nownext_service.store.base import StoreError, StoreFullError

Command = Sequence[object]
_JOBS_A_SCRIPT = 64  # Redis does nothing else while a script runs.


class Job(NamedTuple):
    """One call of a script's function `each`, on keys of one bucket."""

    bucket: int
    keys: Sequence[str]
    arguments: Sequence[object]


def script(name: str, keys: Sequence[str], arguments: Iterable[object]) -> Command:
    # EVAL, not EVALSHA: the script cache is lost on every restart and failover.
    return ("EVAL", _source(name), len(keys), *keys, *arguments)


@cache
def _source(names: str) -> bytes:
    text = b"".join((files(__package__) / "lua" / f"{name}.lua").read_bytes() for name in names.split())
    return re.sub(rb"(?m)^ *(--.*)?", b"", text)  # It is sent with every call, so comments and indents stay here.


@contextmanager
def plain_errors() -> Iterator[None]:
    # redis-py's messages can quote a command, and so a user id. Only the kind of failure is passed on.
    try:
        yield
    except exceptions.OutOfMemoryError:
        raise StoreFullError("Redis is full. Raise its maxmemory, or lower the history cap.") from None
    except (exceptions.AuthenticationError, exceptions.NoPermissionError):
        raise StoreError("Redis refused the user or the password. Check --store.") from None
    except (exceptions.RedisError, exceptions.RedisClusterException, OSError) as error:
        if isinstance(error, exceptions.MovedError):
            raise StoreError("This Redis is a cluster. Start --store with redis+cluster://.") from None
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise StoreError("Redis's certificate is not trusted. Add ?ssl_ca_certs=FILE to --store.") from None
        if "MISCONF" in str(error):
            raise StoreFullError("Redis cannot write to its disk. See its log.") from None
        raise StoreError(
            f"Redis did not answer ({type(error).__name__}). Check that it is running, and check --store."
        ) from None


class RedisConnection:
    """Sends commands and scripts in few round trips, and turns Redis's errors into ours."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self.clustered = isinstance(client, RedisCluster)

    async def send(self, *commands: Command) -> list[Any]:
        """One round trip to each node."""
        with plain_errors():
            if len(commands) == 1:
                return [await self.client.execute_command(*commands[0])]
            pipeline = self.client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            replies: list[Any] = await pipeline.execute()
            return replies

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
