import asyncio

from nownext.commands.options import JournalPlace, JournalSpool, StoreUrl
from nownext_core.util.progress import printable_line, say
from nownext_service.settings import DEFAULT_JOURNAL
from nownext_service.store import DEFAULT_STORE, open_store


def restore(
    journal: JournalPlace = DEFAULT_JOURNAL,
    store: StoreUrl = DEFAULT_STORE,
    journal_spool: JournalSpool = DEFAULT_JOURNAL,
) -> None:
    """Fill a store with a journal's events, merges and erasures. Running it again changes nothing."""
    from nownext_service.journal.ownership import Journals
    from nownext_service.offline import journaled

    journals = Journals(journal, journal_spool)
    journals.require_some()

    async def work() -> None:
        async with open_store(store) as opened:
            restored, found = await journaled.restore(opened, journals)
        print(printable_line(f"Restored {found} from {restored.folder}"))

    asyncio.run(work())
    say("A journal has no items, item sets, scenarios, swaps or experiments. Take those from a backup.")
