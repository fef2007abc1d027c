"""Which arm of an experiment a user is in. Users in running experiments depend on these functions' every bit."""

import hashlib
import math
from collections.abc import Mapping
from typing import NamedTuple

_SAME_SHARE = 1e-9


class Move(NamedTuple):
    """What new weights do to the arms."""

    leaving: dict[str, float]  # The share of its users that each arm loses.
    growth: dict[str, float]

    @classmethod
    def between(cls, before: Mapping[str, float], after: Mapping[str, float]) -> "Move":
        old, new = (
            {arm: weight / sum(weights.values()) for arm, weight in weights.items()} for weights in (before, after)
        )
        changes = {arm: new.get(arm, 0) - old.get(arm, 0) for arm in old | new}
        leaving = {arm: -change / old[arm] for arm, change in changes.items() if change < -_SAME_SHARE}
        leaving |= {arm: 1.0 for arm, share in old.items() if share and not new.get(arm)}
        return cls(leaving, {arm: change for arm, change in changes.items() if change > _SAME_SHARE} or new)


def choose_arm(experiment: str, weights: Mapping[str, float], user_id: str) -> str:
    """Weighted rendezvous hashing: the same on every replica."""

    def draw(arm: str) -> float:
        return weights[arm] / -math.log(_uniform(experiment, arm, user_id))

    return max(weights, key=draw) if len(weights) > 1 else next(iter(weights))


def after_moves(experiment: str, arm: str, moves: Mapping[int, Move], user_id: str) -> str:
    """`moves` are by phase. A user moves only from an arm that shrank, and only to one that grew."""
    for phase, (leaving, growth) in moves.items():
        if arm in leaving and _uniform(f"{experiment}:{phase}", "", user_id) < leaving[arm]:
            arm = choose_arm(f"{experiment}:{phase}", growth, user_id)
    return arm


def _uniform(experiment: str, arm: str, user_id: str) -> float:
    key = b"\xff".join((experiment.encode(), arm.encode(), user_id.encode()))
    return ((int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 12) + 0.5) / 2**52
