import asyncio
from typing import Annotated

import typer

from nownext.commands.options import ItemsPath, LogPath, StoreUrl, open_items, open_log, reads_log
from nownext_core.data.history import Outcome
from nownext_core.data.times import format_time, now
from nownext_core.logs.options import LogOptions
from nownext_core.util.progress import warn
from nownext_service import limits
from nownext_service.offline.loading import load_events, load_items
from nownext_service.store import DEFAULT_STORE, open_store


@reads_log
def load(
    log: LogPath,
    store: StoreUrl = DEFAULT_STORE,
    items: ItemsPath = None,
    history_cap: Annotated[
        int | None,
        typer.Option(min=1, max=100_000, help="From now on, keep this many events a user.  [a new store: 5000]"),
    ] = None,
    *,
    log_options: LogOptions,
) -> None:
    """Copy a log's events into a store. Loading the same events again changes nothing."""

    async def work() -> None:
        unopened = open_store(store)
        events, catalogue = open_log(log, log_options), open_items(items, log_options).catalogue
        async with unopened as opened:
            for warning in await opened.warnings():
                warn(warning)
            if history_cap:
                await opened.set_cap(history_cap)
            tally = await load_events(opened, events)
            await load_items(opened, catalogue)
        print(
            f"Loaded {tally[Outcome.ACCEPTED]:,} events and {len(catalogue):,} item records; "
            f"{tally[Outcome.DUPLICATE]:,} events were there already."
        )
        if tally[Outcome.TOO_OLD]:
            print(f"Cut {tally[Outcome.TOO_OLD]:,} events beyond their user's newest {opened.cap:,} (--history-cap).")
        if tally[Outcome.ERASED]:
            print(f"Left out {tally[Outcome.ERASED]:,} events from before their user's erasure.")
        if (newest := int(events.times.max())) > now() + limits.CLOCK_LEAD:
            warn(f"the log runs into the future, to {format_time(newest)}. Check --timezone and --time-format.")

    asyncio.run(work())
