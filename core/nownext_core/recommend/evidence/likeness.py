"""How alike items are, by the tokens and prices that the catalogue has now."""

import math

import numpy as np

from nownext_core.filters.tokens import KIND_BITS, KINDS, WORD, TokenArrays
from nownext_core.model.attributes import TOKENS_AN_ITEM
from nownext_core.recommend.evidence.found import Found, Scratch, highest, no_evidence
from nownext_core.recommend.evidence.view import LiveArrays, visible_visits
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import compiled, inlined
from nownext_core.util.sorted_lists import KEY

PRICE = KIND_COUNT = len(KINDS)
TASTE_COLUMNS = KIND_COUNT + 2 * WORD
_EVENTS_FOR_TASTE = 400
_KIND_MASK = 2**KIND_BITS - 1


@compiled
def find_like_items(
    tokens: TokenArrays, live: LiveArrays, cutoffs: Ints, subjects: Ints, most: int, places: Scratch
) -> Found:
    """Return items that share tokens with `subjects` [requests, n], in which -1 is none. The cell is the subject.

    For each subject, `most` items are read: those of its rarest tokens, and of a common token the last rows.
    The values are the share of the subject's weight that was found, and that times a guess of the item's appeal.
    """
    found = no_evidence(len(subjects), subjects.size * most)
    weights = np.zeros(TOKENS_AN_ITEM, dtype=np.float32)
    size = 0
    for request, cutoff in enumerate(cutoffs):
        for cell, subject in enumerate(subjects[request]):
            if not 0 <= subject < len(tokens.of_items):
                continue
            total = 0.0
            for slot, token in enumerate(tokens.of_items[subject]):
                weights[slot] = _weight(tokens, token)
                total += float(weights[slot])
            first = size
            left = most
            for slot in highest(weights, TOKENS_AN_ITEM):
                start, end, _ = tokens.items.spans[tokens.of_items[subject, slot] >> KIND_BITS]
                start = max(start, end - left)
                left -= end - start
                for at in range(end - 1, start - 1, -1):
                    item = tokens.items.rows[at, KEY]
                    if not places[item]:
                        found.items[size] = item
                        found.cells[size] = cell
                        found.values[size, 0] = 0
                        size += 1
                        places[item] = size
                    found.values[places[item] - 1, 0] += weights[slot] / total
            own_price, own_inverse = _squared_price(tokens, subject)
            for piece in range(first, size):
                item = found.items[piece]
                places[item] = 0
                start, end = visible_visits(live, item, cutoff)
                visits = min(end - start, 20)
                price, inverse = _squared_price(tokens, item)
                appeal = 1 + min(price * own_inverse, inverse * own_price) + 3 * visits / (visits + 2)
                found.values[piece, 1] = found.values[piece, 0] * appeal
        found.edges[request + 1] = size
    return found


@compiled
def compare(tokens: TokenArrays, edges: Ints, items: Ints, subjects: Ints, holders: Scratch) -> Floats:
    """Return [items, kinds + 1, n]: each item's cosines with its request's `subjects` [requests, n], and last the
    likeness of their prices. Request r has the items from edges[r] up to edges[r + 1]. n is 30 at most.
    """
    count = subjects.shape[1]
    likeness = np.zeros((len(items), KIND_COUNT + 1, count), dtype=np.float32)
    scales = np.zeros((KIND_COUNT, count), dtype=np.float32)  # One over the length of each subject's vectors.
    squares = np.zeros(KIND_COUNT, dtype=np.float32)
    prices = np.zeros((2, count), dtype=np.float32)  # The square of each subject's, and one over that.
    for request in range(len(subjects)):
        used = 0
        for column, subject in enumerate(subjects[request]):
            prices[0, column], prices[1, column] = _squared_price(tokens, subject)
            if 0 <= subject < len(tokens.of_items):
                used = column + 1
                _sum_squares(tokens, subject, squares)
                for kind in range(KIND_COUNT):
                    scales[kind, column] = 1 / math.sqrt(squares[kind])
                for slot in range(TOKENS_AN_ITEM):
                    holders[tokens.of_items[subject, slot] >> KIND_BITS] |= 1 << column
        for place in range(edges[request], edges[request + 1]):
            item = items[place]
            if item >= len(tokens.of_items):
                continue
            for kind in range(KIND_COUNT):
                squares[kind] = 1e-6
            for slot in range(TOKENS_AN_ITEM):
                token = tokens.of_items[item, slot]
                if not token:
                    break
                kind = token & _KIND_MASK
                square = _weight(tokens, token) ** 2
                squares[kind] += square
                held = holders[token >> KIND_BITS]
                for column in range(used if held else 0):
                    likeness[place, kind, column] += square * np.float32(held >> column & 1)
            for kind in range(KIND_COUNT):
                scale = np.float32(1) / np.sqrt(squares[kind])
                for column in range(used):
                    likeness[place, kind, column] *= scale * scales[kind, column]
            price, inverse = _squared_price(tokens, item)
            for column in range(used):
                likeness[place, PRICE, column] = min(price * prices[1, column], inverse * prices[0, column])
        for subject in subjects[request]:
            if 0 <= subject < len(tokens.of_items):
                for token in tokens.of_items[subject]:
                    holders[token >> KIND_BITS] = 0
    return likeness


@compiled
def tastes(tokens: TokenArrays, edges: Ints, items: Ints, own_edges: Ints, own_items: Ints, seen: Scratch) -> Floats:
    """Return [columns, items]: how much of its request's history has each item's tokens.

    For each kind: the mean share of a token's events, weighted by rarity. Then for the item's rarest category, and
    for its rarest attribute: the events that have it, and one over the events since the newest of those.
    """
    columns = np.zeros((TASTE_COLUMNS, len(items)), dtype=np.float32)
    totals = np.zeros(KIND_COUNT, dtype=np.float32)
    rarest = np.zeros(KIND_COUNT, dtype=np.float32)
    for request in range(len(edges) - 1):
        end = own_edges[request + 1]
        start = max(own_edges[request], end - _EVENTS_FOR_TASTE)
        for event in range(start, end):
            if own_items[event] < len(tokens.of_items):
                for token in tokens.of_items[own_items[event]]:
                    if not token:
                        break
                    # The count is in the low half, and the events since in the high half.
                    seen[token >> KIND_BITS] = (seen[token >> KIND_BITS] & 0xFFFF) + 1 | (end - event) << 16
        for place in range(edges[request], edges[request + 1]):
            if items[place] >= len(tokens.of_items):
                continue
            for kind in range(KIND_COUNT):
                totals[kind] = 1e-6
                rarest[kind] = 0
            for token in tokens.of_items[items[place]]:
                if not token:
                    break
                kind = token & _KIND_MASK
                weight = _weight(tokens, token)
                count = seen[token >> KIND_BITS] & 0xFFFF
                totals[kind] += weight
                columns[kind, place] += weight * count / (count + 2)
                if kind < WORD and weight > rarest[kind]:
                    rarest[kind] = weight
                    columns[KIND_COUNT + kind, place] = count
                    columns[KIND_COUNT + WORD + kind, place] = 1 / (seen[token >> KIND_BITS] >> 16) if count else 0
            for kind in range(KIND_COUNT):
                columns[kind, place] /= totals[kind]
        for event in range(start, end):
            if own_items[event] < len(tokens.of_items):
                for token in tokens.of_items[own_items[event]]:
                    seen[token >> KIND_BITS] = 0
    return columns


@inlined
def _weight(tokens: TokenArrays, token: int) -> np.float32:
    """A rare token weighs more, but that of one item says nothing about another."""
    log_count = tokens.log_counts[token >> KIND_BITS]
    return np.float32(tokens.log_described - log_count) if log_count > 0 else np.float32(0)


@inlined
def _sum_squares(tokens: TokenArrays, item: int, squares: Floats) -> None:
    for kind in range(KIND_COUNT):
        squares[kind] = 1e-6
    for slot in range(TOKENS_AN_ITEM):
        token = tokens.of_items[item, slot]
        if not token:
            break
        squares[token & _KIND_MASK] += _weight(tokens, token) ** 2


@inlined
def _squared_price(tokens: TokenArrays, item: int) -> tuple[np.float32, np.float32]:
    """Return it and its inverse, or zeros. Two prices are as alike as the square of the lower over the higher."""
    if not (0 <= item < len(tokens.prices) and 1e-15 < tokens.prices[item] < 1e15):
        return np.float32(0), np.float32(0)
    square = np.float32(tokens.prices[item] ** 2)
    return square, np.float32(1) / square
