"""Evidence for items, as a walk finds it, and what sources and features make of it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.retrieval.cells import floor_of_best
from nownext_core.util.arrays import ITEM_BITS, Floats, Ints
from nownext_core.util.compiled import compiled

Scratch = NDArray[np.int32]


class Found(NamedTuple):
    """Pieces of evidence. Those of request r are from edges[r] up to edges[r + 1]. An item may have many."""

    edges: Ints
    items: NDArray[np.int32]  # Rows of the catalogue.
    cells: NDArray[np.uint8]  # What each piece is about. The walk says what that means.
    values: Floats  # [pieces, 2]


class Wanted(NamedTuple):
    """Which items may be a request's candidates, and how many it takes from a source."""

    counts: Ints
    cutoffs: Ints
    listed_from: Ints  # By row.
    own_edges: Ints  # The items of its history are left out, as they take no place of others.
    own_items: Ints


@compiled
def no_evidence(requests: int, room: int) -> Found:
    """Return a Found for a walk to fill."""
    return Found(
        np.zeros(requests + 1, dtype=np.int64),
        np.empty(room, dtype=np.int32),
        np.empty(room, dtype=np.uint8),
        np.empty((room, 2), dtype=np.float32),
    )


@compiled
def strongest(found: Found, weights: Floats, wanted: Wanted, places: Scratch) -> Ints:
    """Return keys of (request, item) for each request's best items, by their values times `weights` [cells, 2]."""
    keys = np.empty(wanted.counts.sum(), dtype=np.int64)
    size = 0
    for request, cutoff in enumerate(wanted.cutoffs):
        start = found.edges[request]
        end = found.edges[request + 1]
        items = np.empty(end - start, dtype=np.int64)
        totals = np.zeros(end - start, dtype=np.float32)
        count = 0
        for piece in range(start, end):
            item = found.items[piece]
            is_new = not places[item]  # No branch follows it, because it cannot be predicted.
            items[count] = item
            count += is_new
            place = places[item] + count * is_new
            places[item] = place
            cell = found.cells[piece]
            total = totals[place - 1] + found.values[piece, 0] * weights[cell, 0]
            totals[place - 1] = total + found.values[piece, 1] * weights[cell, 1]
        for item in wanted.own_items[wanted.own_edges[request] : wanted.own_edges[request + 1]]:
            if places[item]:
                totals[places[item] - 1] = 0
        for place in range(count):
            item = items[place]
            places[item] = 0
            if item >= len(wanted.listed_from) or wanted.listed_from[item] >= cutoff:
                totals[place] = 0
        for place in highest(totals[:count], wanted.counts[request]):
            keys[size] = (request << ITEM_BITS) + items[place]
            size += 1
    return keys[:size]


@compiled
def totals_for(found: Found, edges: Ints, items: Ints, cells: int, places: Scratch) -> Floats:
    """Return [candidates, 2, cells]: the sums of the values. Request r has the items from edges[r] to edges[r + 1]."""
    totals = np.zeros((len(items), 2, cells), dtype=np.float32)
    for request in range(len(edges) - 1):
        for candidate in range(edges[request], edges[request + 1]):
            places[items[candidate]] = candidate + 1
        for piece in range(found.edges[request], found.edges[request + 1]):
            place = places[found.items[piece]]
            if place:
                totals[place - 1, 0, found.cells[piece]] += found.values[piece, 0]
                totals[place - 1, 1, found.cells[piece]] += found.values[piece, 1]
        for candidate in range(edges[request], edges[request + 1]):
            places[items[candidate]] = 0
    return totals


@compiled
def highest(values: Floats, count: int) -> Ints:
    """Return the places of the `count` highest values above zero, highest first. Of equal ones, the first wins."""
    best = np.empty(count + 1, dtype=np.int64)
    size = 0
    floor = max(np.nextafter(floor_of_best(values, count), np.float32(0)), np.float32(0))
    for place, value in enumerate(values):
        if value > floor:
            at = size
            while at and values[best[at - 1]] < value:
                best[at] = best[at - 1]
                at -= 1
            best[at] = place
            size = min(size + 1, count)
            if size == count and count:
                floor = values[best[size - 1]]
    return best[:size]
