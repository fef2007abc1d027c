"""Reading the catalogue's records, for people who browse it."""

from itertools import islice
from typing import Any

from nownext_core.data.catalogue import OWN_FIELDS
from nownext_core.filters.catalogue import ColumnCatalogue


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
    """The items from a row on whose title and id have every word, and the row of the next such item.

    It may read every title, so call it in a thread.
    """
    words, titles = text.casefold().split(), catalogue.titles()
    texts = (f"{titles.item(row) or ''}\n{catalogue.ids[row]}".casefold() for row in range(start, len(titles)))
    longest = max(words, key=len, default="")
    rows = (row for row, own in enumerate(texts, start) if longest in own and all(word in own for word in words))
    found = list(islice(rows, count + 1))
    return [catalogue.ids[row] for row in found[:count]], found[count] if found[count:] else None
