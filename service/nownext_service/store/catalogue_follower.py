"""Keeping one Recommender's catalogue equal to the store's."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import compress
from threading import Thread
from time import monotonic
from typing import Protocol, TypeVar

import numpy as np

from nownext_core.bundle.bundle import Bundle
from nownext_core.data.catalogue import Catalogue, Item
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.recommend.recommender import Recommender
from nownext_core.util.memory import release_freed_memory
from nownext_service.store.base import Store, StoreError
from nownext_service.store.item_sets import ABSENT, Version, unpack_steps
from nownext_service.store.items import ITEMS_A_PAGE
from nownext_service.turns import RECORDS, aside

Result = TypeVar("Result")
_BYTES_A_READ, _MOST_BYTES_ON_THE_LOOP = 2**20, 2**14
_MOST_UNUSED = 50_000  # Rows and texts.
_UNUSED_SHARE = 0.25  # In a large catalogue, the bound is this share of the rows in use.
_SECONDS_BETWEEN_LOOKS = 5
_SECONDS_TO_LET_GO = 2  # Requests and the popular list may still hold the catalogue before.


class Call(Protocol):
    """How the store is called: a worker adds a deadline."""

    def __call__(self, work: Callable[[], Awaitable[Result]], /) -> Awaitable[Result]: ...


class CatalogueFollower:
    """Reads the records and item sets that have changed in the store.

    A catalogue only grows. When much of it is no longer needed, a new one is read beside it, and takes its place.
    """

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        self._lock = asyncio.Lock()
        self._copy = _Copy(recommender.catalogue, recommender.bundle)
        self._losses: int | None = None
        self._look_at = 0.0
        self.compaction: asyncio.Task[None] | None = None

    async def catch_up(self, store: Store, call: Call = lambda work: work()) -> bool:
        """Whether anything had changed."""
        async with self._lock:
            before = self._copy.revisions
            losses = store.shards.losses
            # After a loss, the store may use the revisions that we have read a second time.
            if self._losses not in (None, losses):
                self._copy = await self._new_copy()
            self._losses = losses
            while not await self._copy.read(store, call):  # Requests keep the old catalogue until the new one is whole.
                self._copy = await self._new_copy()
            await self._adopt()
            if (self.compaction is None or self.compaction.done()) and await self._is_wasteful():
                self.compaction = asyncio.create_task(self._compact(store, call))
            return self._copy.revisions != before

    async def _new_copy(self) -> "_Copy":
        return await aside(lambda: _Copy(self._recommender.bundle_catalogue(), self._recommender.bundle))

    async def _adopt(self) -> None:
        if self._recommender.catalogue is not self._copy.catalogue:
            await aside(partial(self._recommender.model.adopt, self._copy.catalogue))
            asyncio.get_running_loop().call_later(_SECONDS_TO_LET_GO, Thread(target=release_freed_memory).start)

    async def _is_wasteful(self) -> bool:
        if monotonic() < self._look_at:
            return False
        self._look_at = monotonic() + _SECONDS_BETWEEN_LOOKS
        catalogue = self._copy.catalogue
        unused = await aside(lambda: catalogue.unused(self._recommender.model.live_in(catalogue).rows))
        return unused - (self._copy.unused_when_new or 0) > max(_MOST_UNUSED, _UNUSED_SHARE * (len(catalogue) - unused))

    async def _compact(self, store: Store, call: Call) -> None:
        with suppress(StoreError):  # The next look tries again.
            losses = store.shards.losses
            copy = await self._new_copy()
            if await copy.read(store, call):
                async with self._lock:
                    if await copy.read(store, call) and store.shards.losses == losses:
                        self._copy = copy
                        await self._adopt()


class _Copy:
    """One catalogue, and how far it has read the store."""

    def __init__(self, catalogue: ColumnCatalogue, bundle: Bundle) -> None:
        self.catalogue = catalogue
        self._bundle = bundle
        self._only_in_bundle = set(compress(catalogue.ids, catalogue.recorded()))
        self._withdrawn: set[str] = set()  # Of those, after a feed has come without them.
        self.unused_when_new: int | None = None  # Another new one would have as much.
        self._revision = 0
        self._sets_revision: int | None = None
        self._sets: dict[str, Version] = {}

    @property
    def revisions(self) -> tuple[int, int | None]:
        return self._revision, self._sets_revision

    async def read(self, store: Store, call: Call) -> bool:
        """Return False if the store has gone back, so that this copy is of no use."""
        catalogue = self.catalogue
        # The mark is read first and used last, so that all of the file's records are here by then.
        is_marked = not catalogue.has_item_file and await call(store.has_item_file)
        has_feed = bool(self._only_in_bundle) and await call(store.has_feed)
        if not await self._read_items(store, call):
            return False
        if has_feed:
            await aside(self._withdraw_what_left_the_feed)
        if not catalogue.is_settled:
            await aside(catalogue.settle)
        if is_marked:
            catalogue.note_item_file()
        await self._read_sets(store, call)
        if self.unused_when_new is None:
            self.unused_when_new = await aside(partial(catalogue.unused, np.empty(0, dtype=np.int64)))
        return True

    async def _read_items(self, store: Store, call: Call) -> bool:
        while True:
            revision, changes = await call(partial(store.items.changed, self._revision))
            if revision < self._revision:
                return False
            if not changes:
                return True
            await RECORDS.run(partial(self._update, changes))
            names = set[str]().union(*(item.attributes or () for item in changes.values()))
            if names - self.catalogue.columns.keys():  # No item has these at the moment.
                for name, (kind, _) in (await call(store.items.attributes)).items():
                    self.catalogue.declare(name, kind)
            self._revision = revision
            if len(changes) < ITEMS_A_PAGE:
                return True

    def _update(self, changes: Catalogue) -> None:
        self._only_in_bundle.difference_update(changes)
        returned = {i: Item(available=True).changed_by(changes[i]) for i in self._withdrawn.intersection(changes)}
        self.catalogue.update(changes | returned, settles_later=True)
        self._withdrawn.difference_update(returned)

    def _withdraw_what_left_the_feed(self) -> None:
        """`sync` cannot see the items that only the bundle has, so its limit of half applies here."""
        pages = self._bundle.catalogue_pages() if self._only_in_bundle else ()
        listed = {item_id for page in pages for item_id, item in page.items() if item.available is not False}
        left = listed & self._only_in_bundle
        if left and 2 * len(left) <= len(listed):
            self._withdrawn = left
            self.catalogue.update(dict.fromkeys(left, Item(available=False)), settles_later=True)
        self._only_in_bundle = set()

    async def _read_sets(self, store: Store, call: Call) -> None:
        revision, versions = await call(partial(store.item_sets.versions, self._sets_revision))
        if versions is None:
            return
        for name in self._sets.keys() - versions.keys():
            self._take(name, ABSENT, b"")
        for known in self._outdated(versions):
            for name, (version, packed) in zip(known, await call(partial(store.item_sets.read, known)), strict=True):
                if len(packed) > _MOST_BYTES_ON_THE_LOOP:
                    await aside(partial(self._take, name, version, packed))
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
            self.catalogue.delete_set(name)
            self._sets.pop(name, None)
        else:
            self.catalogue.change_set(name, unpack_steps(packed), not version.continues(self._sets.get(name, ABSENT)))
            self._sets[name] = version
