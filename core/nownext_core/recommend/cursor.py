"""A cursor holds the ids of the pages before, so it needs no state, and suits any replica and any model."""

import base64
import zlib
from collections.abc import Sequence

from nownext_core.data.codec import RECORD
from nownext_core.data.events import MAX_ID_BYTES
from nownext_core.errors import FieldError

MAX_PAGED_ITEMS = 10_000
_VERSION = b"1"


def write_cursor(shown: Sequence[str]) -> str:
    return base64.urlsafe_b64encode(zlib.compress(RECORD.join([_VERSION, *map(str.encode, shown)]), 1)).decode()


def read_cursor(cursor: str) -> list[str]:
    if not cursor:
        return []
    reader = zlib.decompressobj()
    try:
        packed = reader.decompress(base64.urlsafe_b64decode(cursor), (MAX_PAGED_ITEMS + 1) * (MAX_ID_BYTES + 1))
        version, *shown = packed.split(RECORD, MAX_PAGED_ITEMS)
        if reader.eof and version == _VERSION:
            return [item_id.decode() for item_id in shown]
    except (ValueError, zlib.error):
        pass
    raise FieldError("cursor", 'cursor must be the next_cursor of a reply, or "" for the first page.', "invalid_cursor")
