import asyncio
from typing import Annotated

import typer

from nownext.commands.options import (
    ItemsPath,
    JournalPlace,
    JournalSpool,
    LogPath,
    NoJournal,
    StoreUrl,
    reads_items,
    reads_log,
)
from nownext.workflows import open_items, open_log
from nownext_core.data.catalogue import attribute_types, require_fitting
from nownext_core.data.history import WriteStatus
from nownext_core.data.log import Log
from nownext_core.data.times import CLOCK_LEAD, format_time, now
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions, LogOptions
from nownext_core.util.progress import counted, say, warn
from nownext_service.settings import DEFAULT_JOURNAL
from nownext_service.store import DEFAULT_STORE, open_store


@reads_items
@reads_log
def load(
    log: LogPath,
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
    """Copy a log's events into a store and its journal. Loading the same events again changes nothing."""
    from nownext_service.journal.ownership import Journals
    from nownext_service.offline.journaled import loading
    from nownext_service.offline.loading import load_events, load_items, require_kept
    from nownext_service.offline.old_returns import correct_old_returns

    journals = None if no_journal else Journals(journal, journal_spool)

    async def work() -> None:
        unopened = open_store(store)
        events, of_items = open_log(log, log_options), item_options.or_charset(log_options.charset)
        catalogue = open_items(items, of_items, events).catalogue
        events, in_future = _without_future(events)
        async with unopened as opened:
            present = await opened.items.attributes()
            types = {name: kind for name, (kind, count) in present.items() if count}
            if any(types.get(name, kind) != kind for name, kind in attribute_types(catalogue).items()):
                say("Reading the items again, with the types that the store's attributes have.")
                catalogue = open_items(items, of_items, events, types=types).catalogue
            require_fitting(attribute_types(catalogue), present)
            for warning in await opened.warnings():
                warn(warning)
            async with loading(opened, journals) as bulk:
                if history_cap:
                    await opened.set_cap(history_cap)
                corrected = await correct_old_returns(opened, events, bulk)
                tally = await load_events(opened, events, bulk)
                await load_items(opened, catalogue)
                await require_kept(opened, events, catalogue)
        print(
            f"Loaded {tally[WriteStatus.ACCEPTED]:,} events and {len(catalogue):,} item records; "
            f"{tally[WriteStatus.DUPLICATE]:,} events were there already."
        )
        if repeated := tally[WriteStatus.REPEATED]:
            warn(
                f"left out {counted(repeated, 'event')} whose event_id the user has for another item, type or time. "
                "If that column is not a key, load the log again with --event-id-col ''."
            )
        if corrected:
            print(f"Corrected {counted(corrected, 'return')} that an earlier release had stored as purchases.")
        if tally[WriteStatus.TOO_OLD]:
            print(
                f"Cut {tally[WriteStatus.TOO_OLD]:,} events beyond their user's newest {opened.cap:,} (--history-cap)."
                + (" The journal has them." if bulk else "")
            )
        if tally[WriteStatus.ERASED]:
            print(f"Left out {tally[WriteStatus.ERASED]:,} events from before their user's erasure.")
        if in_future:
            print(f"Skipped {counted(in_future, 'event')} dated in the future.")

    asyncio.run(work())


def _without_future(log: Log) -> tuple[Log, int]:
    """As POST /events does. Also returns how many events that leaves out."""
    real = log.times <= now() + CLOCK_LEAD
    if real.all():
        return log, 0
    problem = f"runs into the future, to {format_time(int(log.times.max()))}. Check --timezone and --time-format."
    if not real.any():
        raise NownextError(f"No event has happened yet: the log {problem}")
    warn(f"the log {problem}")
    return log.where(real), int((~real).sum())
