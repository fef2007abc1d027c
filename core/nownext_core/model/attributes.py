"""Items' attributes as numbers: what a model learns from, and what it compares items by."""

import hashlib
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from nownext_core.util.arrays import Floats, Ints

if TYPE_CHECKING:  # A server needs no reader of files.
    from nownext_core.logs.items import ItemFile

TOKENS_AN_ITEM, MOST_TOKENS, SKETCH_WIDTH = 32, 50_000, 128
_ITEMS_AT_ONCE = 4096
# Scripts without spaces between words are read in overlapping pairs of characters.
_WORDS = re.compile(r"(?=([\u0e00-\u0eff\u3040-\u9fff]{2}))|([^\W\u0e00-\u0eff\u3040-\u9fff]+)")
_ASCII_WORDS = re.compile(r"\w+", re.ASCII)


def tokens_of(item_id: str, file: "ItemFile") -> list[str]:
    """Its brand, its price band, its categories and the words of its title."""
    tokens = []
    if brand := file.brands.get(item_id):
        tokens.append(f"brand {brand.casefold()}")
    if (price := file.prices.get(item_id, 0)) > 0:
        tokens.append(f"price {math.floor(2 * math.log2(price))}")
    if item := file.catalogue.get(item_id):
        tokens += [f"category {name}" for name in item.categories or ()]
        tokens += [f"word {word}" for word in words_of(item.title or "")]
    return list(dict.fromkeys(tokens))


def words_of(title: str) -> list[str]:
    if title.isascii():  # The same words, three times as fast.
        return _ASCII_WORDS.findall(title.lower())
    return [pair or word for pair, word in _WORDS.findall(title.casefold())]


class Tokens(BaseModel):
    """The tokens that a model knows. They are numbered from 1, and 0 is padding."""

    names: list[str]
    weights: list[float]  # A rare token weighs more.

    @classmethod
    def of(cls, items: Iterable[list[str]]) -> "Tokens":
        """A token of only one item says nothing about any other, so it is left out."""
        counts: Counter[str] = Counter()
        size = 0
        for tokens in items:
            counts.update(tokens)
            size += 1
        shared = [(name, count) for name, count in counts.most_common(MOST_TOKENS) if 1 < count < size]
        return cls(names=[name for name, _ in shared], weights=[round(math.log(size / n), 3) for _, n in shared])

    def number(self, item_ids: Sequence[str], file: "ItemFile") -> NDArray[np.int32]:
        """[items, TOKENS_AN_ITEM]"""
        numbers = {name: number for number, name in enumerate(self.names, 1)}
        table = np.zeros((len(item_ids), TOKENS_AN_ITEM), dtype=np.int32)
        for row, item_id in zip(table, item_ids, strict=True):
            own = [numbers[name] for name in tokens_of(item_id, file) if name in numbers][:TOKENS_AN_ITEM]
            row[: len(own)] = own
        return table

    def shares(self, numbers: NDArray[np.int32] | Ints) -> Floats:
        """Each token's weight in its item. An item's weights have length 1."""
        return unit_rows(np.array([0, *self.weights], dtype=np.float32)[numbers])

    def sketches(self, numbers: NDArray[np.int32]) -> Floats:
        """Short vectors whose dot product is about the weighted share of tokens that two items have in common."""
        hashes = b"".join(hashlib.shake_256(name.encode()).digest(SKETCH_WIDTH // 8) for name in ("", *self.names))
        signs = np.unpackbits(np.frombuffer(hashes, np.uint8)).reshape(-1, SKETCH_WIDTH).astype(np.float32) * 2 - 1
        return unit_rows(self.weighted_sums(numbers, signs))

    def groups(self, numbers: NDArray[np.int32]) -> Ints:
        """[items, 3]: labels for each item's narrowest category, its brand, and the two together. 0 is none."""

        def rarest(kind: str) -> Ints:
            of_kind = np.array([False, *(name.startswith(kind) for name in self.names)])
            found: Ints = (numbers * of_kind[numbers]).max(axis=1).astype(np.int64)  # Common tokens come first.
            return found

        category, brand = rarest("category "), rarest("brand ")
        return np.stack([category, brand, (category * (MOST_TOKENS + 1) + brand) * (category * brand > 0)], axis=1)

    def weighted_sums(self, numbers: NDArray[np.int32], vectors: Floats) -> Floats:
        """For each item, of the vectors of its tokens."""
        sums, shares = np.empty((len(numbers), vectors.shape[1]), dtype=np.float32), self.shares(numbers)
        for start in range(0, len(numbers), _ITEMS_AT_ONCE):
            part = slice(start, start + _ITEMS_AT_ONCE)
            sums[part] = (shares[part, None] @ vectors[numbers[part]])[:, 0]
        return sums


def unit_rows(rows: Floats) -> Floats:
    scaled: Floats = rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + np.float32(1e-9))
    return scaled
