"""The items that a model knows, in the order of their numbers, and the catalogue that travels with it."""

import gzip
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter

from nownext_core.data.catalogue import Catalogue, covers, in_pages
from nownext_core.data.families import parents_in
from nownext_core.model.card import ModelCard
from nownext_core.util.arrays import Floats

CATALOGUE = "catalogue.jsonl.gz"  # In pages, so that a worker never holds every record as an object.
_RECORDS_A_LINE = 2000
_PAGE = TypeAdapter(Catalogue)


class KnownIds(BaseModel):
    """A model's item ids, with their popularity in its log."""

    ids: list[str]
    popularity: list[float]  # Recent events for each item, which ranks them for users with no history.


class Vocabulary(KnownIds):
    """With the catalogue's records. Format 1 has them in items.json, and later ones in a file of their own."""

    catalogue: Catalogue = {}

    def write(self, file: Path) -> None:
        """Write the item ids, and the catalogue in a second file."""
        file.write_text(self.model_dump_json(exclude={"catalogue"}), encoding="utf-8")
        if self.catalogue:
            file.with_name(CATALOGUE).write_bytes(pack_catalogue(self.catalogue))


def whole_range(
    card: ModelCard, item_ids: Sequence[str], popularity: Floats, pages: Iterable[Catalogue]
) -> set[str] | None:
    """Return the ids of a model's records and of their parents, if its lists may hold no others."""
    recorded: set[str] = set()

    def noted(page: Catalogue) -> Catalogue:
        recorded.update(page)
        return page

    parents = parents_in(map(noted, pages))  # In one pass, because a bundle's pages are slow to read.
    recorded.update(parents.values())
    has_record = np.array([item_id in recorded for item_id in item_ids])
    return recorded if card.has_item_file and covers(has_record, popularity) else None


def read_items_file(text: bytes, packed: bytes | None) -> tuple[KnownIds, bytes]:
    """The ids of items.json, and its catalogue in pages, unless the bundle has that `packed` already.

    Requests go on during a swap because json calls Python for each record and number. Pydantic would hold the GIL.
    """
    found = json.loads(
        text,
        object_hook=lambda entry: entry if packed is None or "ids" in entry else None,
        parse_float=lambda digits: float(digits),
    )
    if packed is None:
        packed = _pack(map(_PAGE.validate_python, in_pages(found.get("catalogue", {}), _RECORDS_A_LINE)))
    return KnownIds.model_validate(found), packed


def pack_catalogue(catalogue: Catalogue) -> bytes:
    return _pack(in_pages(catalogue, _RECORDS_A_LINE))


def _pack(pages: Iterable[Catalogue]) -> bytes:
    """A bundle's records come first, so an attribute that is removed need not be named."""
    lines = (
        _PAGE.dump_json({item_id: item.without_nulls() for item_id, item in page.items()}, exclude_none=True) + b"\n"
        for page in pages
    )
    return b"".join(gzip.compress(line, compresslevel=3, mtime=0) for line in lines)


def catalogue_pages(packed: bytes) -> Iterator[Catalogue]:
    return map(_PAGE.validate_json, gzip.GzipFile(fileobj=io.BytesIO(packed)))


def read_catalogue(packed: bytes) -> Catalogue:
    return {item_id: item for page in catalogue_pages(packed) for item_id, item in page.items()}
