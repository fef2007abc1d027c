"""Filling the demo's store: once for each file, and never with the made-up shop beside a user's data."""

import hashlib
from pathlib import Path

from pydantic import BaseModel
from pydantic_core import to_json

from nownext.demo.shop import SCENARIO_FIELDS
from nownext_core.api.options import Scenario
from nownext_core.data.catalogue import Catalogue
from nownext_core.data.log import Log
from nownext_core.errors import NownextError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from nownext_core.util.progress import say
from nownext_service.deployment.scenarios import change_scenarios
from nownext_service.journal.ownership import DOCUMENT as CLAIM
from nownext_service.journal.ownership import Claim, Journals, read_claim
from nownext_service.offline.journaled import loading
from nownext_service.offline.loading import load_events, load_items, require_kept
from nownext_service.offline.old_returns import correct_old_returns
from nownext_service.store import open_store
from nownext_service.store.base import Store
from nownext_service.store.erasures import BUCKETS
from nownext_service.store.redis.store import RedisStore

_DOCUMENT = "demo"
_NEXT_CLAIM = "next-journal"
_DATABASES = 16  # Redis's default.
_USERS_TO_LOOK_AT = 50


class _Loaded(BaseModel):
    """What the demo has put into a store."""

    made_up: bool
    log: str | None = None  # Fingerprints, each written when all of that file is in.
    items: str | None = None


async def recover(url: str, journals: Journals) -> None:
    """Give a store back what it has lost, so that it is not taken for an empty one."""
    async with open_store(url) as store, loading(store, journals, will_serve=True):
        pass


async def holds_users_data(url: str, shop_log: Path) -> bool:
    """Return whether a store has anything in it, and is not the made-up shop's."""
    async with open_store(url) as store:
        return not (await _is_empty(store) or await _is_made_up(store, shop_log))


async def make_room(url: str, shop_log: Path, *, set_aside: bool) -> None:
    """Make sure that a user's log will not join the made-up shop. What callers sent to that shop is kept with it."""
    async with open_store(url) as store:
        # A command that is sent again after a lost reply swaps the databases back.
        while not await _is_empty(store) and await _is_made_up(store, shop_log):
            if not (set_aside and isinstance(store, RedisStore)) or await store.shares_its_database():
                raise NownextError("--store holds the made-up shop, which must not mix with your log. Use another.")
            await _move_to_spare_database(store)


async def _move_to_spare_database(store: RedisStore) -> None:
    keys = store.keys
    shops = await read_claim(store)
    in_use, connection = await store.send(("INFO", "keyspace"), ("CLIENT INFO",))
    spare = next((number for number in range(_DATABASES) if f"db{number}" not in in_use), None)
    if spare is None:
        raise NownextError("Redis has no empty database to move the made-up shop to. Use another --store.")
    # The new store must know of erasures, or the log would bring those users back.
    marks = [*map(keys.erasures, range(BUCKETS)), keys.unplaced_erasures]
    await store.send(*(("COPY", key, key, "DB", spare) for key in marks))
    # It also needs a journal of its own, or the shop's would refill it.
    await store.documents.change(_NEXT_CLAIM, lambda _: Claim().model_dump_json())
    await store.send(("COPY", keys.document(_NEXT_CLAIM), keys.document(CLAIM), "DB", spare))
    await store.send(("SWAPDB", connection["db"], spare))
    say(f"The made-up shop, with all that was sent to it, has moved to database {spare} of this Redis.")
    say(f"Later erasures do not reach it. To delete it, run: redis-cli -n {spare} flushdb")
    if shops:
        say(f"Nor do they reach its journal. To delete that, remove the journal's folder {shops.id}.")


async def stock(
    url: str, log: Log, catalogue: Catalogue, scenario: str | None, journals: Journals | None = None, *, made_up: bool
) -> None:
    """Load what the store has not had yet. A second start then undoes nothing that callers have changed."""
    async with open_store(url) as store:
        loaded = await _read_loaded(store)
        items = hashlib.sha256(to_json(catalogue)).hexdigest()[:16]
        if loaded is None:
            loaded = _Loaded(made_up=made_up)
            # Records that came another way, or from a demo that wrote no document, stay as they are.
            if present := await _item_ids(store):
                new = {item_id: item for item_id, item in catalogue.items() if item_id not in present}
                await load_items(store, new)
                if catalogue:
                    await store.note_item_file()
                loaded.items = items
        loaded.made_up = made_up
        await _write_loaded(store, loaded)
        if loaded.items != items:
            await load_items(store, catalogue)
            loaded.items = items
            await _write_loaded(store, loaded)
        if loaded.log != log.fingerprint():
            async with loading(store, journals, will_serve=True) as bulk:
                await correct_old_returns(store, log, bulk)
                await load_events(store, log, bulk)
                await require_kept(store, log, {})
            if scenario:
                example = {scenario: Scenario.model_validate(SCENARIO_FIELDS)}
                await change_scenarios(store, lambda stored: example | stored)
            loaded.log = log.fingerprint()
            await _write_loaded(store, loaded)


async def _is_empty(store: Store) -> bool:
    async for page in store.scan():
        if page:
            return False
    _, items = await store.items.changed(0)
    return not items


async def _is_made_up(store: Store, shop_log: Path) -> bool:
    if loaded := await _read_loaded(store):
        return loaded.made_up
    if not (shop := _only_log(shop_log)):
        return False
    histories = await store.histories(shop.user_ids[:_USERS_TO_LOOK_AT])
    first_times = shop.times[shop.offsets[:-1][:_USERS_TO_LOOK_AT]].tolist()
    return any(history.oldest_time == time for history, time in zip(histories, first_times, strict=True))


def _only_log(shop_log: Path) -> Log | None:
    """Return the shop's log if the demo has had no other. Version 0.2 left only a folder of runs for each log."""
    if not shop_log.exists():
        return None
    shop = read_log(shop_log, LogOptions())
    fingerprints = {run.parents[1].name for run in shop_log.parents[1].glob("*/*/run.json")}
    return shop if fingerprints == {shop.fingerprint()} else None


async def _item_ids(store: Store) -> set[str]:
    ids: set[str] = set()
    revision, page = await store.items.changed(0)
    while page:
        ids.update(page)
        revision, page = await store.items.changed(revision)
    return ids


async def _read_loaded(store: Store) -> _Loaded | None:
    _, text = await store.documents.read(_DOCUMENT)
    return _Loaded.model_validate_json(text) if text else None


async def _write_loaded(store: Store, loaded: _Loaded) -> None:
    await store.documents.change(_DOCUMENT, lambda _: loaded.model_dump_json())
