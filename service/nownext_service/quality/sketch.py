"""One day of one model and scenario, in a bounded form that workers can merge in any order, and twice.

A set is kept as its smallest hashes. Those are a fair sample of it, and how small they are tells its size.
"""

import heapq
from collections.abc import Iterable

from pydantic import BaseModel

KEPT = 2000
HASHES = 2**32


def smallest(*hashes: Iterable[int]) -> list[int]:
    return heapq.nsmallest(KEPT, set[int]().union(*hashes))


def size_of(kept: list[int]) -> int:
    """Exact for small sets, and within about 2% for large ones."""
    return len(kept) if len(kept) < KEPT else round((KEPT - 1) * HASHES / (kept[-1] + 1))


class Sketch(BaseModel):
    """Who was served, who of those then met a shown item, and what was shown."""

    users: list[int] = []
    hits: list[int] = []
    items: list[int] = []
    replies: dict[str, tuple[int, int]] = {}  # By worker: all of them, and the fallbacks.

    def merged(self, other: "Sketch") -> "Sketch":
        users = smallest(self.users, other.users)
        hits = sorted({*self.hits, *other.hits}.intersection(users))
        return Sketch(
            users=users, hits=hits, items=smallest(self.items, other.items), replies=self.replies | other.replies
        )
