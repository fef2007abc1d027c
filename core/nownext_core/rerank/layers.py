"""The learned part of the second stage."""

from typing import NamedTuple

import numpy as np

from nownext_core.util.arrays import Floats


class Layers(NamedTuple):
    """Two small layers, from a candidate's features to what is added to the network's score."""

    bounds: Floats  # [2, features, 1]: the range that training saw.
    first: Floats
    first_bias: Floats
    second: Floats
    second_bias: Floats
    last: Floats
    direct: Floats
    constant: Floats

    @classmethod
    def zeros(cls, features: int) -> "Layers":
        shapes = (2, features, 1), (1, features), (1, 1), (1, 1), (1, 1), (1,), (features,), (1,)
        return cls(*(np.zeros(shape, dtype=np.float32) for shape in shapes))

    def corrections(self, features: Floats) -> Floats:
        """features is [features, candidates], and is overwritten."""
        features.clip(self.bounds[0], self.bounds[1], out=features)
        hidden = features
        for weights, bias in ((self.first, self.first_bias), (self.second, self.second_bias)):
            hidden = np.matmul(weights, hidden)
            hidden += bias
            np.maximum(hidden, 0, out=hidden)
        return np.asarray(self.last @ hidden + self.direct @ features + self.constant, dtype=np.float32)
