import asyncio
import gc
import weakref

import pytest

from nownext_service.metrics import Metrics
from nownext_service.models.registry import ModelRegistry
from nownext_service.settings import ServeSettings


@pytest.mark.anyio
async def test_an_unloaded_model_is_freed_even_if_a_request_held_it_at_the_first_try(shop):
    registry = ModelRegistry(ServeSettings(models={"a": shop.bundle}), Metrics(None))
    held = registry.runners["a"]
    old = weakref.ref(held)
    try:
        await registry.follow({"a": None}, in_use=[])
        await asyncio.sleep(1.1)
        del held
        await asyncio.sleep(2.1)
        assert old() is None
    finally:
        gc.unfreeze()
