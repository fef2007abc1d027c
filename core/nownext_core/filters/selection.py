"""What a request's filters and boosts make of the catalogue. No other code decides which items they allow."""

import math
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import filterfalse, islice
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from pydantic_core import from_json

from nownext_core.errors import quoted, suggestion
from nownext_core.filters.budget import Budget
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.conditions import Condition, Junction, Leaf, bind, leaves
from nownext_core.filters.families import Families
from nownext_core.filters.matching import Matcher
from nownext_core.util.arrays import Bools, Floats, Ints
from nownext_core.util.lazy import lazy

Boosts = Sequence[tuple[Condition, float]]
_AVAILABLE = Leaf("among", "available", (True,))
_CACHE_BYTES, _BYTES_OF_A_KEY = 2**26, 2**15
_MOST_WARNINGS = 3


class Criteria(NamedTuple):
    """A request's filters and boosts, in a form that can be a key."""

    filters: tuple[tuple[str, str], ...] = ()  # Each is the name of its field, and its text.
    boosts: tuple[tuple[str, float], ...] = ()
    params: bytes = b"{}"  # As JSON.
    categories: tuple[str, ...] | None = None
    has_candidates: bool = False  # The caller's own candidates need not be in the catalogue.


class Effect(NamedTuple):
    """For each of some items: whether it is left out, and what is added to its score. None is no effect."""

    blocked: Bools | None
    bonus: Floats | None


class Selection:
    """The effect of a condition and some boosts on the catalogue as it was at one moment."""

    def __init__(
        self,
        catalogue: ColumnCatalogue,
        matcher: Matcher,
        condition: Condition,
        boosts: Boosts,
        *,
        has_candidates: bool,
    ) -> None:
        """The caller's own candidates need no record."""
        self.catalogue = catalogue
        self.boosts = boosts
        self.warnings: list[str] = []
        self._matcher = matcher
        with catalogue.lock:
            self.revision = catalogue.revision
            self.size = len(catalogue)
            self.families = catalogue.families()
            self._needs_record = not has_candidates and catalogue.is_whole_range()
            self._listable = catalogue.recorded().copy() if self._needs_record else np.ones(self.size, dtype=bool)
            sold_out = []
            if self.families:
                available = catalogue.columns["available"].among([True], self.size)
                sold_out = catalogue.without_own_price(self.families.parents_without(available))
        self._listable[self.families.stand_ins] = has_candidates
        for_sale = self._listable.copy()
        for_sale[sold_out] = False
        self._take(condition, _effect(matcher, condition, boosts, for_sale))

    def _take(self, condition: Condition, of_members: Effect) -> None:
        known = self.catalogue.known
        self._condition = condition
        self.of_members = of_members
        # A head has the best that any of its members has, and the other members are left out.
        self.of_all = blocked, bonus = _for_heads(of_members, self.families, self.size)
        self.of_known = Effect(
            blocked[:known] if blocked is not None and blocked[:known].any() else None,
            bonus[:known] if bonus is not None and bonus[:known].any() else None,
        )
        self.has_filter = condition != _AVAILABLE
        self.has_effect = self.has_filter or blocked is not None or bool(self.boosts) or self._needs_record

    def head_of(self, item_id: bytes) -> bytes:
        """Return the id that stands for an item's family, or its own."""
        if not self.families or (row := self.catalogue.row(item_id)) is None:
            return item_id
        head = self.families.head(row)
        return item_id if head == row else self.catalogue.ids[head].encode()

    def members_of(self, head_id: str) -> list[str]:
        head = self.catalogue.row(head_id.encode())
        rows = [] if head is None else self.families.members(head).tolist()
        return [self.catalogue.ids[row] for row in rows] or [head_id]

    def is_stand_in(self, item_id: str) -> bool:
        """Return whether an id only names a family, and is no item itself."""
        row = self.catalogue.row(item_id.encode())
        return row is not None and self.families.has_stand_in(np.array([row]))

    def allows(self, item_id: str) -> bool:
        """Return whether the condition allows this very item, whatever it does with the rest of its family."""
        row = self.catalogue.row(item_id.encode())
        if row is None or row >= self.size:
            return self.of_items([item_id], np.array([-1])).blocked is None
        return self.of_members.blocked is None or not self.of_members.blocked[row]

    def lacks_record(self, item_id: str) -> bool:
        """Return whether an item is left out because the catalogue does not have it."""
        row = self.catalogue.row(item_id.encode())
        return self._needs_record if row is None or row >= self.size else not self._listable[row]

    def of_items(self, item_ids: Sequence[str], rows: Ints) -> Effect:
        """`rows` are the items' rows in the catalogue, or -1."""
        blocked, bonus = np.zeros(len(rows), dtype=bool), np.zeros(len(rows), dtype=np.float32)
        has_row = (rows >= 0) & (rows < self.size)
        parts: list[tuple[Bools, Effect, Ints | slice]] = [(has_row, self.of_all, rows[has_row])]
        if self._needs_record:
            blocked[~has_row] = True
        elif not has_row.all() and (self._condition != _AVAILABLE or self.boosts):
            ids = [item_ids[place] for place in np.flatnonzero(~has_row).tolist()]
            bare = ColumnCatalogue(ids, {item_id.encode(): row for row, item_id in enumerate(ids)})
            of_bare = _effect(Matcher(bare), self._condition, self.boosts, np.ones(len(ids), dtype=bool))
            parts.append((~has_row, of_bare, slice(None)))
        for places, effect, chosen in parts:
            if effect.blocked is not None:
                blocked[places] = effect.blocked[chosen]
            if effect.bonus is not None:
                bonus[places] = effect.bonus[chosen]
        return Effect(blocked if blocked.any() else None, bonus if bonus.any() else None)

    @lazy
    def unknown_rows(self) -> Ints:
        """The allowed items that the model does not know, and that have a record or are in a set of the filter."""
        catalogue, part = self.catalogue, slice(self.catalogue.known, self.size)
        if part.start == part.stop:
            return np.empty(0, dtype=np.int64)
        exists = catalogue.recorded()[part]
        for name in {leaf.name for leaf in leaves(self._condition) if leaf.kind == "set"}:
            exists = exists | catalogue.members(name)[part]
        blocked = self.of_all.blocked
        return part.start + np.flatnonzero(exists if blocked is None else exists & ~blocked[part])

    def set_names(self) -> set[str]:
        """Those that the condition or a boost names."""
        conditions = Junction(True, (self._condition, *(boosted for boosted, _ in self.boosts)))
        return {leaf.name for leaf in leaves(conditions) if leaf.kind == "set"}

    def without(self, values: Mapping[str, Sequence[Any]]) -> "Selection":
        """Also leaves out the items that have one of these values, by attribute."""
        others = [
            Junction(False, (Leaf("among", name, tuple(own), negated=True), Leaf("present", name, negated=True)))
            for name, own in values.items()
        ]
        blocked, bonus = self.of_members
        refused = ~self._matcher.matches(Junction(True, tuple(others)), self.size)
        narrower = copy(self)
        vars(narrower).pop("unknown_rows", None)
        effect = Effect(refused if blocked is None else refused | blocked, None if bonus is None else bonus * ~refused)
        narrower._take(Junction(True, (self._condition, *others)), effect)
        return narrower


class Selector:
    """Makes the Selections of one catalogue, and keeps them until it changes."""

    def __init__(self, catalogue: ColumnCatalogue) -> None:
        self.catalogue, self._matcher = catalogue, Matcher(catalogue)
        self._kept: LRUCache[Criteria, tuple[Selection, int]] = LRUCache(_CACHE_BYTES, lambda entry: entry[1])
        self._warnings: LRUCache[str, str] = LRUCache(256)
        self._orders: LRUCache[object, Ints] = LRUCache(8)
        self._sorting = threading.Lock()
        self._plain = self._selection(_AVAILABLE, ())

    def available(self) -> Selection:
        """For a request without filters and boosts."""
        if self._plain.revision != self.catalogue.revision:
            with self.catalogue.lock:
                self._kept.clear()
                self._plain = self._selection(_AVAILABLE, ())
        return self._plain

    def has(self, criteria: Criteria) -> bool:
        """Return whether `select` would have nothing to work out."""
        return self._kept_for(criteria) is not None

    def select(self, criteria: Criteria) -> Selection:
        """A mistake in a filter raises FieldError."""
        if selection := self._kept_for(criteria):
            return selection
        self.available()
        selection = self.make(criteria, from_json(criteria.params))
        size = selection.size * (12 if criteria.boosts else 3) + 20 * len(criteria.params) + _BYTES_OF_A_KEY
        with self.catalogue.lock, suppress(ValueError):  # It is larger than the cache.
            self._kept[criteria] = selection, size + 300 * len(criteria.categories or ())
        return selection

    def _kept_for(self, criteria: Criteria) -> Selection | None:
        with self.catalogue.lock:
            entry = self._kept.get(criteria)
            return entry[0] if entry and entry[0].revision == self.catalogue.revision else None

    def make(self, criteria: Criteria, params: Mapping[str, Any]) -> Selection:
        """With these parameters, and not those of the criteria."""
        catalogue = self.catalogue
        budget = Budget()
        parts = [bind(field, text, params, catalogue, budget) for field, text in criteria.filters]
        if criteria.categories is not None:
            parts.append(Leaf("among", "categories", criteria.categories))
        boosts = [
            (bind(f"boost.{number}.filter", text, params, catalogue, budget), math.log(factor))
            for number, (text, factor) in enumerate(criteria.boosts)
        ]
        condition = Junction(True, (_AVAILABLE, *parts)) if parts else _AVAILABLE
        selection = self._selection(condition, boosts, has_candidates=criteria.has_candidates)
        named = leaves(Junction(True, (condition, *(boosted for boosted, _ in boosts))))
        asked = dict.fromkeys(text for leaf in named if leaf[:2] == ("among", "categories") for text in leaf.argument)
        if asked:
            absent = catalogue.read(
                catalogue.categories, lambda: list(islice(filterfalse(catalogue.categories.has, asked), _MOST_WARNINGS))
            )
            selection.warnings = list(map(self._warning, absent))
        return selection

    def order(self, catalogue: ColumnCatalogue, sort: str) -> Ints:
        """Return the rows that have an attribute, in its order. A minus before its name means descending."""
        with self._sorting:  # Requests that want the same order wait for one sort.
            with catalogue.lock:
                column = catalogue.columns[sort.removeprefix("-")]
                size = len(catalogue)
                key = sort, column.revision, size if sort.endswith(("item_id", "available")) else 0
                if key in self._orders:
                    return self._orders[key]
                snapshot = column.snapshot()
            order = self._orders[key] = snapshot.in_order(size, descending=sort.startswith("-"))
            return order

    def _selection(self, condition: Condition, boosts: Boosts, *, has_candidates: bool = False) -> Selection:
        return Selection(self.catalogue, self._matcher, condition, boosts, has_candidates=has_candidates)

    def _warning(self, category: str) -> str:
        """It is kept, because finding the nearest name is slow."""
        with self.catalogue.lock:
            warning = self._warnings.get(category)
        if warning is None:
            hint = suggestion(category, self.catalogue.categories.texts())
            warning = f"No item has the category {quoted(category)}.{hint}"
            with self.catalogue.lock:
                self._warnings[category] = warning
        return warning


def _effect(matcher: Matcher, condition: Condition, boosts: Boosts, among: Bools) -> Effect:
    allowed = matcher.matches(condition, len(among)) & among
    bonus = None
    for boosted, amount in boosts:
        part = np.multiply(matcher.matches(boosted, len(among)) & allowed, amount, dtype=np.float32)
        bonus = part if bonus is None else np.add(bonus, part, out=bonus)
    return Effect(None if allowed.all() else ~allowed, bonus)


def _for_heads(effect: Effect, families: Families, size: int) -> Effect:
    if not families:
        return effect
    allowed = np.ones(size, dtype=bool) if effect.blocked is None else ~effect.blocked
    bonus = None if effect.bonus is None else families.highest_of(effect.bonus, allowed)
    return Effect(~families.any_of(allowed), bonus)
