import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from nownext.commands.options import (
    ItemsPath,
    JournalPlace,
    JournalSpool,
    NoJournal,
    OptionalLogPath,
    StoreUrl,
    reads_items,
    reads_log,
)
from nownext.workflows import open_log
from nownext_core.data.history import WriteStatus
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.progress import counted, warn
from nownext_service.settings import DEFAULT_JOURNAL
from nownext_service.store import DEFAULT_STORE, open_store

if TYPE_CHECKING:
    from nownext.loading import LoadedLog


@reads_items
@reads_log
def load(
    log: OptionalLogPath = None,
    store: StoreUrl = DEFAULT_STORE,
    items: ItemsPath = None,
    journal: JournalPlace = DEFAULT_JOURNAL,
    no_journal: NoJournal = False,
    journal_spool: JournalSpool = DEFAULT_JOURNAL,
    history_cap: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, help="From now on, keep this many events a user.  [a new store: 5000]"),
    ] = None,
    *,
    log_options: LogOptions,
    item_options: ItemOptions,
) -> None:
    """Copy a log's events, an item file or both into a store. Loading the same again changes nothing."""
    from nownext.loading import load_item_file, load_log
    from nownext_service.journal.ownership import Journals

    if log is None and items is None:
        raise NownextError("There is nothing to load. Give a LOG, --items FILE, or both.")
    journals = None if no_journal else Journals(journal, journal_spool)

    async def work() -> None:
        unopened = open_store(store)
        events = open_log(log, log_options) if log else None
        async with unopened as opened:
            for warning in await opened.warnings():
                warn(warning)
            catalogue = {}
            if items:
                file = await load_item_file(opened, items, item_options.or_charset(log_options.charset), events)
                catalogue = file.catalogue
            if events:
                loaded = await load_log(opened, events, journals, catalogue, history_cap=history_cap)
                report_load(loaded, len(catalogue), await opened.current_cap())
                return
            if history_cap:
                await opened.set_cap(history_cap)
            print(f"Loaded {counted(len(catalogue), 'item record')}.")

    asyncio.run(work())


def report_load(loaded: "LoadedLog", records: int, cap: int) -> None:
    tally = loaded.tally
    print(
        f"Loaded {tally[WriteStatus.ACCEPTED]:,} events and {records:,} item records; "
        f"{tally[WriteStatus.DUPLICATE]:,} events were there already."
    )
    if repeated := tally[WriteStatus.REPEATED]:
        warn(
            f"left out {counted(repeated, 'event')} whose event_id the user has for another item, type or time. "
            "If that column is not a key, load the log again with --event-id-col ''."
        )
    if loaded.corrected:
        print(f"Corrected {counted(loaded.corrected, 'return')} that an earlier release had stored as purchases.")
    if tally[WriteStatus.TOO_OLD]:
        print(
            f"Cut {tally[WriteStatus.TOO_OLD]:,} events beyond their user's newest {cap:,} (--history-cap)."
            + (" The journal has them." if loaded.is_journaled else "")
        )
    if tally[WriteStatus.ERASED]:
        print(f"Left out {tally[WriteStatus.ERASED]:,} events from before their user's erasure.")
    if loaded.in_future:
        print(f"Skipped {counted(loaded.in_future, 'event')} dated in the future.")
