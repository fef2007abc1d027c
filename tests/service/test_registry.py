import asyncio
import gc
import weakref

import pytest

from nownext_service.metrics import Metrics
from nownext_service.models import registry as registry_module
from nownext_service.models.registry import ModelRegistry
from nownext_service.settings import ServeSettings
from nownext_service.store import open_store
from nownext_service.store.link import StoreLink


@pytest.mark.anyio
async def test_an_unloaded_model_is_freed_even_if_a_request_held_it_at_the_first_try(shop, tmp_path, monkeypatch):
    store = open_store(f"sqlite:///{tmp_path}/store.db")
    collections = asyncio.Queue()
    monkeypatch.setattr(registry_module, "_FIRST_COLLECTION_SECONDS", 0)
    monkeypatch.setattr(registry_module, "release_freed_memory", lambda: collections.put_nowait(old() is None))
    metrics = Metrics(None)
    registry = ModelRegistry(ServeSettings(models={"a": shop.bundle}), StoreLink(store, metrics), metrics)
    held = registry.runners["a"]
    old = weakref.ref(held)
    try:
        await registry.follow({"a": None}, in_use=[])
        async with asyncio.timeout(60):  # It only stops a hang.
            assert not await collections.get()
            del held
            while not await collections.get():
                pass
    finally:
        gc.unfreeze()
        await store.close()
