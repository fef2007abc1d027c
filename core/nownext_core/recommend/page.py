"""Stage 5, page: put a list together under `pin` and `max_per`, and ask for more items while it is short."""

import heapq
from collections.abc import Sequence
from itertools import islice
from typing import Any

from nownext_core.data.events import PLACEHOLDERS
from nownext_core.recommend.eligibility import Eligibility
from nownext_core.recommend.items import Scored
from nownext_core.recommend.plan import Plan
from nownext_core.recommend.served_model import ServedModel
from nownext_core.recommend.sources.new_items import eligible_new_items

Entry = tuple[str, float | None]  # (item id, score)
_GREATEST_DEPTH = 20_000


class Page:
    """Takes items, best first, until it is full. Pinned items have their places from the start."""

    def __init__(self, model: ServedModel, plan: Plan) -> None:
        self.plan = plan
        self.passed_over = False  # Whether an eligible item was offered and not taken.
        self._model = model
        self._pins = plan.pins and [
            (position, item_id) for position, item_id in plan.pins if position <= plan.page_size
        ]
        self._room = plan.page_size - len(self._pins)
        self._taken: list[Entry] = []
        self._max_per = plan.options.max_per or {}
        self._counts: dict[str, dict[Any, int]] = {}  # By attribute and value.
        for _, item_id in self._pins:
            self._count(self._limited_values(item_id))

    def fill(self, plan: Plan, ranking: Scored) -> Plan | None:
        """Take the ranking that a plan gave. If that leaves the page short, return a plan that finds more."""
        eligibility = plan.eligibility
        if eligibility.seen_to_check is not None:
            had_more = len(ranking) >= plan.ranking_length
            ranking = list(islice(eligibility.unseen(ranking), plan.depth))
            if had_more and len(ranking) < plan.depth:  # Too many of the best were seen.
                return plan._replace(eligibility=eligibility.complete())

        entries: Sequence[Entry] = ranking
        if len(ranking) < plan.depth:
            if _has_more_new_items(self._model, plan):
                return plan._replace(all_new_items=True)
            others = eligibility.without(item_id for item_id, _ in ranking)
            unscored = self._unscored(others, plan.depth - len(ranking))
            entries = [*ranking, *((item_id, None) for item_id in unscored)]
        self._offer(entries)

        if len(self._taken) < self._room and len(entries) >= plan.depth:  # max_per has refused too many.
            eligibility = eligibility.without(item_id for item_id, _ in entries)
            eligibility = eligibility._replace(selection=self.plan.eligibility.selection.without(self._used_up()))
            return self.plan._replace(eligibility=eligibility, depth=min(2 * plan.depth, _GREATEST_DEPTH))
        if later_pins := plan.pins[len(self._pins) :]:  # Where the items run out, those of later pages move up.
            self._offer([(item_id, None) for _, item_id in later_pins])
        return None

    def entries(self) -> list[Entry]:
        entries = list(self._taken)
        for position, item_id in self._pins:
            entries.insert(position - 1, (item_id, None))
        return entries

    def _unscored(self, eligibility: Eligibility, count: int) -> list[str]:
        """Return the first eligible items that the model does not know. Boosted ones lead."""
        if eligibility.candidates is not None:
            known = self._model.known.numbers
            unknown = [item_id.decode() for item_id in dict.fromkeys(eligibility.candidates) if item_id not in known]
            return eligibility.among(unknown)[:count]
        selection = eligibility.selection
        if not len(rows := selection.unknown_rows):
            return []
        ids = [selection.catalogue.ids[row] for row in rows.tolist()]
        bonus = selection.of_items(ids, rows).bonus
        eligibility = eligibility.complete()
        enough = count + len(eligibility.left_out) + len(PLACEHOLDERS)
        first = heapq.nsmallest(enough, zip([0] * len(ids) if bonus is None else (-bonus).tolist(), ids, strict=True))
        return eligibility.among([item_id for _, item_id in first])[:count]

    def _offer(self, entries: Sequence[Entry]) -> None:
        if not self._max_per:
            room = self._room - len(self._taken)
            self._taken += entries[:room]
            self.passed_over |= len(entries) > room
            return
        for item_id, score in entries:
            if len(self._taken) >= self._room:
                self.passed_over = True
                return
            values = self._limited_values(item_id)
            if any(self._counts.get(name, {}).get(value, 0) >= self._max_per[name] for name, value in values):
                self.passed_over = True
            else:
                self._count(values)
                self._taken.append((item_id, score))

    def _limited_values(self, item_id: str) -> list[tuple[str, Any]]:
        """Return the item's (attribute, value) pairs under `max_per`. Each text of a list is one."""
        catalogue = self.plan.eligibility.selection.catalogue
        return [
            (name, value)
            for name, found in catalogue.values(item_id, self._max_per).items()
            if found is not None
            for value in (set(found) if isinstance(found, list) else (found,))
        ]

    def _count(self, values: Sequence[tuple[str, Any]]) -> None:
        for name, value in values:
            counts = self._counts.setdefault(name, {})
            counts[value] = counts.get(value, 0) + 1

    def _used_up(self) -> dict[str, list[Any]]:
        """Return, by attribute, the values that no further item may have."""
        return {
            name: [value for value, count in counts.items() if count >= self._max_per[name]]
            for name, counts in self._counts.items()
        }


def _has_more_new_items(model: ServedModel, plan: Plan) -> bool:
    """Return whether there are eligible items, unknown to the network, that may not have been candidates."""
    if not plan.strategy.has_second_stage or plan.all_new_items or plan.eligibility.candidates is not None:
        return False
    assert model.card.reranker
    return model.card.reranker.live_counts and len(eligible_new_items(model, plan)) > 0
