"""Reading the catalogue's records, for people who browse it."""

import heapq
from functools import partial
from itertools import islice
from typing import Any

from nownext_core.data.catalogue import OWN_FIELDS
from nownext_core.data.events import is_placeholder
from nownext_core.errors import FieldError
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.conditions import no_such_attribute
from nownext_core.util.arrays import Bools

_MOST_VALUES = 200


def record_of(catalogue: ColumnCatalogue, item_id: str) -> dict[str, Any]:
    with catalogue.lock:
        values = catalogue.values(item_id, catalogue.columns)
    attributes = {name: values[name] for name in sorted(values) if name not in OWN_FIELDS and values[name] is not None}
    return {
        **{name: values[name] for name in OWN_FIELDS},
        "categories": values["categories"] or [],
        "attributes": attributes,
    }


def search(catalogue: ColumnCatalogue, text: str, start: int, count: int) -> tuple[list[str], int | None]:
    """Return the items from a row on whose title, id and categories have every word, and the row of the next one.

    It may read every title, so call it in a thread.
    """
    titles = catalogue.titles()
    words = sorted(set(text.casefold().split()), key=len, reverse=True)
    categories = catalogue.categories

    def in_categories() -> dict[str, Bools]:
        names = set(categories.texts())
        size = len(catalogue)
        return {word: categories.among([name for name in names if word in name.casefold()], size) for word in words}

    by_category = catalogue.read(categories, in_categories)

    def matches(row: int) -> bool:
        own = f"{titles.item(row) or ''}\n{catalogue.ids[row]}".casefold()
        has_words = all(word in own or in_category.item(row) for word, in_category in by_category.items())
        return has_words and not is_placeholder(catalogue.ids[row])

    found = list(islice(filter(matches, range(start, len(titles))), count + 1))
    return [catalogue.ids[row] for row in found[:count]], found[count] if found[count:] else None


def values_of(catalogue: ColumnCatalogue, name: str, text: str) -> dict[str, Any]:
    """Return an attribute's commonest values that hold this text. It may read every row, so call it in a thread."""
    with catalogue.lock:
        if name not in catalogue.columns:
            raise FieldError("name", f"In name: {no_such_attribute(name, catalogue)}", "unknown_attribute")
        column = catalogue.columns[name]
        size = len(catalogue)
    # Without the lock, which requests need. A value that changes meanwhile may be missed, but categories can move.
    count = partial(column.counts, size)
    counts = catalogue.read(column, count) if name == "categories" else count()
    wanted = text.casefold()
    matching = [value for value in counts if wanted in str(value).casefold()] if wanted else list(counts)
    commonest = heapq.nlargest(_MOST_VALUES, matching, key=counts.__getitem__)
    numbers = counts if column.type == "number" else ()
    return {
        "values": [{"value": value, "items": counts[value]} for value in commonest],
        "total": len(matching),
        "lowest": min(numbers, default=None),
        "highest": max(numbers, default=None),
    }
