"""One attribute of all items, in arrays. A mask has one entry for each of the first `size` rows."""

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from itertools import chain, count, filterfalse, islice
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.catalogue import MAX_EXACT_INTEGER, AttributeType
from nownext_core.util.arrays import Bools, Ints, expand_ranges
from nownext_core.util.texts import compared, text_order

Array = TypeVar("Array", bound=NDArray[Any])
ORDERS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
next_revision = count(1).__next__
_UFUNCS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_HASH_BITS = 18
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_FEW_VALUES = 12  # Up to here, comparing with each value is quicker than a look-up.


def grown(array: Array, size: int, fill: object) -> Array:
    """The same array if it is long enough, or else a copy with room to spare."""
    if len(array) >= size:
        return array
    longer: Any = np.full(size + size // 4, fill, dtype=array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[no-any-return]


class Column(ABC):
    """The values of one attribute, by row. None is a missing value."""

    type: AttributeType
    revision = 0  # It changes with the values, and no other column ever has the same one.

    @abstractmethod
    def grow(self, size: int) -> None: ...

    @abstractmethod
    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        """Whether anything changed. The rows are distinct."""

    @abstractmethod
    def value(self, row: int) -> Any: ...

    def values(self, rows: Ints) -> list[Any]:
        return list(map(self.value, rows.tolist()))

    @abstractmethod
    def present(self, size: int) -> Bools: ...

    @abstractmethod
    def among(self, values: Sequence[Any], size: int) -> Bools:
        """Which rows have one of these values."""

    def ordered(self, order: str, value: Any, size: int) -> Bools:
        """Which rows have a value that is before or after this one."""
        raise TypeError(f"A {self.type} has no order.")

    def in_order(self, size: int, *, descending: bool) -> Ints:
        """Return the rows that have a value, in its order. Equal ones keep the order of their rows."""
        raise TypeError(f"A {self.type} has no order.")

    def snapshot(self) -> Self:
        """Return a copy whose values later writes do not change."""
        twin = copy(self)
        vars(twin).update({name: own.copy() for name, own in vars(self).items() if isinstance(own, np.ndarray)})
        return twin

    def unused(self) -> int:
        """Return how many texts it keeps that no row has, if there is no bound on those."""
        return 0

    def counts(self, size: int) -> dict[Any, int]:
        """Return how many rows have each value."""
        return Counter(own for own in map(self.value, range(size)) if own is not None)

    def with_room_for(self, new_values: int) -> "Column":
        """This column, or a copy of another kind."""
        return self


class NumberColumn(Column):
    """Numbers, where NaN is missing."""

    def __init__(self) -> None:
        self.type, self.numbers = "number", np.empty(0)

    def grow(self, size: int) -> None:
        self.numbers = grown(self.numbers, size, np.nan)

    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        return _assign(self.numbers, rows, np.array(values, dtype=np.float64))

    def value(self, row: int) -> float | None:
        number = self.numbers.item(row)
        if number.is_integer() and abs(number) <= MAX_EXACT_INTEGER:
            return int(number)
        return number if number == number else None

    def present(self, size: int) -> Bools:
        return ~np.isnan(self.numbers[:size])

    def among(self, values: Sequence[Any], size: int) -> Bools:
        numbers = self.numbers[:size] if len(values) <= _FEW_VALUES else self.numbers[:size] + 0.0  # No -0.0 stays.
        return _among(numbers, [float(value) + 0.0 for value in values])

    def ordered(self, order: str, value: Any, size: int) -> Bools:
        mask: Bools = ORDERS[order](self.numbers[:size], float(value))
        return mask

    def in_order(self, size: int, *, descending: bool) -> Ints:
        rows = np.flatnonzero(self.present(size))
        return rows[np.argsort(-self.numbers[rows] if descending else self.numbers[rows], kind="stable")]

    def counts(self, size: int) -> dict[Any, int]:
        numbers, counts = np.unique(self.numbers[:size][self.present(size)], return_counts=True)
        return dict(zip(numbers.tolist(), counts.tolist(), strict=True))


class _Dictionary:
    """Gives each value a code. None has 0."""

    def __init__(self) -> None:
        self.values: list[Any] = [None]
        self.codes: dict[Any, int] = {None: 0}

    def encode(self, values: Sequence[Any]) -> list[int]:
        for value in filterfalse(self.codes.__contains__, values):
            self.codes[value] = len(self.values)
            self.values.append(value)
        return list(map(self.codes.__getitem__, values))

    def among(self, codes: NDArray[Any], values: Sequence[Any]) -> Bools:
        wanted = [self.codes[value] for value in values if value in self.codes]
        if len(wanted) <= _FEW_VALUES:
            return _among(codes, wanted)
        table = np.zeros(len(self.values), dtype=bool)
        table[wanted] = True
        return table.take(codes)

    def counts(self, by_code: Ints) -> dict[Any, int]:
        return {value: count for value, count in zip(self.values[1:], by_code[1:].tolist(), strict=False) if count}


class CodedColumn(Column):
    """Booleans, or texts of which many items have the same one."""

    def __init__(self, kind: AttributeType, default: object = None) -> None:
        self.type, self._dictionary, self._codes = kind, _Dictionary(), np.empty(0, dtype=np.uint16)
        (self._default,) = self._dictionary.encode([default])

    def grow(self, size: int) -> None:
        self._codes = grown(self._codes, size, self._default)

    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        return _assign(self._codes, rows, np.array(self._dictionary.encode(values), dtype=np.uint16))

    def value(self, row: int) -> Any:
        return self._dictionary.values[self._codes.item(row)]

    def values(self, rows: Ints) -> list[Any]:
        return list(map(self._dictionary.values.__getitem__, self._codes[rows].tolist()))

    def present(self, size: int) -> Bools:
        return self._codes[:size] > 0

    def among(self, values: Sequence[Any], size: int) -> Bools:
        return self._dictionary.among(self._codes[:size], values)

    def ordered(self, order: str, value: Any, size: int) -> Bools:
        distinct = np.array(self._dictionary.values, dtype=object)
        return compared(distinct, _UFUNCS[order], value, np.arange(len(distinct)) > 0).take(self._codes[:size])

    def in_order(self, size: int, *, descending: bool) -> Ints:
        distinct = self._dictionary.values[1:]
        order = np.argsort(distinct) if self.type == "boolean" else text_order(np.array(distinct, dtype=object))
        ranks = np.argsort(order[::-1] if descending else order).astype(np.uint16)
        rows = np.flatnonzero(self.present(size))
        return rows[np.argsort(ranks[self._codes[rows] - 1], kind="stable")]

    def counts(self, size: int) -> dict[Any, int]:
        return self._dictionary.counts(np.bincount(self._codes[:size]))

    def with_room_for(self, new_values: int) -> Column:
        values = self._dictionary.values
        if len(values) + new_values <= 2**16:
            return self
        column = TextColumn()
        column.texts = np.array(values, dtype=object)[self._codes]
        column.hashes = np.array(_hashes(values))[self._codes]
        return column


class TextColumn(Column):
    """Texts of which most differ, such as titles. They are compared by their hashes."""

    def __init__(self) -> None:
        self.type, self.texts, self.hashes = "text", np.empty(0, dtype=object), np.empty(0, dtype=np.int64)

    def grow(self, size: int) -> None:
        self.texts, self.hashes = grown(self.texts, size, None), grown(self.hashes, size, 0)

    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        self.texts[rows] = np.array(values, dtype=object)
        return _assign(self.hashes, rows, np.array(_hashes(values)))

    def value(self, row: int) -> Any:
        return self.texts.item(row)

    def values(self, rows: Ints) -> list[Any]:
        return list(self.texts[rows])

    def present(self, size: int) -> Bools:
        mask: Bools = self.hashes[:size] != 0
        return mask

    def among(self, values: Sequence[Any], size: int) -> Bools:
        return _among(self.hashes[:size], _hashes(values))

    def ordered(self, order: str, value: Any, size: int) -> Bools:
        return compared(self.texts, _UFUNCS[order], value, self.present(size))

    def in_order(self, size: int, *, descending: bool) -> Ints:
        rows = np.flatnonzero(self.present(size))
        return rows[text_order(self.texts[rows], descending=descending)]


class IdColumn(TextColumn):
    """Lets a filter read the ids. It does not hold its catalogue, so that one is freed as soon as it is replaced."""

    def __init__(self, ids: Sequence[str], *rows: Mapping[bytes, int]) -> None:
        super().__init__()
        self._ids = ids
        self._rows = rows
        self._size = 0

    def grow(self, size: int) -> None:
        self.texts = grown(self.texts, size, None)
        self.texts[self._size : size] = self._ids[self._size : size]
        self._size = size

    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        return False

    def present(self, size: int) -> Bools:
        return np.ones(size, dtype=bool)

    def among(self, values: Sequence[Any], size: int) -> Bools:
        item_ids = list(map(str.encode, values))
        mask = np.zeros(size, dtype=bool)
        for rows in self._rows:
            mask[[row for row in map(rows.get, item_ids) if row is not None and row < size]] = True
        return mask


class ListColumn(Column):
    """Lists of texts, end to end. A changed list moves to the end, and its old place is cleared."""

    def __init__(self) -> None:
        self.type, self._dictionary, self._used = "list", _Dictionary(), 0
        self._codes, self._owners = np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int32)
        self._starts, self._lengths = np.empty(0, dtype=np.int32), np.empty(0, dtype=np.int32)  # -1 is missing.
        self._counts = np.zeros(1, dtype=np.int64)  # By code. That of 0 counts the cleared places.

    def grow(self, size: int) -> None:
        self._starts, self._lengths = grown(self._starts, size, 0), grown(self._lengths, size, -1)

    def write(self, rows: Ints, values: Sequence[Any]) -> bool:
        codes = np.array(self._dictionary.encode([*chain.from_iterable(filter(None, values))]), dtype=np.int32)
        lengths = np.array([-1 if value is None else len(value) for value in values])
        _, places = expand_ranges(self._starts[rows].astype(np.int64), self._lengths[rows].clip(min=0).astype(np.int64))
        if np.array_equal(lengths, self._lengths[rows]) and np.array_equal(codes, self._codes[places]):
            return False
        self._counts = grown(self._counts, len(self._dictionary.values), 0)
        np.subtract.at(self._counts, self._codes[places], 1)
        np.add.at(self._counts, codes, 1)
        self._codes[places], self._counts[0] = 0, self._counts[0] + len(places)
        start, end, sizes = self._used, self._used + len(codes), lengths.clip(min=0)
        self._codes, self._owners, self._used = grown(self._codes, end, 0), grown(self._owners, end, 0), end
        self._codes[start:end], self._owners[start:end] = codes, np.repeat(rows, sizes)
        self._starts[rows], self._lengths[rows] = start + sizes.cumsum() - sizes, lengths
        if 2 * self._counts[0] > end:
            self._close_gaps()
        return True

    def _close_gaps(self) -> None:
        kept = self._codes[: self._used] > 0
        self._starts = np.append(0, kept.cumsum()).astype(np.int32)[self._starts]
        self._codes, self._owners = self._codes[: self._used][kept], self._owners[: self._used][kept]
        self._used, self._counts[0] = len(self._codes), 0

    def value(self, row: int) -> list[str] | None:
        start, length, values = self._starts.item(row), self._lengths.item(row), self._dictionary.values
        return None if length < 0 else [values[code] for code in self._codes[start : start + length].tolist()]

    def values(self, rows: Ints) -> list[Any]:
        lengths = self._lengths[rows].astype(np.int64)
        _, places = expand_ranges(self._starts[rows].astype(np.int64), lengths.clip(min=0))
        texts = map(self._dictionary.values.__getitem__, self._codes[places].tolist())
        return [None if length < 0 else list(islice(texts, length)) for length in lengths.tolist()]

    def unused(self) -> int:
        return len(self._dictionary.values) - 1 - int(np.count_nonzero(self._counts[1:]))

    def present(self, size: int) -> Bools:
        return self._lengths[:size] >= 0

    def among(self, values: Sequence[Any], size: int) -> Bools:
        mask = np.zeros(size, dtype=bool)
        mask[self._owners.take(np.flatnonzero(self._dictionary.among(self._codes[: self._used], values)))] = True
        return mask

    def counts(self, size: int) -> dict[Any, int]:
        return self._dictionary.counts(self._counts)

    def has(self, text: str) -> bool:
        """Whether any row's list has it."""
        return text in self._dictionary.codes and bool(self._counts[self._dictionary.codes[text]])

    def texts(self) -> Iterator[str]:
        return map(self._dictionary.values.__getitem__, np.flatnonzero(self._counts[1:]) + 1)


def new_column(kind: AttributeType) -> Column:
    return NumberColumn() if kind == "number" else ListColumn() if kind == "list" else CodedColumn(kind)


def _assign(array: NDArray[Any], rows: Ints, values: NDArray[Any]) -> bool:
    changed = array[rows].tobytes() != values.tobytes()
    array[rows] = values
    return changed


def _hashes(texts: Sequence[str | None]) -> list[int]:
    return [0 if text is None else hash(text) | 1 for text in texts]


def _among(array: NDArray[Any], values: Sequence[Any]) -> Bools:
    if len(values) > _FEW_VALUES:
        return _among_many(array, np.sort(np.array(values, dtype=array.dtype)))
    mask = np.zeros(len(array), dtype=bool)
    for value in values:
        mask |= array == value
    return mask


def _among_many(array: NDArray[Any], values: NDArray[Any]) -> Bools:
    """Both have 64 bits, and the values are sorted. A table of their hashes rules most rows out at once."""

    def slots(numbers: NDArray[Any]) -> Ints:
        return (numbers.view(np.uint64) * _SPREAD >> np.uint64(64 - _HASH_BITS)).view(np.int64)

    table = np.zeros(2**_HASH_BITS, dtype=bool)
    table[slots(values)] = True
    mask = table.take(slots(array))
    likely = array[mask]
    mask[mask] = values.take(values.searchsorted(likely), mode="clip") == likely
    return mask
