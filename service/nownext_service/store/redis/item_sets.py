"""Item sets on Redis: a string for each, and an index of their versions."""

from collections.abc import Mapping

from nownext_core.api.changes import MAX_SETS, too_many_sets
from nownext_service.store.documents import new_revision
from nownext_service.store.item_sets import ItemSets, Version
from nownext_service.store.redis.connection import Job, RedisConnection, script


class RedisItemSets(ItemSets):
    """ItemSets on Redis."""

    def __init__(self, connection: RedisConnection) -> None:
        self._keys = connection.keys
        self._connection, self._send = connection, connection.send

    async def versions(self, unless: int | None = None) -> tuple[int, dict[str, Version] | None]:
        if (revision := int((await self._send(("GET", self._keys.sets_revision)))[0] or 0)) == unless:
            return revision, None
        (pairs,) = await self._connection.for_each("read_hash", [Job(0, [self._keys.sets], ())])
        entries = zip(pairs[::2], map(bytes.split, pairs[1::2]), strict=True)
        return revision, {name.decode(): Version(entry[0].decode(), int(entry[1])) for name, entry in entries}

    async def read(self, known: Mapping[str, Version]) -> list[tuple[Version, bytes]]:
        jobs = [
            Job(0, [self._keys.sets, self._keys.item_set(name)], (name, *version)) for name, version in known.items()
        ]
        found = await self._connection.for_each("read_set", jobs)
        return [(Version(generation.decode(), int(length)), packed) for generation, length, packed in found]

    async def delete(self, name: str) -> bool:
        return await self._change(name, "delete")

    async def _append(self, name: str, packed: bytes, count: int) -> bool:
        return await self._change(name, "append", packed, count)

    async def _write(self, name: str, packed: bytes, generation: str, room: int, expected: Version | None) -> bool:
        condition = "any" if expected is None else f"{expected.generation} {expected.length}"
        return await self._change(name, "write", packed, f"{generation} {len(packed)} {room}", condition, MAX_SETS)

    async def _change(self, name: str, *action: object) -> bool:
        touched = [self._keys.sets, self._keys.sets_revision, self._keys.item_set(name)]
        (done,) = await self._send(script("change_set", touched, [new_revision(), name, *action]))
        if done < 0:
            raise too_many_sets()
        return bool(done)
