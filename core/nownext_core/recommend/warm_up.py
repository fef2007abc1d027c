"""Compiling every loop, or loading it from Numba's cache, so that no request waits for that."""

from functools import cache

import numpy as np

from nownext_core.data.catalogue import Item
from nownext_core.data.resolution import Resolution
from nownext_core.data.times import DAY
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.model.card import ModelCard
from nownext_core.model.counts import NO_COUNTS
from nownext_core.model.ranker import STEPS
from nownext_core.recommend.evidence import like_users, likeness, links
from nownext_core.recommend.evidence.ages import NTH_NEWEST, ages_of_visits, repeat_odds
from nownext_core.recommend.evidence.found import Wanted, strongest, totals_for
from nownext_core.recommend.evidence.index import Counting, Events, LiveIndex
from nownext_core.recommend.evidence.memo import Memo
from nownext_core.recommend.evidence.popularity import popular_lately
from nownext_core.recommend.evidence.trimming import events_to_keep
from nownext_core.recommend.evidence.view import LiveView
from nownext_core.recommend.features import pairs
from nownext_core.recommend.histories import Histories
from nownext_core.util.compiled import scratch


@cache
def warm_up() -> None:
    """Call each loop once, on two items. It takes about half a minute if the cache is empty."""
    both = np.arange(2)
    zero = np.zeros(1, dtype=np.int64)
    index = LiveIndex(Counting(ModelCard.model_construct(types=None)))  # type: ignore[call-arg]
    events = Events(np.array([1, 1, 2, 2]), np.tile(both, 2), zero.repeat(4), np.arange(4), ["a", "b"], ["view"])
    index.add(events)
    index.erase(np.array([2]))
    index.add(events)  # Lists that have room take another loop.
    popular_lately(index)
    events_to_keep(index, 2, 2)

    catalogue = ColumnCatalogue([], {})
    catalogue.update({"a": Item(title="tea"), "b": Item(title="tea")})
    tokens = catalogue.token_arrays()
    view = LiveView(index, catalogue, np.zeros(0, dtype=bool), lists_records=True)
    view.commonest(2, 2, 2)
    live = view.arrays()
    clock = view.clock(zero + DAY, Resolution(step=1, origin=0))
    histories = Histories(both, both, both, zero + 2, zero, zero)
    edges = histories.edges
    places = scratch(len(live.events.spans) + catalogue.tokens.count)

    ages_of_visits(live, clock, zero, zero, NTH_NEWEST, NO_COUNTS, 0, Memo.empty())
    repeat_odds(live, clock, zero, zero, Memo.empty())
    selves = links.find_selves(live, histories.steps, (both, both))
    found = links.find_links(live, clock, histories.steps, selves, links.FOR_RANKER, NO_COUNTS, places).found
    like_users.find_like_users(live, clock, edges, both, selves, like_users.FOR_CLICKS, places)
    wanted = Wanted(zero, zero, view.listed_from, edges, both)
    strongest(found, np.ones((links.CELLS, 2), dtype=np.float32), wanted, places)
    totals_for(found, edges, both, links.CELLS, places)
    out = pairs.Pairs(np.zeros((1, STEPS, links.CELLS, pairs.BLOCK), dtype=np.uint8), both, 0)
    pairs.write_same_items(histories.newest_items, edges, both, out)
    pairs.write_links(found, edges, both, places, out)
    likeness.find_like_items(tokens, live, zero, histories.newest_items, 2, places)
    pairs.write_likeness(likeness.compare(tokens, edges, both, histories.newest_items, places), both, out)
    likeness.tastes(tokens, edges, both, edges, both, places)
