"""From every item's score to a list: leave out what is not eligible, then take the best."""

from collections.abc import Sequence

import numpy as np

from nownext_core.retrieval.constraints import Constraints, mask_rows
from nownext_core.util.arrays import Floats, Ints

Ranking = list[tuple[int, float]]  # (item number, score), best first
_GROUPS, _LOWEST = 512, np.finfo(np.float32).min


def top_k(scores: Floats, k: int, constraints: Constraints) -> Ranking:
    """Overwrites the scores. Of equal scores, the lower item number comes first."""
    constraints.mask(scores)
    if constraints.bonus is not None:
        scores += constraints.bonus
    best = best_numbers(scores, k)
    return list(zip(best.tolist(), scores[best].tolist(), strict=True))


def top_k_of_rows(scores: Floats, n: Sequence[int], constraints: Sequence[Constraints]) -> list[Ranking]:
    """`top_k` of each row, in a few steps for all."""
    if len(n) == 1:
        return [top_k(scores[0], n[0], constraints[0])]
    mask_rows(scores, constraints)
    for row, own in enumerate(constraints):
        if own.bonus is not None:
            scores[row] += own.bonus
    rows, items = best_cells(scores, n)
    values = scores[rows, items]
    order = np.lexsort((items, -values, rows))
    pairs = list(zip(items[order].tolist(), values[order].tolist(), strict=True))
    edges = np.bincount(rows, minlength=len(n)).cumsum().tolist()
    return [pairs[start : min(start + count, end)] for start, end, count in zip([0, *edges], edges, n, strict=False)]


def best_cells(scores: Floats, n: Sequence[int]) -> tuple[Ints, Ints]:
    """(Rising rows, items) that hold at least each row's n best finite scores. It reads most scores only once."""
    batch, size = scores.shape
    if batch == 1 or size < 4 * _GROUPS or 4 * max(n) > _GROUPS:
        best = list(map(best_numbers, scores, n))
        return np.repeat(np.arange(batch), list(map(len, best))), np.concatenate(best)
    # An item's group is its number modulo _GROUPS. The n best items are in the n best groups.
    whole = size - size % _GROUPS
    of_groups = np.maximum.reduce(scores[:, :whole].reshape(batch, -1, _GROUPS), axis=1)
    np.maximum(of_groups[:, : size - whole], scores[:, whole:], out=of_groups[:, : size - whole])
    floors = np.maximum(np.sort(of_groups)[np.arange(batch), np.negative(n)], _LOWEST)
    rows, groups = np.divmod(np.flatnonzero(of_groups >= floors[:, None]), _GROUPS)
    items = groups[:, None] + np.arange(0, size, _GROUPS)
    found = scores.take(items + (rows * size)[:, None], mode="clip")
    kept = np.flatnonzero((found >= floors[rows, None]) & (items < size))
    return rows[kept // items.shape[1]], items.take(kept)


def best_numbers(scores: Floats, k: int) -> Ints:
    # The k-th best of some groups' best scores is a floor for the k-th best of all, and far cheaper to find.
    groups = 16 * k
    floor = -np.inf
    if len(scores) >= 4 * groups:
        best_of_groups = np.maximum.reduce(scores[: len(scores) - len(scores) % groups].reshape(-1, groups))
        best_of_groups.sort()
        floor = best_of_groups[-k]
    elif len(scores) >= 16 + 4 * k:
        floor = np.partition(scores, -k)[-k]
    contenders = (scores >= floor if floor > -np.inf else scores > floor).nonzero()[0]
    return contenders[(-scores[contenders]).argsort(kind="stable")[:k]]
