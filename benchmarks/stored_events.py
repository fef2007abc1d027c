"""Read a store and its journal as `retrain` does, and nothing else. `training_scale.py` measures this.

python benchmarks/stored_events.py STORE [JOURNAL]
"""

import asyncio
import sys
from pathlib import Path

from nownext.retraining.reading import read_events
from nownext_core.data.log import Log
from nownext_service.journal.ownership import Journals
from nownext_service.store import open_store


async def read(url: str, journal: str | None = None) -> Log:
    async with open_store(url, create=False) as store:
        return await read_events(store, Journals(Path(journal)) if journal else None)


if __name__ == "__main__":
    print(asyncio.run(read(*sys.argv[1:])).describe())
