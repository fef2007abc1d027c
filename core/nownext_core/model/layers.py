"""The learned part of the second stage."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.util.arrays import Floats
from nownext_core.util.compiled import compiled_for_sums, inlined

_AT_ONCE = 192  # Candidates. Their hidden values then stay in the nearest cache.


class Layers(NamedTuple):
    """Two small layers, from a candidate's features to what is added to the network's score."""

    bounds: Floats  # [2, features, 1]: the range that training saw.
    first: Floats
    first_floor: Floats  # relu(x + b) is max(x, -b) + b, and the next layer takes over the last b. It saves a pass.
    second: Floats
    second_floor: Floats
    last: Floats
    direct: Floats
    constant: Floats

    @classmethod
    def zeros(cls, features: int) -> "Layers":
        shapes = (2, features, 1), (1, features), (1, 1), (1, 1), (1, 1), (1,), (features,), (1,)
        return cls(*(np.zeros(shape, dtype=np.float32) for shape in shapes))

    @classmethod
    def of(cls, arrays: Iterable[NDArray[Any]]) -> "Layers":
        """Return them in the one form that the loop is compiled for."""
        return cls(*(np.array(array, dtype=np.float32, order="C") for array in arrays))

    def corrections(self, features: Floats) -> Floats:
        """`features` is [features, candidates]."""
        assert len(features) == len(self.direct)  # The loop checks no index.
        return _corrections(np.ascontiguousarray(features, dtype=np.float32), *self)


@compiled_for_sums
def _corrections(
    features: Floats,
    bounds: Floats,
    first: Floats,
    first_floor: Floats,
    second: Floats,
    second_floor: Floats,
    last: Floats,
    direct: Floats,
    constant: Floats,
) -> Floats:
    count = features.shape[1]
    corrections = np.empty(count, dtype=np.float32)
    inputs = np.zeros((len(features), _AT_ONCE), dtype=np.float32)
    hidden = np.empty((len(first), _AT_ONCE), dtype=np.float32)
    outputs = np.empty((len(second), _AT_ONCE), dtype=np.float32)
    sums = np.empty(_AT_ONCE, dtype=np.float32)
    for start in range(0, count, _AT_ONCE):
        size = min(count - start, _AT_ONCE)
        for row in range(len(features)):
            low = bounds[0, row, 0]
            high = bounds[1, row, 0]
            part = features[row, start : start + size]
            for place in range(size):
                inputs[row, place] = min(max(part[place], low), high)
        _layer(inputs, first, first_floor, hidden)
        _layer(hidden, second, second_floor, outputs)
        sums[:] = constant[0]
        _add_products(outputs, last, sums)
        _add_products(inputs, direct, sums)
        for place in range(size):
            corrections[start + place] = sums[place]
    return corrections


@inlined
def _layer(inputs: Floats, weights: Floats, floors: Floats, outputs: Floats) -> None:
    for unit in range(len(weights)):
        own = outputs[unit]
        for place in range(_AT_ONCE):
            own[place] = 0
        _add_products(inputs, weights[unit], own)
        floor = floors[unit, 0]
        for place in range(_AT_ONCE):
            own[place] = own[place] if own[place] > floor else floor


@inlined
def _add_products(inputs: Floats, weights: Floats, sums: Floats) -> None:
    for row in range(len(weights)):
        weight = weights[row]
        for place in range(len(sums)):
            sums[place] += weight * inputs[row, place]
