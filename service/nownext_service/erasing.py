"""Erasing a user, with every visitor who was merged into them, from all that the store holds."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from pydantic import TypeAdapter

from nownext_core.data.times import CLOCK_LEAD, now_in_microseconds
from nownext_service.deployment.document import read_deployment
from nownext_service.store.base import Store, StoreFullError
from nownext_service.store.erasures import Erasure

_DOCUMENT = "erased"  # The newest erasures, for replicas that have a journal of their own.
_ERASURES_KEPT = 200


class Erased(NamedTuple):
    """One request's erasures: the user's, and those of their visitors."""

    time: int  # In microseconds.
    erasures: list[Erasure]


_LATELY_ERASED = TypeAdapter(list[Erased])


async def erase_user(store: Store, user_id: str) -> Erased:
    """Erase the user. The links go last, so that a second try still finds the visitors."""
    began = now_in_microseconds()
    time = began // 1000
    open_merges = await store.merges.unfinished()
    ids = [user_id]
    links = [(user_id, user) for user in await store.merges.users_of([user_id]) if user is not None]
    links += [(user_id, merge.user_id) for merge in open_merges if merge.visitor == user_id]
    for user in ids:
        visitors = await store.merges.visitors_of(user)
        visitors += [merge.visitor for merge in open_merges if merge.user_id == user]
        links += [(visitor, user) for visitor in visitors]
        ids += [visitor for visitor in dict.fromkeys(visitors) if visitor not in ids]

    (history,) = await store.histories([user_id])
    newest = max(time, history.until(time + CLOCK_LEAD).newest_time)  # It may have come with a visitor's id.
    await asyncio.gather(*(store.erase(visitor, newest) for visitor in ids[1:]))
    await store.erase(user_id, time)
    _, deployment = await read_deployment(store)
    for experiment_id in (*(experiment.id for experiment in deployment.experiments), *deployment.dropped):
        await asyncio.gather(*(store.outcomes.forget(experiment_id, own) for own in ids))
    marks = await store.erasures.read([Erasure.of(own) for own in ids])
    erased = Erased(
        began, [mark._replace(until=max(mark.until, time)) for mark in marks]
    )  # It may have just lost them.
    with suppress(StoreFullError):  # An erasure must work in a full store. Journals also look at the marks.
        await store.documents.change(_DOCUMENT, lambda text: _with_another(text, erased))

    for visitor, user in reversed(links):
        await store.merges.close(visitor)
        await store.merges.unlink(visitor, user)
    await store.purge()
    return erased


async def read_lately_erased(store: Store, unless: int | None) -> tuple[int, list[Erased]]:
    """Return the newest erasures with their revision, or none of them if that is the revision given."""
    revision, text = await store.documents.read(_DOCUMENT, unless)
    return revision, _LATELY_ERASED.validate_json(text or "[]")


def _with_another(text: str | None, erased: Erased) -> str:
    return _LATELY_ERASED.dump_json([*_LATELY_ERASED.validate_json(text or "[]"), erased][-_ERASURES_KEPT:]).decode()
