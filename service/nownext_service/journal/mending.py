"""Making a store and its journal agree, after either has missed something.

The work that is due stands in a document of the store. So any process can ask for it, any can do it, and it is due
again if the store goes back in time.
"""

import secrets
from collections.abc import Callable

from pydantic import BaseModel, Field

from nownext_core.data.times import HOUR, now
from nownext_service.journal.copying import copy_events, copy_users
from nownext_service.journal.files import About, Journal
from nownext_service.journal.ownership import Claim, read_claim
from nownext_service.journal.refilling import Refilled, refill
from nownext_service.journal.threads import in_thread
from nownext_service.store.base import DEFAULT_CAP, Store, StoreError

_COPY_USERS_EVERY = 6 * HOUR  # An erasure that a journal missed reaches it within this time.


class Progress(BaseModel):
    """How far a store agrees with one copy of its journal. A store without this document needs all of it."""

    # By request, the time from which records may be missing.
    refills: dict[str, int] = Field(default_factory=lambda: {secrets.token_hex(4): 0})
    last_refill: tuple[int, int] = (0, 0)  # From when it read, and when it ended.
    whole_until: int = 0  # If no refill is due, the store has all that was recorded before this time.
    users_copied_at: int = 0
    writers: dict[str, int] = {}  # By worker, when it last had published all of its records.


async def read_progress(store: Store, about: About) -> Progress:
    return Progress.model_validate_json((await store.documents.read(_document(about)))[1] or "{}")


async def change_progress(store: Store, about: About, change: Callable[[Progress], object]) -> Progress:
    def changed(text: str | None) -> str:
        progress = Progress.model_validate_json(text or "{}")
        change(progress)
        return progress.model_dump_json()

    return Progress.model_validate_json(await store.documents.change(_document(about), changed))


async def ask_for_refill(store: Store, about: About, since: int | None, *, after_downtime: bool = False) -> int:
    """Note that the store may lack records. After a downtime, that includes all since someone last watched it.

    Returns the time from which the refills that are due will read.
    """
    has_shards = len(store.shards.places()) > 1

    def ask(progress: Progress) -> None:
        times = [] if since is None else [since]
        if after_downtime:
            times.append(progress.whole_until)
        if has_shards:  # A shard may have lost what a refill wrote, while this document stayed.
            last_since, last_ended = progress.last_refill
            times += [*progress.refills.values(), *([last_since] if last_ended >= min(times) else [])]
        earliest = min(times)
        progress.refills = {name: time for name, time in progress.refills.items() if time < earliest}
        progress.refills[secrets.token_hex(4)] = earliest

    return min((await change_progress(store, about, ask)).refills.values())


def is_due(claim: Claim, about: About, progress: Progress) -> bool:
    return bool(progress.refills) or claim.has_gap(about) or _users_are_due(progress)


async def mend(store: Store, journal: Journal, claim: Claim, idle: int | None = None) -> Refilled:
    """Do the work that is due. The refill comes first, because the store may have erased users again."""
    if not (named := await read_claim(store)) or named.id != claim.id:  # It may be another store by now.
        raise StoreError("The store was emptied or replaced a moment ago. Try again.")
    about = await in_thread(journal.about)
    progress = await change_progress(store, about, lambda _: None)  # A new document's request gets its lasting name.
    refilled = Refilled()
    if asked := progress.refills:
        since = min(asked.values())
        await store.check()
        if since == 0 and about.history_cap and store.cap == DEFAULT_CAP != about.history_cap:
            await store.set_cap(about.history_cap)
        servers = store.shards.servers()
        refilled = await refill(store, journal, since, idle)

        def end_refill(present: Progress) -> None:
            if store.shards.servers() != servers:
                raise StoreError("The store was restarted or replaced while the journal refilled it. Try again.")
            present.refills = {name: time for name, time in present.refills.items() if name not in asked}
            present.last_refill = since, now()

        await change_progress(store, about, end_refill)

    began = now()
    has_gap = claim.has_gap(about)
    if has_gap or _users_are_due(progress):
        await copy_users(store, journal)
        await change_progress(store, about, lambda present: setattr(present, "users_copied_at", began))
    if has_gap:
        await copy_events(store, journal)
        await in_thread(lambda: journal.describe(copied_at=max(began, claim.last_gap + 1), history_cap=store.cap))
    return refilled


def _users_are_due(progress: Progress) -> bool:
    return abs(now() - progress.users_copied_at) >= _COPY_USERS_EVERY


def _document(about: About) -> str:
    return f"journal:{about.copy_id}"
