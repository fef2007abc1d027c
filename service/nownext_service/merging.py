"""Merging a visitor into the user that they logged in as, and passing on the visitor's later events.

The two may be on different nodes of a cluster, so no step can change both. A merge is first noted as open, and any
worker finishes one that stays open. Each step is harmless to repeat, and nothing is removed until its copy is stored.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History, WriteStatus
from nownext_core.data.recent import pack_merge, user_mark
from nownext_core.data.times import CLOCK_LEAD, now
from nownext_service.deployment.document import read_deployment
from nownext_service.errors import ApiError
from nownext_service.store.base import Store, StoreError
from nownext_service.store.merges import OpenMerge

_LONGEST_CHAIN = 1000  # Of links. Two merges at once can also make a circle, until one of them is refused.

_Add = Callable[[Sequence[tuple[str, History]]], Awaitable[list[str]]]


class Written(NamedTuple):
    """What became of some users' events."""

    statuses: dict[str, str]  # By the id that they came with: one WriteStatus an event, and never MERGED.
    owners: dict[str, str]  # For a merged visitor, the user who got them.

    def to_count(self, user_id: str) -> str:
        """Return the statuses of those of this id's events that belong in the live counts.

        A duplicate does, because the reply to its first write may have been lost, and the counts take a record once.
        But a visitor's may have been counted before the merge, under the other id.
        """
        return WriteStatus.ACCEPTED if user_id in self.owners else WriteStatus.ACCEPTED + WriteStatus.DUPLICATE


class Moved(NamedTuple):
    """How many of a visitor's events were new to the user, and how many found no room."""

    moved: int = 0
    dropped: int = 0


async def add_events(
    store: Store, new: Mapping[str, History], arrival: int | None = None, *, are_live: bool = False
) -> Written:
    """Store events, and give those of a merged visitor to the user.

    There, live ones count as the user's own. Others, which may be a whole old history, take only the room that is free.
    """
    written = Written(await store.add(new, arrival), {})
    await _pass_on(store, new, written, partial(store.add_each, arrival=arrival, evicts=are_live))
    return written


async def add_from_visitors(store: Store, given: Mapping[str, History]) -> Written:
    """Store, by user, events that came with a merge. They take only the room that is free."""
    written = Written({user: WriteStatus.MERGED * history.count() for user, history in given.items()}, {})
    await _pass_on(store, given, written, partial(store.add_each, arrival=None, evicts=False))
    return written


async def _pass_on(store: Store, new: Mapping[str, History], written: Written, add: _Add) -> None:
    """Follow the links for the events whose status is MERGED, and complete `written`."""
    statuses, owners = written
    for _ in range(_LONGEST_CHAIN):
        waiting = [visitor for visitor, own in statuses.items() if own.endswith(WriteStatus.MERGED)]
        if not waiting:
            return
        users = await store.merges.users_of([owners.get(visitor, visitor) for visitor in waiting])
        owners.update((visitor, user) for visitor, user in zip(waiting, users, strict=True) if user is not None)
        writes = [
            (owners.get(visitor, visitor), new[visitor].newest(statuses[visitor].count(WriteStatus.MERGED)))
            for visitor in waiting
        ]
        found = await add(writes)
        for visitor, (user, events), own in zip(waiting, writes, found, strict=True):
            if WriteStatus.REPEATED in own:
                own = await _add_despite_taken_ids(store, user, events, own, add)
            statuses[visitor] = statuses[visitor].rstrip(WriteStatus.MERGED) + own
    raise StoreError("These users are being merged. Try again.")


async def _add_despite_taken_ids(store: Store, user: str, new: History, statuses: str, add: _Add) -> str:
    """Store without its id each event whose id the user has for another item or type. Returns the new statuses.

    The visitor and the user each had ids of their own, so that is no duplicate.
    """
    (history,) = await store.histories([user])
    taken = {event.event_id: (event.item_id, event.type) for event in history.events() if event.event_id}
    others = {
        position: event._replace(event_id=None)
        for position, (event, status) in enumerate(zip(new.events(), statuses, strict=True))
        if status == WriteStatus.REPEATED
        and event.event_id
        and taken.get(event.event_id) != (event.item_id, event.type)
    }
    if not others:
        return statuses
    (found,) = await add([(user, History.of(others.values()))])
    changed = dict(zip(others, found, strict=True))
    return "".join(changed.get(position, status) for position, status in enumerate(statuses))


async def chain_of(store: Store, user_id: str) -> list[str]:
    """Return this id and those that its links lead through. The last one has the events."""
    chain = [user_id]
    while (user := (await store.merges.users_of(chain[-1:]))[0]) is not None and user not in chain:
        chain.append(user)
    return chain


async def merge_users(store: Store, visitor: str, user: str) -> Moved:
    for field, user_id in (("from_user_id", visitor), ("into_user_id", user)):
        if is_placeholder(user_id):
            detail = f"{field} is a placeholder, such as undefined. Many people would share it."
            raise ApiError(422, "placeholder_id", detail, field)
    if visitor == user:
        return Moved()
    if await store.merges.is_merged(user) and user not in (chain := await chain_of(store, visitor)):
        (history,) = await store.histories([visitor])
        if len(chain) == 1 and not history.packed and await store.merges.is_merged(visitor):
            return Moved()  # This merge was done without a link, and later the user was merged too.
        raise _merged_away()
    await store.merges.open(OpenMerge(visitor, user, now()))
    return await carry_out(store, visitor, user)


async def finish_merges(store: Store, older_than: int = 0) -> list[OpenMerge]:
    """Finish the open merges that began at least so many milliseconds ago, and return them."""
    finished = []
    for merge in await store.merges.unfinished():
        if abs(now() - merge.began) >= older_than:  # The clock may have gone back.
            with suppress(ApiError):
                await carry_out(store, merge.visitor, merge.user_id)
                finished.append(merge)
    return finished


async def carry_out(store: Store, visitor: str, user: str) -> Moved:
    chain = await chain_of(store, visitor)
    if user not in chain:
        if len(chain) > 1:
            await _release(store, chain)
        await store.merges.link(visitor, user)
    if visitor in await chain_of(store, user):  # They were merged the other way round at the same moment.
        await store.merges.unlink(visitor, user, stays_merged=False)
        await store.merges.close(visitor)
        raise _merged_away()
    moved = await _move(store, visitor, user)
    await store.recent.add([pack_merge(user_mark(user), user_mark(visitor))])  # Live indexes move the events then.
    await store.merges.close(visitor)
    return moved


async def _release(store: Store, chain: list[str]) -> None:
    """End a visitor's link, because another person has logged in on the device."""
    visitor, user, *_ = chain
    await _move(store, visitor, user)
    (history,) = await store.histories(chain[-1:])
    # The first person's events must not reach the second, if they are sent or loaded again.
    await store.erase_history(visitor, history.until(now() + CLOCK_LEAD).newest_time)
    await store.merges.unlink(visitor, user)


async def _move(store: Store, visitor: str, user: str) -> Moved:
    """Move a linked visitor's history, which takes no more events, and their outcomes."""
    (history,) = await store.histories([visitor])
    statuses = ""
    if history.packed:
        written = await add_from_visitors(store, {visitor: history})
        if written.owners.get(visitor, visitor) == visitor:
            return Moved()  # The link was removed meanwhile, so this is the only copy.
        statuses = written.statuses[visitor]
    if WriteStatus.ERASED in statuses:
        await store.recent.erase(user_mark(visitor))
    _, deployment = await read_deployment(store)
    owner = (await chain_of(store, user))[-1]
    await asyncio.gather(*(store.outcomes.move(test.id, visitor, owner) for test in deployment.experiments))
    await store.replace(visitor, history, History())
    return Moved(statuses.count(WriteStatus.ACCEPTED), statuses.count(WriteStatus.TOO_OLD))


def _merged_away() -> ApiError:
    return ApiError(409, "user_merged", "That user was merged into another. Merge into that one.", "into_user_id")
