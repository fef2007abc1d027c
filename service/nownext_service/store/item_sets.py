"""Item sets, laid out so that a change costs what it changes, for the store and for every worker.

A set is a list of steps: the byte FE, then `+` or `-`, then each item id after the byte FF. A change is appended.
When the changes have outgrown the first step, the set is written anew, as another generation.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from nownext_core.api.changes import MAX_SET_SIZE, SetChange, set_too_large
from nownext_core.data.codec import FIELD, RECORD
from nownext_core.util.texts import text_order
from nownext_service.turns import aside

Step = tuple[bool, list[bytes]]  # Whether these items are members from now on.
_LEAST_ROOM = 1000
_IDS_AT_ONCE = 2000
_BYTES_AT_ONCE = 2**15


class Version(NamedTuple):
    """Within a generation, a set only grows longer."""

    generation: str
    length: int  # In bytes.

    def continues(self, earlier: "Version") -> bool:
        """A restored store can have a shorter one."""
        return self.generation == earlier.generation and self.length >= earlier.length


ABSENT = Version("", 0)


def pack_steps(steps: Iterable[Step]) -> bytes:
    parts = []
    for is_member, ids in steps:
        parts.append(FIELD + (b"+" if is_member else b"-"))
        parts += (RECORD + RECORD.join(ids[at : at + _IDS_AT_ONCE]) for at in range(0, len(ids), _IDS_AT_ONCE))
    return b"".join(parts)


def unpack_steps(packed: bytes) -> Iterator[Step]:
    """Yield a long step in parts, so that no one call keeps the GIL for long."""
    for step in packed.split(FIELD)[1:]:
        start = 1
        while start < len(step):
            end = step.find(RECORD, start + _BYTES_AT_ONCE)
            end = len(step) if end < 0 else end
            yield step[:1] == b"+", step[start + 1 : end].split(RECORD)
            start = end


def members_of(packed: bytes) -> list[bytes]:
    """Return them in the order in which they came."""
    members: dict[bytes, None] = {}
    for is_member, item_ids in unpack_steps(packed):
        for item_id in item_ids:  # One call for all would keep the GIL.
            if is_member:
                members[item_id] = None
            else:
                members.pop(item_id, None)
    return list(members)


def _in_order(packed: bytes) -> list[str]:
    """Each step is a loop of Python, because NumPy's would keep the GIL."""
    ids = np.fromiter((item_id.decode() for item_id in members_of(packed)), dtype=object)
    return [ids.item(place) for place in text_order(ids)]


class ItemSets(ABC):
    """Keeps the item sets. Each change is atomic, and harmless if it is repeated."""

    async def change(self, change: SetChange) -> None:
        name = change.name
        steps = await aside(change.steps)
        added = await aside(partial(pack_steps, steps))
        count = sum(len(item_ids) for _, item_ids in steps)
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
        return None if version == ABSENT else await aside(partial(_in_order, packed))

    async def _rewrite(self, name: str, packed: bytes, expected: Version | None) -> bool:
        members = await aside(partial(members_of, packed))
        if len(members) > MAX_SET_SIZE:
            raise set_too_large()
        room = min(MAX_SET_SIZE - len(members), max(len(members), _LEAST_ROOM))
        whole = await aside(partial(pack_steps, [(True, members)]))
        return await self._write(name, whole, secrets.token_hex(6), room, expected)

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
