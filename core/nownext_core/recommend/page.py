"""Stage 5, page: put a list together under `pin`, `max_per` and `min_new`, and ask for more items while it is short."""

from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from nownext_core.api.options import SORTS
from nownext_core.filters.selection import Selection
from nownext_core.recommend.eligibility import Eligibility
from nownext_core.recommend.families import Members
from nownext_core.recommend.items import CatalogueItems, Entry, Scored
from nownext_core.recommend.pins import pin_warning
from nownext_core.recommend.plan import Plan, Strategy
from nownext_core.recommend.served_model import ServedModel
from nownext_core.recommend.sources.new_items import eligible_new_items
from nownext_core.util.arrays import Ints
from nownext_core.util.progress import counted
from nownext_core.util.texts import lowest

CUT_SHORT = "The list is short: max_per or min_new refused so many items that the search was ended. Add a filter."
_GREATEST_DEPTH = 4000


class Page:
    """Takes items, best first, until it is full. Pinned items have their places from the start."""

    def __init__(self, model: ServedModel, plan: Plan) -> None:
        self.plan = plan
        self.passed_over = False  # Whether an eligible item was offered and not taken.
        self._model = model
        options = plan.options
        self._pins = plan.pins.placed and [pin for pin in plan.pins.placed if pin[0] <= plan.page_size]
        self._room = plan.page_size - len(self._pins)
        self._taken: list[Entry] = []
        self._max_per = options.max_per or {}
        self._counts: dict[str, dict[Any, int]] = {}  # By attribute and value.
        selection = plan.eligibility.selection
        self._members = None
        if selection.families:
            self._members = Members(selection, plan.live, plan.request.history, options.candidates)
        self._own: Container[bytes] = ()
        self._room_for_own = plan.page_size
        if options.min_new and not options.lists_only_own:
            self._own = set(plan.history.fields().item_ids)
            self._room_for_own -= options.min_new
        self._own_in_reserve: list[Entry] = []
        self._lacks_new_items = False
        self._is_cut_short = False
        for _, item_id in self._pins:
            self._count(item_id, self._limited_values(item_id))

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
            unscored = self._unscored(others, plan.depth - len(ranking), of_all=plan.strategy is Strategy.ORDERED)
            entries = [*ranking, *((item_id, None) for item_id in unscored)]
        named = len(ranking) if plan.options.sort not in (None, *SORTS) else 0  # An attribute's order names members.
        self._offer(self._as_members(entries, named) if self._members else entries)

        needs_more = len(self._taken) < self._room and len(entries) >= plan.depth  # The quotas have refused too many.
        if needs_more and not plan.refills:
            self._is_cut_short = self.passed_over = True
        elif needs_more:
            eligibility = eligibility.without(item_id for item_id, _ in entries)
            if self._max_per:
                eligibility = eligibility._replace(selection=self.plan.eligibility.selection.without(self._used_up()))
            if len(self._own_in_reserve) >= self._room:
                eligibility = eligibility.without_seen(plan.history, plan.network_events)
            depth = min(2 * plan.depth, _GREATEST_DEPTH)
            return self.plan._replace(eligibility=eligibility, depth=depth, refills=plan.refills - 1)
        if self._own_in_reserve:  # A full page beats a short one.
            self._lacks_new_items = len(self._taken) < self._room
            self._own = ()
            self._offer(self._own_in_reserve)
        if later_pins := plan.pins.placed[len(self._pins) :]:  # Where the items run out, those of later pages move up.
            self._offer([(item_id, None) for _, item_id in later_pins])
        return None

    def warnings(self) -> Sequence[str]:
        """Return a sentence for each pin or quota that the page could not follow."""
        plan = self.plan
        if not (plan.options.pin or self._lacks_new_items or self._is_cut_short):
            return ()
        warnings = list(plan.pins.warnings)
        if plan.shown is None:
            listed = {item_id for item_id, _ in self._taken}
            for position, item_id in plan.pins.placed[len(self._pins) :]:
                if item_id not in listed:
                    cause = f"its position is {position}, and the list has {counted(plan.page_size, 'item')}"
                    warnings.append(pin_warning(item_id, cause))
        if self._lacks_new_items:
            warnings.append("Too few items that are new to the user fit the rules, so min_new is not met.")
        if self._is_cut_short:
            warnings.append(CUT_SHORT)
        return warnings

    def entries(self) -> list[Entry]:
        entries = list(self._taken)
        for position, item_id in self._pins:
            entries.insert(position - 1, (item_id, None))
        return entries

    def _unscored(self, eligibility: Eligibility, count: int, *, of_all: bool) -> list[str]:
        """Return the first eligible items that the model does not know, or else of all. Boosted ones lead."""
        if eligibility.candidates is not None:
            known = () if of_all else self._model.known.numbers
            unknown = [item_id.decode() for item_id in dict.fromkeys(eligibility.candidates) if item_id not in known]
            return eligibility.among(unknown)[:count]
        selection = eligibility.selection
        rows = selection.unknown_rows
        if of_all:
            rows = np.append(eligibility.numbers_in(self._model.known), rows)
        if not len(rows):
            return []
        table = CatalogueItems(selection.catalogue, selection.size)
        rows = eligibility.complete().constraints(table).among(rows)
        return _first_ids(selection, rows, count)

    def _as_members(self, entries: Sequence[Entry], named: int) -> Iterator[Entry]:
        """Yield a member in the place of each family's head. The first `named` entries are members already."""
        assert self._members
        yield from entries[:named]
        for item_id, score in entries[named:]:
            yield self._members.chosen(item_id, self._fits), score

    def _offer(self, entries: Iterable[Entry]) -> None:
        if not (self._max_per or self._own):
            entries = iter(entries)
            self._taken += islice(entries, self._room - len(self._taken))
            self.passed_over |= next(entries, None) is not None
            return
        for item_id, score in entries:
            if len(self._taken) >= self._room:
                self.passed_over = True
                return
            values = self._limited_values(item_id)
            if not self._has_room_for(values):
                self.passed_over = True
            elif self._room_for_own <= 0 and self._is_own(item_id):
                self._own_in_reserve.append((item_id, score))
            else:
                self._count(item_id, values)
                self._taken.append((item_id, score))

    def _fits(self, item_id: str) -> bool:
        return not self._max_per or self._has_room_for(self._limited_values(item_id))

    def _has_room_for(self, values: Sequence[tuple[str, Any]]) -> bool:
        return all(self._counts.get(name, {}).get(value, 0) < self._max_per[name] for name, value in values)

    def _is_own(self, item_id: str) -> bool:
        return self.plan.eligibility.selection.head_of(item_id.encode()) in self._own

    def _limited_values(self, item_id: str) -> list[tuple[str, Any]]:
        """Return the item's (attribute, value) pairs under `max_per`. Each text of a list is one."""
        catalogue = self.plan.eligibility.selection.catalogue
        return [
            (name, value)
            for name, found in catalogue.values(item_id, self._max_per).items()
            if found is not None
            for value in (set(found) if isinstance(found, list) else (found,))
        ]

    def _count(self, item_id: str, values: Sequence[tuple[str, Any]]) -> None:
        self._room_for_own -= self._is_own(item_id)
        for name, value in values:
            counts = self._counts.setdefault(name, {})
            counts[value] = counts.get(value, 0) + 1

    def _used_up(self) -> dict[str, list[Any]]:
        """Return, by attribute, the values that no further item may have."""
        return {
            name: [value for value, count in counts.items() if count >= self._max_per[name]]
            for name, counts in self._counts.items()
        }


def _first_ids(selection: Selection, rows: Ints, count: int) -> list[str]:
    """Return the ids of the most boosted rows. Of equal ones, the lower id comes first."""
    ids = selection.catalogue.id_column.texts
    bonus = selection.of_all.bonus
    if bonus is None or not (count and len(rows)):
        return lowest(ids, rows, count)
    amounts = bonus[rows]
    least = np.sort(amounts)[-min(count, len(rows))]
    above = amounts > least
    first = [item_id for _, item_id in sorted(zip((-amounts[above]).tolist(), ids[rows[above]], strict=True))]
    return first + lowest(ids, rows[amounts == least], count - len(first))


def _has_more_new_items(model: ServedModel, plan: Plan) -> bool:
    """Return whether there are eligible items, unknown to the network, that may not have been candidates."""
    if not plan.strategy.has_second_stage or plan.all_new_items or plan.eligibility.candidates is not None:
        return False
    assert model.card.reranker
    return model.card.reranker.live_counts and len(eligible_new_items(model, plan)) > 0
