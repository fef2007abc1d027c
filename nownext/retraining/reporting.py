"""Telling the store how far a training has come."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from nownext.retraining.workspace import InStore
from nownext_core.api.models import Retraining
from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_core.util.progress import stage
from nownext_core.util.repeating import repeating
from nownext_service.deployment.progress import RENEWED_EVERY, clear_progress, post_progress
from nownext_service.store.base import Store

_POLL_SECONDS = 0.5


@contextmanager
def reporting(model: str, in_store: InStore) -> Iterator[None]:
    """Post the present stage when it changes, and now and then as a sign of life."""
    posted = None
    posted_at = 0

    def follow() -> None:
        nonlocal posted, posted_at
        if (text := stage.text) and (text != posted or abs(now() - posted_at) >= RENEWED_EVERY):
            with suppress(NownextError):
                in_store(partial(post_progress, model=model, state="running", message=text))
                posted = text
                posted_at = now()

    stage.text = None
    try:
        with repeating(follow, _POLL_SECONDS):
            yield
    finally:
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
