import asyncio
from collections import Counter

from nownext.commands.options import RecordsOut, StoreUrl
from nownext_service.store import DEFAULT_STORE, open_store


def dump(out: RecordsOut, store: StoreUrl = DEFAULT_STORE) -> None:
    """Write a store's events as a log that `train` reads."""
    from nownext_service.offline.writing import dump_events

    async def work() -> Counter[str]:
        async with open_store(store, create=False) as opened:
            return await dump_events(opened, out)

    tally = asyncio.run(work())
    print(f"Wrote {tally['events']:,} events of {tally['users']:,} users to {out}")
    if tally["at_cap"]:
        print(f"{tally['at_cap']:,} users are at the store's history cap, which may have cut their older events.")
