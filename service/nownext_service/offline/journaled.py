"""The journal's side of `load` and `restore`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nownext_core.data.times import now
from nownext_core.errors import NownextError
from nownext_core.util.progress import counted, say, warn, working
from nownext_service.journal.copying import Bulk
from nownext_service.journal.files import Journal
from nownext_service.journal.mending import ask_for_refill, change_progress, mend
from nownext_service.journal.ownership import DOCUMENT, Claim, Journals, claim, note_gap, read_claim
from nownext_service.journal.publishing import publish
from nownext_service.journal.recognising import is_foreign
from nownext_service.journal.refilling import Refilled
from nownext_service.journal.threads import in_thread
from nownext_service.store.base import Store


@asynccontextmanager
async def loading(store: Store, journals: Journals | None, *, will_serve: bool = False) -> AsyncIterator[Bulk | None]:
    """Yield the writer for the events that are loaded. Before that, the store gets back whatever it has lost.

    If the store's journal is elsewhere, a copy starts here only if this place `will_serve`. No one else would clean it.
    """
    present = await read_claim(store)
    if journals and present and not will_serve and present.id not in await in_thread(journals.ids):
        warn(
            f"{journals.root} lacks this store's journal, {present.id}. Its servers will copy the events from the "
            "store, without those beyond the history cap. To keep those too, load again with the servers' --journal."
        )
        journals = None
    if journals is None:
        try:
            yield None
        finally:
            await note_gap(store)
        return
    journals.require_usable()
    own = await claim(store, journals)
    journal = journals.named(own.id)
    if (found := await _catch_up(store, journals, own, None)).events:
        say(f"The store had lost {counted(found.events, 'event')}. They are back from its journal, {journal.folder}.")
    about = await in_thread(journal.about)
    try:
        async with Bulk(journal) as bulk:
            yield bulk
    finally:
        await note_gap(store, except_in=about)  # The servers may have another copy.
    await in_thread(lambda: journal.describe(history_cap=store.cap))
    await _note_whole(store, journal)


async def restore(store: Store, journals: Journals) -> tuple[Journal, Refilled]:
    """Fill a store from a journal, which is then that store's."""
    ids = await in_thread(journals.ids)
    present = await read_claim(store)
    own_id = present.id if present else await in_thread(journals.id_at, store.address)
    journal = journals.named(own_id) if own_id and own_id in ids else await in_thread(journals.only)
    journal_id = journal.folder.name
    has_users = await store.has_users()
    is_own = journal_id == own_id and (present is not None or not await is_foreign(store, journal))
    if has_users and not is_own and journal.folder != journals.root:
        raise NownextError(
            "The store has users of its own, and this is not its journal. Restore into an empty store. "
            f"To mix the two, name the journal itself: --journal {journal.folder}"
        )
    if others := [str(journals.root / other) for other in ids if other != journal_id]:
        say(f"This restores the store's own journal. For another store's, pass it as --journal: {', '.join(others)}")
    own = Claim(id=journal_id, gap_at=now() if has_users else 0)
    await store.documents.change(DOCUMENT, lambda _: own.model_dump_json())
    found = await _catch_up(store, journals, own, 0)
    await _note_whole(store, journal)
    return journal, found


async def _catch_up(store: Store, journals: Journals, own: Claim, since: int | None) -> Refilled:
    journal = journals.named(own.id)
    with working("Comparing the store with its journal"):
        about = await in_thread(journal.about)
        await in_thread(journals.note_address, store.address, own.id)
        await in_thread(publish, journal)
        await ask_for_refill(store, about, since, after_downtime=True)
        return await mend(store, journal, own)


async def _note_whole(store: Store, journal: Journal) -> None:
    """Spare the next worker from going through these records again."""
    time = now()
    await change_progress(
        store, await in_thread(journal.about), lambda progress: setattr(progress, "whole_until", time)
    )
