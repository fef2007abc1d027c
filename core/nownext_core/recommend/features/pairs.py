"""What the ranker reads of each pair of a candidate and a step of the history.

A feature writes bytes into its own columns of the ranker's input, which start as zeros. PAIR_UNIT stands for one.
"""

from collections.abc import Callable, Set
from typing import NamedTuple

import numpy as np

from nownext_core.model.ranker import PAIR_UNIT, STEPS
from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.evidence.found import Found, Scratch
from nownext_core.recommend.evidence.likeness import KIND_COUNT, compare
from nownext_core.recommend.evidence.links import CELLS, KINDS
from nownext_core.recommend.names import Signal
from nownext_core.util.arrays import Bytes, Floats, Ints
from nownext_core.util.compiled import compiled, inlined

BLOCK = 32  # Candidates.
_LINK_SCALE = 100


class Pairs(NamedTuple):
    """Where a feature writes."""

    blocks: Bytes  # [blocks, steps, columns, BLOCK], with the newest step first.
    places: Ints  # Of each candidate, counted from the start of the first block.
    first_column: int


def same_item(batch: Batch, candidates: Candidates, out: Pairs) -> None:
    """Write 2 where the candidate is the step's item."""
    write_same_items(batch.histories.steps.newest_first, candidates.edges, candidates.items, out)


def links(batch: Batch, candidates: Candidates, out: Pairs) -> None:
    """Write log(1 + 100 × weight) of the links of each kind, and then the same with old links counting less."""
    write_links(batch.links.found, candidates.edges, candidates.items, batch.scratch(), out)


def alike(batch: Batch, candidates: Candidates, out: Pairs) -> None:
    """Write twice the likeness of the two items' categories, attributes, words and prices."""
    catalogue = batch.live.catalogue
    subjects = batch.histories.steps.newest_first
    with catalogue.lock:
        likeness = compare(catalogue.token_arrays(), candidates.edges, candidates.items, subjects, batch.scratch())
    write_likeness(likeness, batch.histories.steps.lengths[candidates.rows], out)


@inlined
def _write(out: Pairs, candidate: int, step: int, column: int, value: int) -> None:
    place = out.places[candidate]
    out.blocks[place // BLOCK, step, out.first_column + column, place % BLOCK] = value


@compiled
def write_same_items(newest_items: Ints, edges: Ints, items: Ints, out: Pairs) -> None:
    for request in range(len(newest_items)):
        for candidate in range(edges[request], edges[request + 1]):
            for step in range(STEPS):
                if newest_items[request, step] == items[candidate]:
                    _write(out, candidate, step, 0, 2 * PAIR_UNIT)


@compiled
def write_links(found: Found, edges: Ints, items: Ints, places: Scratch, out: Pairs) -> None:
    """Most pairs have no link, so only the others are ever touched."""
    most = 0
    for request in range(len(edges) - 1):
        most = max(most, edges[request + 1] - edges[request])
    totals = np.zeros(((most + 1) * CELLS, 2), dtype=np.float32)  # The first cells take the links of all other items.
    touched = np.empty(len(totals) + 1, dtype=np.int64)
    for request in range(len(edges) - 1):
        first = edges[request]
        for candidate in range(first, edges[request + 1]):
            places[items[candidate]] = candidate - first + 1
        count = 0
        for piece in range(found.edges[request], found.edges[request + 1]):
            cell = places[found.items[piece]] * CELLS + found.cells[piece]
            touched[count] = cell
            count += (totals[cell, 0] == 0) & (cell >= CELLS) & (found.values[piece, 0] > 0)
            totals[cell, 0] += found.values[piece, 0]
            totals[cell, 1] += found.values[piece, 1]
        for cell in touched[:count]:
            for column in range(2):
                value = np.log(np.float32(1) + np.float32(_LINK_SCALE) * totals[cell, column])
                totals[cell, column] = 0
                kind = column * (CELLS // STEPS) + cell % CELLS // STEPS
                _write(out, first + cell // CELLS - 1, cell % STEPS, kind, min(int(PAIR_UNIT * value + 0.5), 255))
        for candidate in range(first, edges[request + 1]):
            places[items[candidate]] = 0


@compiled
def write_likeness(likeness: Floats, lengths: Ints, out: Pairs) -> None:
    for candidate, length in enumerate(lengths):
        for step in range(length):
            for column in range(KIND_COUNT + 1):
                _write(out, candidate, step, column, int(likeness[candidate, column, step] * (2 * PAIR_UNIT + 0.5)))


class PairFeature(NamedTuple):
    write: Callable[[Batch, Candidates, Pairs], None]
    columns: int
    needs: Set[Signal] = frozenset()


PAIR_FEATURES = {
    "same_item": PairFeature(same_item, 1),
    "links": PairFeature(links, 2 * len(KINDS)),
    "alike": PairFeature(alike, KIND_COUNT + 1, {"attributes"}),
}
