"""`sync`: making a store's catalogue equal to a feed."""

from collections import Counter
from dataclasses import dataclass

from pydantic import BaseModel

from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.items import ItemFile
from nownext_core.util.progress import counted
from nownext_service.offline.loading import put_items
from nownext_service.store.base import Store

_DOCUMENT = "feed"
_CLEARED = {"title": "", "categories": []}  # In a change, None would keep the old value.


class _Memory(BaseModel):
    """What the earlier feeds said. It tells their doing from that of PUT /items."""

    fields: set[str] = set()  # Those that the last feed had: title, categories and attributes.
    withdrawn: set[str] = set()  # The items that are unavailable because of a feed.
    ends_line: bool | None = None


@dataclass(frozen=True)
class Synced:
    """How many items a feed has, and what it did."""

    items: int
    new: int
    changed: int
    withdrawn: int
    returned: int

    def __str__(self) -> str:
        return (
            f"Synced {counted(self.items, 'item')}: {self.new:,} new, {self.changed:,} changed, "
            f"{self.withdrawn:,} withdrawn, {self.returned:,} brought back."
        )


async def sync_items(store: Store, feed: ItemFile, stored: Catalogue, *, force: bool) -> Synced:
    """Write only what differs from the `stored` records. If it is cut short, the next run finishes the work."""
    memory = await _read_memory(store)
    records = feed.catalogue
    fields = _fields_of(records)
    vanishing = fields | memory.fields
    wanted = {item_id: _change(item, stored.get(item_id), vanishing) for item_id, item in records.items()}
    for item_id in (memory.withdrawn & wanted.keys()) - feed.undecided:
        if wanted[item_id].available is None:
            wanted[item_id] = wanted[item_id].model_copy(update={"available": True})
    wanted |= {item_id: Item(available=False) for item_id in stored if item_id not in records}
    changes = {i: item for i, item in wanted.items() if i not in stored or stored[i].changed_by(item) != stored[i]}

    listed = {item_id for item_id, item in stored.items() if item.available is not False}
    leaving = [item_id for item_id, item in changes.items() if item.available is False and item_id in listed]
    if not force:
        _require_whole(feed, memory)
        _require_most_stay(leaving, len(listed), records)

    unavailable = {item_id for item_id, item in records.items() if item.available is False}
    withdrawn = memory.withdrawn | unavailable | set(leaving)
    await _write_memory(store, _Memory(fields=vanishing, withdrawn=withdrawn, ends_line=memory.ends_line))
    await put_items(store, changes, stored)
    await store.note_feed()
    withdrawn = {item_id for item_id in withdrawn if item_id in wanted and not wanted[item_id].available}
    await _write_memory(store, _Memory(fields=fields, withdrawn=withdrawn, ends_line=feed.ends_line))

    known = changes.keys() & stored.keys()
    returned = sum(changes[item_id].available is True for item_id in known - listed)
    return Synced(len(records), len(changes) - len(known), len(known) - len(leaving) - returned, len(leaving), returned)


async def note_first_file(store: Store, file: ItemFile) -> None:
    """Remember what the first item file that is loaded has said, so that the first feed can take it back.

    A feed that lacks a rare attribute, such as a sale price, has no use for it. One that lacks a usual one is thinner.
    """
    records = file.catalogue.values()
    counts = Counter(name for item in records for name, value in (item.attributes or {}).items() if value is not None)
    rare = {name for name, count in counts.items() if 2 * count <= len(records)}
    unavailable = {item_id for item_id, item in file.catalogue.items() if item.available is False}
    await _write_memory(store, _Memory(fields=rare, withdrawn=unavailable))


def _fields_of(records: Catalogue) -> set[str]:
    own = {name for name in _CLEARED if any(getattr(item, name) for item in records.values())}
    return own.union(*(item.attributes or () for item in records.values()))


def _change(new: Item, old: Item | None, vanishing: set[str]) -> Item:
    """Return the record, with a removal for each of these fields that only the old record has."""
    if old is None:
        return new
    update: dict[str, object] = {
        name: empty
        for name, empty in _CLEARED.items()
        if name in vanishing and getattr(old, name) and getattr(new, name) is None
    }
    if gone := (old.attributes or {}).keys() & vanishing - (new.attributes or {}).keys():
        update["attributes"] = dict.fromkeys(gone) | (new.attributes or {})
    return new.model_copy(update=update) if update else new


def _require_whole(feed: ItemFile, memory: _Memory) -> None:
    if feed.short_last_row:
        cause = f"{feed.short_last_row} is the last, and the only one that lacks fields"
    elif memory.ends_line and feed.ends_line is False:
        cause = "it ends without a line end, and the last feed had one"
    else:
        return
    raise NownextError(f"The feed seems cut short: {cause}. Nothing was changed. If it is whole, pass --force.")


def _require_most_stay(leaving: list[str], listed: int, records: Catalogue) -> None:
    if 2 * len(leaving) <= listed:
        return
    absent = [item_id for item_id in leaving if item_id not in records]
    causes = []
    if absent:
        causes.append(f"it lacks {len(absent):,}, such as {quoted(absent[0])}")
    if len(leaving) > len(absent):
        causes.append(f"it has {len(leaving) - len(absent):,} as unavailable")
    raise NownextError(
        f"The feed would withdraw {len(leaving):,} of the {listed:,} available items, which is over half: "
        f"{', and '.join(causes)}. Nothing was changed. Check that the feed is whole and has the same ids as before. "
        "If it is right, pass --force."
    )


async def _read_memory(store: Store) -> _Memory:
    _, text = await store.documents.read(_DOCUMENT)
    return _Memory.model_validate_json(text or "{}")


async def _write_memory(store: Store, memory: _Memory) -> None:
    await store.documents.change(_DOCUMENT, lambda _: memory.model_dump_json())
