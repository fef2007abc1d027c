"""What the live index and the catalogue say of the items that /similar or /complements is about."""

import numpy as np

from nownext_core.model.complements import BASKET_GAP
from nownext_core.model.counts import NO_COUNTS
from nownext_core.model.ranker import STEPS
from nownext_core.recommend.evidence.found import Scratch
from nownext_core.recommend.evidence.likeness import KIND_COUNT, PRICE, compare, find_like_items
from nownext_core.recommend.evidence.links import FOR_ONE_ITEM, Reach, find_links
from nownext_core.recommend.histories import Steps
from nownext_core.recommend.items import CatalogueItems
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.served_model import ServedModel
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.compiled import scratch

_ITEMS_TO_COMPARE = 1000
_FEW_USERS = 8  # Links from so many count half.


class Relations:
    """Reads the last ten of a plan's subjects."""

    def __init__(self, model: ServedModel, plan: Plan) -> None:
        self._model = model
        self._plan = plan
        ids = list(map(str.encode, dict.fromkeys(plan.subjects)))
        self.known = np.array(model.known.find(ids), dtype=np.int64)
        self.is_live = bool(model.card.reranker and model.card.reranker.ranker)
        rows = CatalogueItems(plan.live.catalogue, plan.live.size).find(ids)
        self._rows = np.array([rows[-STEPS:]], dtype=np.int64)

    def links(self, *, in_baskets: bool) -> Floats:
        """Return, for each row of the catalogue, about how often users of the subjects had it nearby."""
        live = self._plan.live
        count = self._rows.shape[1]
        if not (self.is_live and count):
            return np.zeros(live.size, dtype=np.float32)
        card = self._model.card
        of_targets = in_baskets and card.event_types.apart
        reach = Reach(FOR_ONE_ITEM.users, FOR_ONE_ITEM.items, BASKET_GAP, of_targets) if in_baskets else FOR_ONE_ITEM
        stored = self._model.reranker.counts if self._model.reranker and not in_baskets else NO_COUNTS
        steps = Steps.of_single_items(self._rows[0])
        clock = live.clock(np.full(count, self._plan.cutoff), card.resolution)
        arrays = live.arrays(targets=of_targets)
        found, users = find_links(
            arrays, clock, steps, -steps.lengths, reach, stored, scratch(len(arrays.events.spans))
        )
        trust = (users[:, 0] / (users[:, 0] + _FEW_USERS)).repeat(np.diff(found.edges))
        weights = found.values[: len(trust)].mean(axis=1) * trust
        return np.bincount(found.items[: len(trust)], weights, live.size).astype(np.float32)

    def like_items(self) -> Ints:
        """Return items that share rare tokens with the subjects."""
        live = self._plan.live
        cutoffs = np.array([self._plan.cutoff])
        with live.catalogue.lock:
            tokens = live.catalogue.token_arrays()
            found = find_like_items(tokens, live.arrays(), cutoffs, self._rows, _ITEMS_TO_COMPARE, self._scratch())
        return np.setdiff1d(found.items[: found.edges[-1]], self._rows).astype(np.int64)

    def likeness(self, items: Ints) -> Floats:
        """Return how like the likest subject each item's record is, from 0 to 1. A like price alone is no likeness."""
        catalogue = self._plan.live.catalogue
        both = np.append(self._rows, items)
        with catalogue.lock:
            by_kind = compare(catalogue.token_arrays(), np.array([0, len(both)]), both, self._rows, self._scratch())
        of_subjects, by_kind = np.split(by_kind, [self._rows.size])
        kinds = np.maximum(of_subjects[:, :KIND_COUNT].any(axis=0).sum(axis=0), 1)  # That each subject has.
        tokens = by_kind[:, :KIND_COUNT].sum(axis=1) / kinds.astype(np.float32)
        likeness: Floats = (tokens * (0.8 + 0.2 * by_kind[:, PRICE])).max(axis=1, initial=0)
        return likeness

    def _scratch(self) -> Scratch:
        catalogue = self._plan.live.catalogue
        return scratch(max(len(catalogue), catalogue.tokens.count))
