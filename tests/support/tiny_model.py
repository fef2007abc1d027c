"""A model small enough to work out by hand."""

from types import SimpleNamespace

import numpy as np

from nownext_core.data.resolution import Resolution
from nownext_core.model.card import ModelCard
from nownext_core.model.reranker import Reranker


def tiny_model(scores, arrays=None, catalogue=None, **card):
    """Its network gives each item the same score for every request. It keeps the windows that it was given."""
    defaults = {"window": 10, "resolution": Resolution(step=1000), "types": None, "exclude_seen": False}
    model = SimpleNamespace(item_ids=list(scores), hidden=None, catalogue_ids=None, windows=[])
    model.card = ModelCard.model_construct(**{**defaults, "split": "time", "ties": "ordered", **card})
    model.reranker = arrays and Reranker(model.card, arrays, len(scores))

    def score(windows):
        model.windows.append(windows)
        return np.tile(np.array(list(scores.values()), dtype=np.float32), (len(windows.lengths), 1))

    model.scores = score
    model.catalogue_pages = lambda: [catalogue or {}]
    return model
