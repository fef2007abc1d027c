import asyncio
import os
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from nownext.commands.options import RecordsOut, StoreUrl
from nownext_core.data.times import format_time, now, parse_time
from nownext_core.errors import NownextError
from nownext_core.recommend.fields import MAX_K
from nownext_service.store import DEFAULT_STORE, open_store


def batch(
    bundle: Annotated[Path, typer.Argument(metavar="BUNDLE")],
    out: RecordsOut,
    store: StoreUrl = DEFAULT_STORE,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="ISO 8601 with an offset, or a Unix number.  [default: now]")
    ] = None,
    k: Annotated[int, typer.Option(min=1, max=MAX_K, help="Items for each user.")] = 10,
    target_type: Annotated[
        str | None, typer.Option(metavar="TYPE", help="The type of event to predict.  [default: the model's first]")
    ] = None,
) -> None:
    """Write every user's list for one time, as for tomorrow's mail."""
    from nownext_core.bundle.bundle import Bundle
    from nownext_core.recommend.recommender import Recommender
    from nownext_core.recommend.request import RecommendOptions
    from nownext_service.offline.writing import write_lists

    try:
        time = now() if at is None else parse_time(at)
    except ValueError as error:
        raise NownextError(f"--at {error}.") from None
    options = RecommendOptions.model_construct(at=time, k=k, target_type=target_type)  # They are checked already.
    recommender = Recommender(Bundle(bundle, threads=min(os.cpu_count() or 1, 8)))
    if target_type and recommender.card.event_types.to_predict(target_type) != target_type:
        raise NownextError(f"This model cannot predict the type {target_type}. Leave out --target-type.")

    async def work() -> Counter[str]:
        async with open_store(store, create=False) as opened:
            return await write_lists(opened, recommender, options, out)

    tally = asyncio.run(work())
    print(f"Wrote {tally.total():,} lists for {format_time(time)} to {out}; {tally['popular']:,} are popular items.")
