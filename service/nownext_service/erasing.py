"""Erasing a user, with every visitor who was merged into them, from all that the store holds."""

import asyncio

from nownext_core.data.times import CLOCK_LEAD, now
from nownext_service.deployment.document import read_deployment
from nownext_service.quality.figures import forget_users
from nownext_service.store.base import Store


async def erase_user(store: Store, user_id: str) -> None:
    """Erase the user. The links go last, so that a second try still finds the visitors."""
    time = now()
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
        await asyncio.gather(*(store.outcomes.forget(experiment_id, erased) for erased in ids))
    await forget_users(store, ids)

    for visitor, user in reversed(links):
        await store.merges.close(visitor)
        await store.merges.unlink(visitor, user)
    await store.purge()
