"""The store on Redis: one server, a cluster, or a master behind sentinels."""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from typing import Any

from redis import exceptions
from redis.asyncio import RedisCluster

from nownext_core.catalogue import Catalogue, Item
from nownext_core.formats import require_known_format
from nownext_core.times import DAY
from nownext_service.store import redis_keys as keys
from nownext_service.store.base import (
    DEFAULT_CAP,
    FORMAT_VERSION,
    ITEMS_A_PAGE,
    POPULAR_DAYS,
    DailyCounts,
    Store,
    StoreError,
    StoreFullError,
    erasure_mark,
)
from nownext_service.store.history import History

Command = Sequence[object]


def script(name: str, script_keys: Sequence[str], arguments: Iterable[object]) -> Command:
    # EVAL, not EVALSHA: the script cache is lost on every restart and failover.
    return ("EVAL", _source(name), len(script_keys), *script_keys, *arguments)


@cache
def _source(name: str) -> bytes:
    return (files(__package__) / "lua" / f"{name}.lua").read_bytes()


def by_bucket(user_ids: Iterable[str]) -> dict[int, list[str]]:
    buckets = defaultdict(list)
    for user_id in user_ids:
        buckets[keys.bucket_of(user_id)].append(user_id)
    return buckets


@contextmanager
def _plain_errors() -> Iterator[None]:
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


class RedisStore(Store):
    def __init__(self, client: Any) -> None:
        self._client = client
        self._clustered = isinstance(client, RedisCluster)

    async def send(self, *commands: Command) -> list[Any]:
        """One round trip to each node."""
        with _plain_errors():
            if len(commands) == 1:
                return [await self._client.execute_command(*commands[0])]
            pipeline = self._client.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            replies: list[Any] = await pipeline.execute()
            return replies

    async def check(self) -> None:
        ((version, cap),) = await self.send(("HMGET", keys.META, "format_version", "cap"))
        if version is None:
            await self.send(("HSETNX", keys.META, "format_version", FORMAT_VERSION))
        require_known_format("The store", int(version or FORMAT_VERSION), FORMAT_VERSION)
        self.cap = int(cap or DEFAULT_CAP)

    async def set_cap(self, cap: int) -> None:
        await self.send(("HSET", keys.META, "cap", cap))
        self.cap = cap

    async def warnings(self) -> list[str]:
        with _plain_errors():
            memory = await self._client.info("memory")
        policy = memory.get("maxmemory_policy", "")
        if policy.startswith("allkeys") and memory.get("maxmemory"):
            return [f"Redis may evict histories: its maxmemory-policy is {policy}. Set it to noeviction."]
        return []

    async def histories(self, user_ids: Sequence[str]) -> list[History]:
        names = [keys.history(user_id) for user_id in user_ids]
        if self._clustered or not names:
            found = await self.send(*(("GET", name) for name in names))
        else:
            (found,) = await self.send(("MGET", *names))
        return [History(packed or b"") for packed in found]

    async def add(self, new: Mapping[str, History]) -> dict[str, str]:
        cap, buckets = await self.current_cap(), by_bucket(new)
        commands = [
            script(
                "add_events",
                [keys.erasures(bucket), *map(keys.history, users)],
                [cap, *(part for user in users for part in (erasure_mark(user), new[user].packed))],
            )
            for bucket, users in buckets.items()
        ]
        return {
            user: outcomes.decode()
            for users, reply in zip(buckets.values(), await self.send(*commands), strict=True)
            for user, outcomes in zip(users, reply, strict=True)
        }

    async def erase(self, user_id: str, time: int) -> None:
        touched = [keys.erasures(keys.bucket_of(user_id)), keys.history(user_id)]
        await self.send(script("erase", touched, [erasure_mark(user_id), time]))

    async def scan(self) -> AsyncIterator[dict[str, History]]:
        returned: set[int] = set()  # SCAN may return a key twice. Hashes take less room than the keys.
        page: list[str] = []
        with _plain_errors():
            async for key in self._client.scan_iter(keys.EVERY_HISTORY, count=1000):
                if (user_id := keys.user_of_history(key)) is not None and hash(key) not in returned:
                    returned.add(hash(key))
                    page.append(user_id)
                if len(page) == 500:
                    yield await self._page(page)
                    page = []
        if page:
            yield await self._page(page)

    async def _page(self, user_ids: list[str]) -> dict[str, History]:
        found = zip(user_ids, await self.histories(user_ids), strict=True)
        return {user_id: history for user_id, history in found if history.packed}

    async def put_items(self, items: Catalogue) -> None:
        arguments = []
        for item_id, item in items.items():
            values = (getattr(item, field) for field in keys.ITEM_FIELDS)
            arguments += [item_id, *("" if value is None else json.dumps(value) for value in values)]
        await self.send(script("put_items", [keys.ITEM_REVISIONS, *keys.ITEM_FIELDS.values()], arguments))

    async def changed_items(self, after: int) -> tuple[int, Catalogue]:
        newest, changed = await self.send(
            ("ZRANGE", keys.ITEM_REVISIONS, -1, -1, "WITHSCORES"),
            (
                "ZRANGEBYSCORE",
                keys.ITEM_REVISIONS,
                f"({after}",
                "+inf",
                "WITHSCORES",
                "LIMIT",
                0,
                ITEMS_A_PAGE,
            ),
        )
        if not changed:
            return int(newest[1]) if newest else 0, {}
        item_ids = changed[::2]
        columns = await self.send(*(("HMGET", key, *item_ids) for key in keys.ITEM_FIELDS.values()))
        return int(changed[-1]), {
            item_id.decode(): Item(**{f: json.loads(v) for f, v in zip(keys.ITEM_FIELDS, values, strict=True) if v})
            for item_id, *values in zip(item_ids, *columns, strict=True)
        }

    async def count_popular(self, counts: DailyCounts, *, add: bool) -> None:
        commands: list[Command] = []
        for day, items in counts.items():
            key = keys.popular(day)
            start = ("ZINCRBY", key) if add else ("ZADD", key, "GT")
            commands += [(*start, count, item_id) for item_id, count in items.items()]
            commands.append(("PEXPIREAT", key, (day + POPULAR_DAYS + 1) * DAY))
        await self.send(*commands)

    async def popular(self, days: Sequence[int], limit: int) -> DailyCounts:
        found = await self.send(*(("ZREVRANGE", keys.popular(day), 0, limit - 1, "WITHSCORES") for day in days))
        return {
            day: {item_id.decode(): int(count) for item_id, count in zip(pairs[::2], pairs[1::2], strict=True)}
            for day, pairs in zip(days, found, strict=True)
        }

    async def close(self) -> None:
        await self._client.aclose()
        if manager := getattr(getattr(self._client, "connection_pool", None), "sentinel_manager", None):
            for sentinel in manager.sentinels:
                await sentinel.aclose()
