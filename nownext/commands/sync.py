import asyncio
import time
from typing import Annotated

import typer

from nownext.commands.options import PathOrUrl, StoreUrl, reads_items
from nownext.commands.retrain import duration_of
from nownext.mistakes import plain_errors
from nownext_core.data.times import SECOND, format_time, now
from nownext_core.errors import NownextError
from nownext_core.logs.options import ItemOptions
from nownext_core.util.memory import release_freed_memory
from nownext_core.util.progress import warn
from nownext_core.util.urls import location
from nownext_service.store import DEFAULT_STORE, open_store


@reads_items
def sync(
    feed: Annotated[
        PathOrUrl,
        typer.Argument(metavar="FEED", parser=location, help="The whole catalogue: a path, a URL, or - for a pipe."),
    ],
    store: StoreUrl = DEFAULT_STORE,
    every: Annotated[str | None, typer.Option(metavar="DURATION", help="Keep running, and sync so often.")] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Take a feed that seems cut short, or withdraws over half. It holds for one feed."
        ),
    ] = False,
    charset: Annotated[str | None, typer.Option(help="The charset of delimited text.  [default: utf-8]")] = None,
    *,
    item_options: ItemOptions,
) -> None:
    """Make a store's catalogue equal to a feed: withdraw what has left it, and bring back what returns."""
    from nownext.loading import sync_feed
    from nownext_core.logs.files import STANDARD_INPUT

    async def once(*, force: bool) -> str:
        async with open_store(store) as opened:
            return str(await sync_feed(opened, feed, item_options.or_charset(charset), force=force))

    if every is None:
        print(asyncio.run(once(force=force)))
        return
    if feed == STANDARD_INPUT:
        raise NownextError("Standard input can be read only once. With --every, give a path or a URL.")
    interval = duration_of("--every", every)
    open_store(store)  # A mistake in its URL would fail every round.
    while True:
        due = time.monotonic() + interval / SECOND
        began = format_time(now() // SECOND * SECOND)
        try:
            with plain_errors():
                print(began, asyncio.run(once(force=force)), flush=True)
            force = False
        except Exception as error:  # The next feed may be sound, whatever this one has caused.
            problem = str(error) if isinstance(error, NownextError) else f"{error!r}."
            warn(f"the sync of {began} failed. {problem} The next is due in {every}.")
        release_freed_memory()
        time.sleep(max(due - time.monotonic(), 0))
