import asyncio
import os
from typing import Annotated

import typer

from nownext.commands.options import PathOrUrl, StoreUrl
from nownext_core.bundle.transfer import local_bundle
from nownext_core.data.times import format_duration, format_time, parse_duration
from nownext_core.errors import NownextError
from nownext_core.util.progress import counted
from nownext_core.util.urls import location
from nownext_service.store import DEFAULT_STORE, open_store


def audience(
    bundle: Annotated[PathOrUrl, typer.Argument(metavar="BUNDLE", parser=location)],
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")],
    out: Annotated[
        PathOrUrl, typer.Option(metavar="FILE", parser=location, help="FILE.csv, FILE.parquet or FILE.jsonl.")
    ],
    store: StoreUrl = DEFAULT_STORE,
    top: Annotated[int, typer.Option(min=1, help="How many users to write.")] = 1000,
    within: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The period to look ahead.  [default: 7d, or less]")
    ] = None,
    target_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="The type of event to predict.  [default: purchases]")
    ] = None,
) -> None:
    """Write the users who are likeliest to want one item, as for a campaign."""
    from nownext_core.bundle.bundle import Bundle
    from nownext_core.recommend.recommender import Recommender
    from nownext_service.offline.audiences import Found, find_audience, require_writable, write_audience

    try:
        period = None if within is None else parse_duration(within)
    except ValueError as error:
        raise NownextError(f"--within {error}.") from None
    require_writable(out)
    with local_bundle(bundle) as folder:
        recommender = Recommender(Bundle(folder, threads=min(os.cpu_count() or 1, 8)))
    if target_type and not recommender.card.event_types.can_predict(target_type):
        raise NownextError(f"This model cannot predict the type {target_type}. Leave out --target-type.")

    async def work() -> Found:
        async with open_store(store, create=False) as opened:
            return await find_audience(opened, recommender, item, top, target_type, period)

    found = asyncio.run(work())
    write_audience(found.users, out)
    print(
        f"Wrote {counted(len(found.users), 'user')} to {out}. Each probability is that of an event of the type "
        f"{found.event_type} on the item, within {format_duration(found.period)} from {format_time(found.at)}."
    )
