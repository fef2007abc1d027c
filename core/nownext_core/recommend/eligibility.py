"""Which items a request lets its list hold. Every stage gets the answer from here."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from nownext_core.api.options import RECENT, RecommendOptions
from nownext_core.data.history import History
from nownext_core.data.seen import Seen
from nownext_core.filters.selection import Selection
from nownext_core.model.event_types import is_named
from nownext_core.recommend.history_reader import HistoryReader, RecentEvents, for_stored_types
from nownext_core.recommend.items import Entry, ItemTable
from nownext_core.retrieval.constraints import Constraints
from nownext_core.util.arrays import Ints

_LONG_HISTORY_BYTES = 4096  # From here on, looking up the best items in it is quicker than parsing all of it.


class Eligibility(NamedTuple):
    """One request's rules about which items its list may hold."""

    selection: Selection  # The filters and boosts.
    left_out: list[bytes]
    candidates: list[bytes] | None  # If given, no other item is eligible.
    # A long history whose items are left out too. `constraints` has only its newest, and `unseen` checks the rest.
    seen_to_check: History | None = None

    def constraints(self, table: ItemTable) -> Constraints:
        """Return these rules for a table of items, in its numbers."""
        blocked, bonus = table.effect(self.selection)
        excluded = table.find(self.left_out) + table.placeholders
        candidates = None if self.candidates is None else table.find(self.candidates)
        return Constraints(blocked, excluded, candidates, bonus)

    def numbers_in(self, table: ItemTable) -> Ints:
        """Return the numbers of a table's eligible items."""
        return self.complete().constraints(table).among(np.arange(len(table.ids)))

    def among(self, item_ids: Sequence[str]) -> list[str]:
        """Return the eligible ones of some distinct items. Boosted ones come first, and the rest keep their order."""
        table = ItemTable(item_ids)
        numbers = self.numbers_in(table)
        if (bonus := table.effect(self.selection).bonus) is not None:
            numbers = numbers[np.argsort(-bonus[numbers], kind="stable")]
        return [item_ids[number] for number in numbers.tolist()]

    def unseen(self, ranking: Iterable[Entry]) -> Iterator[Entry]:
        """Yield the (item id, score) pairs whose items are not in `seen_to_check`."""
        seen = () if self.seen_to_check is None else Seen(self.seen_to_check)
        return (pair for pair in ranking if pair[0] not in seen)

    def without(self, item_ids: Iterable[str]) -> "Eligibility":
        """Also leave out these items, and their families."""
        return self._replace(left_out=[*self.left_out, *map(self.selection.head_of, map(str.encode, item_ids))])

    def complete(self) -> "Eligibility":
        """Return the same rules, with every item of a long history in `left_out`."""
        if self.seen_to_check is None:
            return self
        return self._replace(left_out=self.left_out + self.seen_to_check.fields().item_ids, seen_to_check=None)

    def without_seen(self, history: History, events: RecentEvents) -> "Eligibility":
        """Also leave out every item of the history. `events` are those that are parsed already."""
        has_all = events.complete and not events.has_unread
        if not has_all and len(history.packed) > _LONG_HISTORY_BYTES:
            return Eligibility(self.selection, self.left_out + events.fields.item_ids, self.candidates, history)
        seen = events.fields if has_all and not events.unknown else history.fields()
        return Eligibility(self.selection, self.left_out + seen.item_ids, self.candidates)


def eligibility_of(
    options: RecommendOptions, selection: Selection, history: History, at: int, reader: HistoryReader
) -> Eligibility:
    """Return the rules of a request's options, apart from `exclude_seen`, which a pin can override."""
    left_out = reader.rejected(history)
    if options.exclude:
        left_out += map(selection.head_of, map(str.encode, options.exclude))
    if options.exclude_recent:
        recent = _items_of_types(history.since(at - options.exclude_recent), options.seen_types)
        left_out += dict.fromkeys(recent)
    candidates = None if options.candidates is None else list(map(str.encode, options.candidates))
    if options.candidates and selection.families:
        allowed = map(str.encode, filter(selection.allows, options.candidates))
        candidates = list(map(selection.head_of, allowed))
    if options.lists_only_own:
        own = reader.item_ids(history) if options.seen_types is None else _items_of_types(history, options.seen_types)
        newest_first = dict.fromkeys(reversed(own))
        if candidates is None:
            candidates = list(newest_first)
        elif options.sort == RECENT:
            candidates = list(filter(set(candidates).__contains__, newest_first))
        else:
            candidates = list(filter(newest_first.__contains__, candidates))
    return Eligibility(selection, left_out, candidates)


def _items_of_types(history: History, types: Sequence[str] | None) -> list[bytes]:
    fields = history.fields()
    if types is None:
        return fields.item_ids
    is_meant = for_stored_types(partial(is_named, names=types))
    return [item_id for item_id, kind in zip(fields.item_ids, fields.types, strict=True) if is_meant(kind)]
