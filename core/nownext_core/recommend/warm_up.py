"""Compiling every loop, or loading it from Numba's cache, so that no request waits for that."""

from functools import cache

import numpy as np

from nownext_core.api.options import RecommendOptions
from nownext_core.bundle.starter import NoNetwork, starter_manifest
from nownext_core.data.catalogue import Item
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.times import DAY
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selector
from nownext_core.model.card import RankerCard, RerankerCard
from nownext_core.model.reranker import PRIORS, Reranker, no_layers
from nownext_core.model.windows import Windows
from nownext_core.recommend.evidence.index import Counting, Events, LiveIndex
from nownext_core.recommend.evidence.popularity import Popularity, popular_lately
from nownext_core.recommend.evidence.trimming import events_to_keep
from nownext_core.recommend.features import FEATURES
from nownext_core.recommend.features.pairs import PAIR_FEATURES
from nownext_core.recommend.features.steps import STEP_FEATURES
from nownext_core.recommend.items import KnownItems
from nownext_core.recommend.pipeline import Pipeline
from nownext_core.recommend.request import Request
from nownext_core.recommend.served_model import ServedModel
from nownext_core.recommend.sources import SOURCES
from nownext_core.retrieval.dot_products import DotProducts
from nownext_core.retrieval.exact import ExactRetriever
from nownext_core.retrieval.retriever import Encoded
from nownext_core.retrieval.rounded import as_scores, round_users

_ITEMS = "a", "b"


@cache
def warm_up() -> None:
    """Make a list with a model of two items that has every signal. It takes half a minute if the cache is empty."""
    model = _model()
    model.follow(_index(Counting(model.card)))
    history = History.of(Event(item_id, time, "view") for time, item_id in enumerate(_ITEMS))
    Pipeline(model).run([Request(RecommendOptions(), history, DAY)])

    # Only a larger catalogue has these.
    one = np.ones((1, 1), dtype=np.float32)
    zero = np.zeros((1, 1), dtype=np.int64)
    _, units, offsets, _ = round_users(one, one[0], one[0], 1.0, 1.0)
    as_scores(zero.astype(np.int32), units, offsets)
    DotProducts(one, Windows({"items": zero}, zero[0], {}), Encoded(one, one)).of(zero[0], zero[0])


def _model() -> ServedModel:
    features = tuple(name for name, feature in FEATURES.items() if "stored attributes" not in feature.needs)
    ranker = RankerCard(steps=tuple(STEP_FEATURES), features=features, pairs=tuple(PAIR_FEATURES))
    stage = RerankerCard(sources=tuple(SOURCES), features=(), ranker=ranker)
    card = starter_manifest().model_copy(update={"reranker": stage})
    arrays = {PRIORS: np.ones((3, len(_ITEMS) + 1), dtype=np.float32), **no_layers()}
    known = KnownItems(_ITEMS)
    catalogue = ColumnCatalogue(known.ids, known.rows)
    catalogue.update(dict.fromkeys(_ITEMS, Item(title="tea")))
    ones = np.ones((1, len(_ITEMS)), dtype=np.float32)
    return ServedModel(
        card=card,
        known=known,
        retriever=ExactRetriever(NoNetwork().encode, ones),
        reranker=Reranker(card, arrays, len(_ITEMS), rank=lambda inputs: inputs.features[0]),
        complements=None,
        selector=Selector(catalogue),
        popularity=Popularity(known, ones[0], recent={}),
    )


def _index(counting: Counting) -> LiveIndex:
    index = LiveIndex(counting)
    users = np.array([1, 1, 2, 2])
    events = Events(users, np.array([0, 1, 0, 1]), np.zeros_like(users), np.arange(4), list(_ITEMS), ["view"])
    index.add(events)
    index.erase(np.array([2]))
    index.add(events)  # Lists that have room take another loop.
    popular_lately(index)
    events_to_keep(index, 2, 2)
    return index
