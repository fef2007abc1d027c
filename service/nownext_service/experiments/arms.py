"""Which arm of an experiment a user is in."""

import hashlib
import math
from collections.abc import Mapping


def choose_arm(experiment: str, weights: Mapping[str, float], user_id: str) -> str:
    """Weighted rendezvous hashing: the same on every replica, and a new weight moves as few users as it can.

    Users in running experiments depend on this function's every bit.
    """

    def draw(arm: str) -> float:
        key = b"\xff".join((experiment.encode(), arm.encode(), user_id.encode()))
        bits = int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 12
        return weights[arm] / -math.log((bits + 0.5) / 2**52)

    return max(weights, key=draw) if len(weights) > 1 else next(iter(weights))
