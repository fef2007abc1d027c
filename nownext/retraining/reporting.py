"""Telling the store how far a training has come."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from nownext.retraining.workspace import InStore
from nownext_core.api.models import Retraining
from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_core.util.progress import stage
from nownext_service.deployment.progress import RENEWED_EVERY, clear_progress, post_progress
from nownext_service.store.base import Store

_POLL_SECONDS = 0.5


@contextmanager
def reporting(model: str, in_store: InStore) -> Iterator[None]:
    """Post the present stage when it changes, and now and then as a sign of life."""
    done = threading.Event()

    def follow() -> None:
        posted = None
        posted_at = 0
        while not done.wait(_POLL_SECONDS):
            if (text := stage.text) and (text != posted or abs(now() - posted_at) >= RENEWED_EVERY):
                with suppress(NownextError):
                    in_store(partial(post_progress, model=model, state="running", message=text))
                    posted = text
                    posted_at = now()

    stage.text = None
    follower = threading.Thread(target=follow, daemon=True)
    follower.start()
    try:
        yield
    finally:
        done.set()
        follower.join()
        if stage.text:
            with suppress(NownextError):
                in_store(partial(clear_progress, model=model))


async def report_end(store: Store, model: str, result: Retraining) -> None:
    if result.result == "failed":
        await post_progress(store, model, "failed", result.reason)
    elif result.result == "waiting":
        await post_progress(store, model, "waiting", result.reason)
    else:
        await clear_progress(store, model)
