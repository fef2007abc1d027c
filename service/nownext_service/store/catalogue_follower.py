"""Keeping one Recommender's catalogue equal to the store's."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import partial
from itertools import compress
from typing import Protocol, TypeVar

from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.filters.selection import Selector
from nownext_core.recommend.evidence.bounded import LARGEST
from nownext_core.recommend.recommender import Recommender
from nownext_service.store.base import Store
from nownext_service.store.item_sets import ABSENT, Version, unpack_steps
from nownext_service.store.items import ITEMS_A_PAGE

Result = TypeVar("Result")
_BYTES_A_READ, _MOST_BYTES_ON_THE_LOOP = 2**20, 2**14
_MOST_BARE_ROWS = 2 * LARGEST.items


class Call(Protocol):
    """How the store is called: a worker adds a deadline."""

    def __call__(self, work: Callable[[], Awaitable[Result]], /) -> Awaitable[Result]: ...


class CatalogueFollower:
    """Reads the records and item sets that have changed in the store."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender, self._lock = recommender, asyncio.Lock()
        self._start(recommender.catalogue)
        self._losses: int | None = None

    def _start(self, catalogue: ColumnCatalogue) -> None:
        self._catalogue, self._revision = catalogue, 0
        self._rows_when_whole: int | None = None  # When all records and sets had first been read.
        self._only_in_bundle = set(compress(catalogue.ids, catalogue.recorded()))
        self._withdrawn: set[str] = set()  # Of those, after a feed has come without them.
        self._sets_revision: int | None = None
        self._sets: dict[str, Version] = {}

    async def catch_up(self, store: Store, call: Call = lambda work: work()) -> bool:
        """Whether anything had changed."""
        async with self._lock:
            before, losses = (self._revision, self._sets_revision), store.shards.losses
            # After a loss, the store may use the revisions that we have read a second time.
            if self._losses not in (None, losses) or self._has_too_many_bare_rows():
                self._start(await asyncio.to_thread(self._recommender.bundle_catalogue))
            self._losses = losses
            await self._read_catalogue(store, call)
            await self._read_sets(store, call)
            if self._rows_when_whole is None:
                self._rows_when_whole = len(self._catalogue)
            if self._recommender.catalogue is not self._catalogue:
                self._recommender.model.selector = Selector(self._catalogue)
            return (self._revision, self._sets_revision) != before

    def _has_too_many_bare_rows(self) -> bool:
        """Each item of the live index gets a row, which stays when the index has dropped the item."""
        catalogue = self._catalogue
        if self._rows_when_whole is None or len(catalogue) <= self._rows_when_whole + _MOST_BARE_ROWS:
            return False
        return int((~catalogue.recorded()[self._rows_when_whole :]).sum()) > _MOST_BARE_ROWS

    async def _read_catalogue(self, store: Store, call: Call) -> None:
        catalogue = self._catalogue
        # The mark is read first and used last, so that all of the file's records are here by then.
        is_marked = not catalogue.has_item_file and await call(store.has_item_file)
        has_feed = bool(self._only_in_bundle) and await call(store.has_feed)
        await self._read_items(store, call)
        if has_feed and catalogue is self._catalogue:
            self._withdrawn = await asyncio.to_thread(self._left_the_feed)
            self._only_in_bundle = set()
            catalogue.update({item_id: Item(available=False) for item_id in self._withdrawn})
        if is_marked:
            catalogue.note_item_file()  # If the store was emptied meanwhile, this is the one that is being replaced.

    def _left_the_feed(self) -> set[str]:
        """Return the items that only the bundle has. `sync` cannot see those, so its limit of half applies here."""
        pages = self._recommender.bundle.catalogue_pages() if self._only_in_bundle else ()
        listed = {item_id for page in pages for item_id, item in page.items() if item.available is not False}
        left = listed & self._only_in_bundle
        return left if 2 * len(left) <= len(listed) else set()

    def _update(self, changes: Catalogue) -> None:
        self._only_in_bundle.difference_update(changes)
        if returned := self._withdrawn.intersection(changes):
            self._withdrawn -= returned
            changes = changes | {item_id: Item(available=True).changed_by(changes[item_id]) for item_id in returned}
        self._catalogue.update(changes)

    async def _read_items(self, store: Store, call: Call) -> None:
        while True:
            revision, changes = await call(partial(store.items.changed, self._revision))
            if revision < self._revision:  # Requests keep the old catalogue until the new one is whole.
                self._start(await asyncio.to_thread(self._recommender.bundle_catalogue))
                continue
            self._update(changes)
            names = {name for item in changes.values() for name in item.attributes or ()}
            if names - self._catalogue.columns.keys():  # No item has these at the moment.
                for name, (kind, _) in (await call(store.items.attributes)).items():
                    self._catalogue.declare(name, kind)
            self._revision = revision if changes else self._revision
            if len(changes) < ITEMS_A_PAGE:
                return

    async def _read_sets(self, store: Store, call: Call) -> None:
        revision, versions = await call(partial(store.item_sets.versions, self._sets_revision))
        if versions is None:
            return
        for name in self._sets.keys() - versions.keys():
            self._take(name, ABSENT, b"")
        for known in self._outdated(versions):
            for name, (version, packed) in zip(known, await call(partial(store.item_sets.read, known)), strict=True):
                if len(packed) > _MOST_BYTES_ON_THE_LOOP:
                    await asyncio.to_thread(self._take, name, version, packed)
                else:
                    self._take(name, version, packed)
        self._sets_revision = revision

    def _outdated(self, versions: Mapping[str, Version]) -> Iterator[dict[str, Version]]:
        """Our versions of the sets that have changed, in groups that are quick to read."""
        group, size = {}, 0
        for name, version in versions.items():
            if (known := self._sets.get(name, ABSENT)) != version:
                group[name] = known
                size += version.length - (known.length if version.continues(known) else 0)
                if size >= _BYTES_A_READ:
                    yield group
                    group, size = {}, 0
        if group:
            yield group

    def _take(self, name: str, version: Version, packed: bytes) -> None:
        if version == ABSENT:
            self._catalogue.delete_set(name)
            self._sets.pop(name, None)
        else:
            self._catalogue.change_set(name, unpack_steps(packed), not version.continues(self._sets.get(name, ABSENT)))
            self._sets[name] = version
