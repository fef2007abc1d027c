"""Item sets, laid out so that a change costs what it changes, for the store and for every worker.

A set is a list of steps: the byte FE, then `+` or `-`, then each item id after the byte FF. A change is appended.
When the changes have outgrown the first step, the set is written anew, as another generation.
"""

import asyncio
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from nownext_core.api.changes import MAX_SET_SIZE, SetChange, set_too_large
from nownext_core.data.codec import FIELD, RECORD

Step = tuple[bool, list[bytes]]  # Whether these items are members from now on.
_LEAST_ROOM = 1000


class Version(NamedTuple):
    """Within a generation, a set only grows longer."""

    generation: str
    length: int  # In bytes.

    def continues(self, earlier: "Version") -> bool:
        """A restored store can have a shorter one."""
        return self.generation == earlier.generation and self.length >= earlier.length


ABSENT = Version("", 0)


def pack_steps(steps: Iterable[Step]) -> bytes:
    return b"".join(RECORD.join([FIELD + (b"+" if is_member else b"-"), *ids]) for is_member, ids in steps)


def unpack_steps(packed: bytes) -> list[Step]:
    return [(step[:1] == b"+", step.split(RECORD)[1:]) for step in packed.split(FIELD)[1:]]


def members_of(packed: bytes) -> list[bytes]:
    members: set[bytes] = set()
    for is_member, item_ids in unpack_steps(packed):
        (members.update if is_member else members.difference_update)(item_ids)
    return sorted(members)


class ItemSets(ABC):
    """Keeps the item sets. Each change is atomic, and harmless if it is repeated."""

    async def change(self, change: SetChange) -> None:
        name, steps = change.name, change.steps()
        added, count = pack_steps(steps), sum(len(item_ids) for _, item_ids in steps)
        if change.items is not None:
            await self._rewrite(name, added, None)
            return
        while not await self._append(name, added, count):
            ((version, packed),) = await self.read({name: ABSENT})
            if await self._rewrite(name, packed + added, version):
                return

    async def members(self, name: str) -> list[str] | None:
        """In order of their ids. None if there is no such set."""
        ((version, packed),) = await self.read({name: ABSENT})
        return None if version == ABSENT else list(map(bytes.decode, await asyncio.to_thread(members_of, packed)))

    async def _rewrite(self, name: str, packed: bytes, expected: Version | None) -> bool:
        members = await asyncio.to_thread(members_of, packed)
        if len(members) > MAX_SET_SIZE:
            raise set_too_large()
        room = min(MAX_SET_SIZE - len(members), max(len(members), _LEAST_ROOM))
        return await self._write(name, pack_steps([(True, members)]), secrets.token_hex(6), room, expected)

    @abstractmethod
    async def versions(self, unless: int | None = None) -> tuple[int, dict[str, Version] | None]:
        """The revision of all sets, and each one's version unless that revision is the one given."""

    @abstractmethod
    async def read(self, known: Mapping[str, Version]) -> list[tuple[Version, bytes]]:
        """Each set's version, and its steps after the known one. Of another generation, all of its steps."""

    @abstractmethod
    async def delete(self, name: str) -> bool:
        """Whether it was there."""

    @abstractmethod
    async def _append(self, name: str, packed: bytes, count: int) -> bool:
        """Only if the set exists, and has room for so many more ids."""

    @abstractmethod
    async def _write(self, name: str, packed: bytes, generation: str, room: int, expected: Version | None) -> bool:
        """Only if it has the expected version, where one is given. One set too many raises FieldError."""
