"""From every item's score to a list: leave out what is not eligible, then take the best."""

from collections.abc import Sequence

import numpy as np

from nownext_core.retrieval.cells import Best, Rounding, best_cells
from nownext_core.retrieval.constraints import Constraints, add_bonus_to_cells, mask_rows
from nownext_core.util.arrays import Floats, Ints, split_list

Ranking = list[tuple[int, float]]  # (item number, score), best first


def top_k(scores: Floats, k: int, constraints: Constraints) -> Ranking:
    """Overwrites the scores. Of equal scores, the lower item number comes first."""
    constraints.mask(scores)
    if constraints.bonus is not None:
        scores += constraints.bonus
    best = best_numbers(scores, k)
    return list(zip(best.tolist(), scores[best].tolist(), strict=True))


def top_k_of_rows(
    scores: Floats, n: Sequence[int], constraints: Sequence[Constraints], rounding: Rounding | None = None
) -> list[Ranking]:
    """`top_k` of each row, in a few steps for all."""
    mask_rows(scores, constraints)
    return rankings_in(best_cells(scores, np.array(n), add_bonus(scores, constraints, rounding)))


def rankings_in(best: Best) -> list[Ranking]:
    _, items, scores, lengths = best
    return split_list(list(zip(items.tolist(), scores.tolist(), strict=True)), lengths)


def add_bonus(scores: Floats, constraints: Sequence[Constraints], rounding: Rounding | None) -> Rounding | None:
    """Add each row's bonus in place, and return the rounding of the sums."""
    boosted = [(row, own.bonus) for row, own in enumerate(constraints) if own.bonus is not None]
    for row, bonus in boosted:
        scores[row] += bonus
    if not (boosted and rounding):
        return rounding

    def exact(rows: Ints, items: Ints) -> Floats:
        found = rounding.exact(rows, items)
        add_bonus_to_cells(constraints, rows, items, found)
        return found

    return Rounding(rounding.errors, exact)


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
