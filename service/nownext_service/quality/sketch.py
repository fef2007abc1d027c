"""One day of one model and scenario, in a bounded form that workers can merge in any order, and twice.

A set is kept as its smallest hashes. Those are a fair sample of it, and how small they are tells its size.
"""

import heapq
from collections.abc import Iterable, Set

from pydantic import BaseModel

from nownext_core.data.recent import user_mark

KEPT = 2000
HASHES = 2**32
_HASH_DIGITS = 8


def hash_of(text: str) -> int:
    return hash_of_record(user_mark(text))


def hash_of_record(record: bytes) -> int:
    """Return the hash of the user whom a recent record is about."""
    return int(record[:_HASH_DIGITS], 16)


def smallest(*hashes: Iterable[int]) -> list[int]:
    return heapq.nsmallest(KEPT, set[int]().union(*hashes))


def size_of(kept: list[int], *, is_sample: bool = False) -> int:
    """Exact for small sets, and within about 2% for large ones."""
    if len(kept) == KEPT or (is_sample and kept):
        return round((len(kept) - 1) * HASHES / (kept[-1] + 1))
    return len(kept)


class Sketch(BaseModel):
    """Who was served, who of those then acted on a shown item, and what was shown."""

    users: list[int] = []
    hits: list[int] = []
    items: list[int] = []
    replies: dict[str, tuple[int, int]] = {}  # By worker: all of them, and the fallbacks.
    is_sample: bool = False  # Whether `users` was full before erased users were taken out.

    def merged(self, other: "Sketch") -> "Sketch":
        users = smallest(self.users, other.users)
        hits = sorted({*self.hits, *other.hits}.intersection(users))
        return Sketch(
            users=users,
            hits=hits,
            items=smallest(self.items, other.items),
            replies=self.replies | other.replies,
            is_sample=self.is_sample or other.is_sample,
        )

    def without(self, erased: Set[int]) -> "Sketch":
        if erased.isdisjoint(self.users):
            return self
        return Sketch(
            users=[user for user in self.users if user not in erased],
            hits=[user for user in self.hits if user not in erased],
            items=self.items,
            replies=self.replies,
            is_sample=self.is_sample or len(self.users) == KEPT,
        )
