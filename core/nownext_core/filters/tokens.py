"""What the catalogue's items have in common: their categories, attributes and words, as numbered tokens."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.catalogue import OWN_FIELDS
from nownext_core.data.families import PARENT
from nownext_core.filters.categories import with_parents
from nownext_core.filters.columns import Column, grown
from nownext_core.logs import names
from nownext_core.logs.columns import Role
from nownext_core.model.attributes import TOKENS_AN_ITEM, words_of
from nownext_core.util.arrays import Floats, Ints
from nownext_core.util.sorted_lists import Lists, SortedLists

CATEGORY, ATTRIBUTE, WORD = KINDS = range(3)
KIND_BITS = 2  # A token is its number, and then its kind.
_MOST_OF_A_KIND = 8, 8, TOKENS_AN_ITEM - 16
_LONGEST_VALUE = 60  # A longer text is a description or an address, which no other item has.
_MOST_ATTRIBUTES = 16  # The brand is always one of them.
_BRAND = Role("brand", names.BRAND)


class TokenArrays(NamedTuple):
    """The tokens, for compiled loops."""

    of_items: NDArray[np.int32]  # [rows, tokens], padded with 0. Rows after its end have none.
    items: Lists  # For each token's number, the rows that have had it, as keys.
    log_counts: Floats  # For each token's number, log(the items that have it).
    log_described: float  # log(the items that have any).
    prices: NDArray[np.float64]  # By row. NaN is missing.


class TokenChange(NamedTuple):
    """The new tokens of some rows."""

    rows: Ints
    new: NDArray[np.int32]  # [rows, tokens]
    lost: tuple[Ints, Ints]  # Tokens' numbers, and the rows that no longer have them.
    gained: tuple[Ints, Ints]


class ItemTokens:
    """Follows the records of one catalogue, so it needs no training and knows an item as soon as that is there."""

    def __init__(self) -> None:
        self.described = 0
        next_number = itertools.count(1).__next__
        self._numbers = [defaultdict[str, int](next_number) for _ in KINDS]
        self.count = 1
        self._of_items = np.zeros((0, TOKENS_AN_ITEM), dtype=np.int32)
        self._items = SortedLists()
        self._counts = np.zeros(1, dtype=np.int64)
        self._log_counts = np.zeros(1, dtype=np.float32)

    def arrays(self, prices: NDArray[np.float64]) -> TokenArrays:
        log_described = float(np.log(self.described + 1))
        return TokenArrays(self._of_items, self._items.lists, self._log_counts, log_described, prices)

    def has_any(self, row: int) -> bool:
        """Return whether an item has a token that another has too."""
        return row < len(self._of_items) and bool((self._counts[self._of_items[row] >> KIND_BITS] > 1).any())

    def unused(self) -> int:
        """Return how many tokens no item has any more."""
        return self.count - 1 - int(np.count_nonzero(self._counts))

    def _number(self, columns: Mapping[str, Sequence[Any]]) -> NDArray[np.int32]:
        """Return [records, tokens], from the records' titles, categories and other texts."""
        count = len(columns["title"])
        labels = [_labels(name, values) for name, values in columns.items() if name not in ("title", "categories")]
        by_kind: Sequence[Iterable[Iterable[str]]] = (
            (chain.from_iterable(map(with_parents, own or ())) for own in columns["categories"]),
            map(chain.from_iterable, zip(*labels, strict=True)) if labels else repeat((), count),
            (words_of(title or "") for title in columns["title"]),
        )
        table = np.zeros((count, TOKENS_AN_ITEM), dtype=np.int32)
        slots = np.arange(TOKENS_AN_ITEM)
        starts = np.zeros((count, 1), dtype=np.int64)
        for kind, records in enumerate(by_kind):
            texts = [list(dict.fromkeys(own))[: _MOST_OF_A_KIND[kind]] for own in records]
            numbers = np.fromiter(map(self._numbers[kind].__getitem__, chain.from_iterable(texts)), np.int32)
            ends = starts + np.fromiter(map(len, texts), np.int64)[:, None]
            table[(slots >= starts) & (slots < ends)] = numbers << KIND_BITS | kind
            starts = ends
        self.count = 1 + sum(map(len, self._numbers))
        return table

    def prepare(self, rows: Ints, columns: Mapping[str, Sequence[Any]]) -> TokenChange:
        """Work out the new tokens of these distinct rows, and make room for them. No reader notices this."""
        new = self._number(columns)
        if (missing := int(rows.max()) + 1 - len(self._of_items)) > 0:
            self._of_items = np.pad(self._of_items, ((0, missing + len(self._of_items) // 4), (0, 0)))
        self._counts = grown(self._counts, self.count, 0)
        self._log_counts = grown(self._log_counts, self.count, 0)
        self._items.extend_to(self.count)
        old = self._of_items[rows]
        change = TokenChange(rows, new, lost=_only_in(old, new, rows), gained=_only_in(new, old, rows))
        self._items.reserve(*np.unique(change.gained[0], return_counts=True))
        return change

    def write(self, change: TokenChange) -> None:
        """Hold the lock. It copies no whole array, so it is quick in a catalogue of any size."""
        self.described += int(np.count_nonzero(change.new[:, 0]) - np.count_nonzero(self._of_items[change.rows, 0]))
        self._of_items[change.rows] = change.new
        steps = (change.lost, self._items.remove, -1), (change.gained, self._items.insert, 1)
        for (numbers, rows), apply, step in steps:
            apply(numbers, rows, np.zeros_like(numbers))
            np.add.at(self._counts, numbers, step)
            self._log_counts[numbers] = np.log(np.maximum(self._counts[numbers], 1))


def _only_in(these: NDArray[np.int32], others: NDArray[np.int32], rows: Ints) -> tuple[Ints, Ints]:
    """Return the numbers and the rows of the tokens that a row has in one table, and not in the other."""
    differs = these > 0
    if differs.any() and others.any():
        differs &= (these[:, :, None] != others[:, None]).all(axis=2)
    places, slots = np.nonzero(differs)
    return (these[places, slots] >> KIND_BITS).astype(np.int64), rows[places]


def token_columns(columns: Mapping[str, Column]) -> list[str]:
    """Return the names of the columns that give tokens."""
    texts = sorted(
        name
        for name, column in columns.items()
        if column.type in ("text", "list") and name not in (*OWN_FIELDS, PARENT)
    )
    brands = [texts[at] for at in _BRAND.matches(texts)]
    return ["title", "categories", *[*brands[:1], *texts][:_MOST_ATTRIBUTES]]


def _labels(name: str, values: Sequence[Any]) -> list[Sequence[str]]:
    """Return the texts of one attribute's tokens, for each record."""
    if list in map(type, values):
        labels = iter(_labels(name, list(chain.from_iterable(filter(None, values)))))
        return [list(chain.from_iterable(islice(labels, len(own or ())))) for own in values]
    return [
        (f"{name}={text.casefold()}",) if text and len(text) <= _LONGEST_VALUE and "://" not in text else ()
        for text in values
    ]
