"""Telling a store that has lost its claim from another store at the same address."""

from functools import partial

from nownext_core.data.events import Event
from nownext_core.data.times import MINUTE, now
from nownext_service.journal.files import Journal
from nownext_service.journal.snapshot import Snapshot, read
from nownext_service.journal.tables import ERASURES, EVENTS
from nownext_service.journal.threads import in_thread
from nownext_service.store.base import Store

_SAMPLE = 100
_SETTLED_AFTER = 10 * MINUTE  # A newer event may have come since the loss, and be in another machine's spool.


async def is_foreign(store: Store, journal: Journal) -> bool:
    """Return whether the store has older events, and the journal has records but none of a sample of those."""
    sample: list[Event] = []
    settled = now() - _SETTLED_AFTER
    async for page in store.scan():
        old = [history for history in page.values() if history.oldest_time <= settled]
        sample += [history.until(settled).newest(1).events()[0] for history in old[: _SAMPLE - len(sample)]]
        if len(sample) == _SAMPLE:
            break
    return bool(sample) and await in_thread(partial(read, journal, partial(_has_only_others, sample), users=False))


def _has_only_others(sample: list[Event], snapshot: Snapshot) -> bool:
    """Events are compared without their user: a merge changes that, and two shops can have the same ids."""
    snapshot.run("CREATE TABLE sample (item_id VARCHAR, time BIGINT)")
    snapshot.db.executemany("INSERT INTO sample VALUES (?, ?)", [(event.item_id, event.time) for event in sample])
    events = f"(SELECT item_id, epoch_ms(timestamp) AS time FROM {snapshot.records(EVENTS)})"
    if snapshot.run(f"FROM {events} SEMI JOIN sample USING (item_id, time) LIMIT 1"):
        return False
    return any(snapshot.run(f"FROM {records} LIMIT 1") for records in (events, snapshot.records(ERASURES)))
