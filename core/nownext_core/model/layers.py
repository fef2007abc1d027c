"""The learned part of the second stage."""

from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Floats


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

    def corrections(self, features: Floats) -> Floats:
        """features is [features, candidates], and is overwritten."""
        hidden = np.minimum(np.maximum(features, self.bounds[0], out=features), self.bounds[1], out=features)
        for weights, floor in ((self.first, self.first_floor), (self.second, self.second_floor)):
            hidden = np.matmul(weights, hidden)
            np.maximum(hidden, floor, out=hidden)
        return np.asarray(self.last @ hidden + self.direct @ features + self.constant, dtype=np.float32)
