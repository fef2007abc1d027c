"""Loading only what is new in the files of `up`, so that a restart undoes nothing that callers have changed."""

import hashlib

import numpy as np
from pydantic_core import to_json

from nownext.loading import LoadedLog, load_log, read_item_file, store_item_file
from nownext_core.data.events import Labels
from nownext_core.data.history import WriteStatus
from nownext_core.data.log import Log
from nownext_core.logs.options import ItemOptions
from nownext_core.util.urls import Location
from nownext_service.deployment.retraining import note_load
from nownext_service.journal.ownership import Journals
from nownext_service.store.base import Store

# Each document is written once all of its file is in the store.
_LOG = "loaded-log"  # The log's fingerprint.
_ITEMS = "loaded-items"  # A fingerprint of each record.


async def load_changed_items(store: Store, items: Location, options: ItemOptions, log: Log | None) -> int:
    """Load the records that the file did not have the last time, and count them."""
    file, stored = await read_item_file(store, items, options, log)
    _, text = await store.documents.read(_ITEMS)
    loaded = set((text or "").split())
    marks = {
        item_id: hashlib.sha256(to_json([item_id, item], exclude_none=True)).hexdigest()[:16]
        for item_id, item in file.catalogue.items()
    }
    changed = {item_id: item for item_id, item in file.catalogue.items() if marks[item_id] not in loaded}
    if loaded != set(marks.values()):
        await store_item_file(store, file, stored, only=changed)
        await store.documents.change(_ITEMS, lambda _: " ".join(marks.values()))
    return len(changed)


async def load_changed_log(store: Store, log: Log, journals: Journals | None, model: str) -> LoadedLog | None:
    """Load the log unless it is the last one again. New events make the model's retraining due."""
    fingerprint = _fingerprint(log)
    if (await store.documents.read(_LOG))[1] == fingerprint:
        return None
    loaded = await load_log(store, log, journals, will_serve=True)
    if added := loaded.tally[WriteStatus.ACCEPTED]:
        await note_load(store, model, added)
    await store.documents.change(_LOG, lambda _: fingerprint)
    return loaded


def _fingerprint(log: Log) -> str:
    """Unlike the log's own, it covers types and values too."""
    digest = hashlib.sha256(log.fingerprint().encode())
    for column in (log.type_labels, *log.optional.values()):
        for name in column.names if isinstance(column, Labels) else ():
            digest.update(to_json(name))
        digest.update(np.ascontiguousarray(column.numbers if isinstance(column, Labels) else column).data)
    return digest.hexdigest()[:16]
