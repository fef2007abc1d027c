"""The memory that a worker's readers of the journal may take."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from nownext_service.journal.snapshot import read
from nownext_service.store import open_store
from nownext_service.worker.journaling import Journaling


def limit_in_mb(snapshot):
    ((limit,),) = snapshot.run("SELECT parse_formatted_bytes(current_setting('memory_limit'))")
    return round(limit / 1e6)


@pytest.mark.anyio
async def test_reports_take_turns_and_upkeep_has_a_small_share(tmp_path):
    async with open_store(f"sqlite:///{tmp_path}/store.db") as store:
        link = Mock(store=store, failure=None, call=AsyncMock(return_value=(None, [])))
        journaling = Journaling(Mock(journal=tmp_path, journal_spool=tmp_path), link, Mock())
        journal = await journaling.for_reading()
        running = set()

        def work(snapshot):
            running.add(snapshot)
            found = limit_in_mb(snapshot), len(running)
            running.remove(snapshot)
            return found

        assert await asyncio.gather(journaling.report(work), journaling.report_slowly(journal, work)) == [(600, 1)] * 2
        assert read(journal, limit_in_mb) == 200
