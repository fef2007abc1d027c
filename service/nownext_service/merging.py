"""Merging a visitor into the user that they logged in as.

The two may be on different nodes of a cluster, so no step can change both. Each step is harmless to repeat, and
nothing is removed until its copy is stored. So a merge that was cut short loses nothing, and calling it again ends it.
"""

from nownext_core.data.history import WriteStatus
from nownext_core.data.recent import pack_merge, user_mark
from nownext_service.deployment.document import read_deployment
from nownext_service.errors import ApiError
from nownext_service.store.base import Store


async def merge_users(store: Store, visitor: str, user: str) -> int:
    """Returns how many events are new to the user."""
    if visitor == user:
        return 0
    (history,) = await store.histories([visitor])
    if await store.is_merged(user):
        if await store.is_merged(visitor) and not history.packed:
            return 0  # This merge was done, and later the user was merged too.
        raise _merged_away()
    await store.mark_merged(visitor)
    await store.recent.add([pack_merge(user_mark(user), user_mark(visitor))])

    _, deployment = await read_deployment(store)
    moved = 0
    while True:
        statuses = (await store.add({user: history}))[user] if history.packed else ""
        if await store.is_merged(user):  # Meanwhile. The copies may have been refused.
            raise _merged_away()
        if WriteStatus.ERASED in statuses:
            await store.recent.erase(user_mark(visitor))
        moved += statuses.count(WriteStatus.ACCEPTED)
        for experiment in deployment.experiments:
            await store.outcomes.move(experiment.id, visitor, user)
        if await store.clear(visitor, history):
            return moved
        (history,) = await store.histories([visitor])


def _merged_away() -> ApiError:
    return ApiError(409, "user_merged", "That user was merged into another. Merge into that one.", "into_user_id")
