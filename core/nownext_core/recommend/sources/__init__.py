"""Stage 2, retrieve: find each request's candidates.

A source of the second stage returns keys of (row, item), in any order. It need not leave out ineligible items.
"""

from collections.abc import Callable, Set
from typing import NamedTuple

from nownext_core.recommend.batch import Batch
from nownext_core.recommend.candidates import Candidates
from nownext_core.recommend.items import Scored
from nownext_core.recommend.names import Signal
from nownext_core.recommend.plan import Strategy
from nownext_core.recommend.sources import live, network, new_items, ordered, own, popular, related
from nownext_core.util.arrays import Ints


class Source(NamedTuple):
    find: Callable[[Batch], Ints]
    needs: Set[Signal] = frozenset()


SOURCES = {
    "network": Source(network.best_items),
    "own": Source(own.own_items, {"habits"}),
    "neighbours": Source(live.neighbours, {"live counts"}),
    "trending": Source(live.trending, {"live counts"}),
    "like_users": Source(live.of_like_users, {"live counts"}),
    "like_items": Source(live.like_items, {"live counts", "attributes"}),
    "new_items": Source(new_items.wanted, {"live counts"}),
}

# Without a second stage, one source ranks the items by itself.
_RANKINGS: dict[Strategy, Callable[[Batch], list[Scored]]] = {
    Strategy.NETWORK: network.ranking,
    Strategy.SIMILAR: related.similar,
    Strategy.COMPLEMENTS: related.complements,
    Strategy.POPULAR: popular.ranking,
    Strategy.ORDERED: ordered.ranking,
}


def retrieve(batch: Batch) -> Candidates:
    """Return the sources' items with their base scores, under each request's eligibility. The network runs here."""
    if batch.strategy.has_second_stage:
        return Candidates.united(batch, [SOURCES[name].find(batch) for name in batch.reranker.card.sources])
    return Candidates.ranked(_RANKINGS[batch.strategy](batch))
