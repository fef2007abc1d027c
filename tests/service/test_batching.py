import asyncio

import pytest

from nownext_service import batching
from nownext_service.store.reads import ShardReads

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("others", "sizes"), [(3, [1, 3]), (9, [10])])
async def test_a_batch_waits_only_when_many_jobs_are_about_to_come(monkeypatch, others, sizes):
    async def work(jobs):
        found.append(len(jobs))
        return jobs

    monkeypatch.setattr(batching, "_LONGEST_LINGER", 600)
    found, coming = [], others
    batcher = batching.Batcher(work, 64, lambda: coming)
    first = batcher.submit(0)
    for _ in range(5):
        await asyncio.sleep(0)
    coming = 0
    await asyncio.gather(first, *map(batcher.submit, range(others)))
    assert found == sizes


async def test_a_late_read_holds_up_no_other_and_a_failure_reaches_its_callers():
    async def read(user_ids):
        if user_ids == ["late"]:
            await release.wait()
        return [{"late": "too late", "good": "history"}[user_id] for user_id in user_ids]

    release, late = asyncio.Event(), []
    reads = ShardReads(read, 0.01, lambda: late.append(True))
    first = reads.submit("late")
    await asyncio.sleep(0)
    assert (await reads.submit("good"), await first, late) == ("history", None, [True])
    release.set()
    with pytest.raises(KeyError):
        await reads.submit("bad")
    assert await reads.submit("good") == "history"
