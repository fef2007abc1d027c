"""A journal's events, for training."""

from functools import partial
from itertools import accumulate, chain, groupby
from operator import attrgetter
from pathlib import Path

from nownext_core.data.history import History
from nownext_core.data.history_file import HistoryFile
from nownext_core.logs.records import EVENT_COLUMNS
from nownext_core.logs.source import literal
from nownext_service.journal.files import Journal
from nownext_service.journal.histories import parts_of
from nownext_service.journal.snapshot import REPORT_THREADS, Snapshot, read
from nownext_service.journal.tables import EVENTS
from nownext_service.journal.threads import in_thread
from nownext_service.store.base import Store
from nownext_service.store.erasures import erasure_mark

_EVENTS_AT_ONCE = 100_000


def write_log(journal: Journal, file: Path) -> int:
    """Write the events as `dump` does, each under the id of the user who owns it. Returns how many there are."""

    def work(snapshot: Snapshot) -> int:
        columns = ", ".join("owner AS user_id" if name == "user_id" else name for name in EVENT_COLUMNS)
        events = f"SELECT {columns} FROM {snapshot.events(snapshot.records(EVENTS))} ORDER BY timestamp, recorded_at"
        ((count,),) = snapshot.run(f"COPY ({events}) TO {literal(str(file))} (FORMAT parquet)")
        return int(count)

    return read(journal, work, threads=REPORT_THREADS)


async def with_journal(store: Store, journal: Journal, stored: HistoryFile) -> HistoryFile:
    """Return a store's histories together with its journal's events. An erasure or a merge in either holds for both."""

    def work(snapshot: Snapshot) -> tuple[HistoryFile, dict[str, int], dict[str, str]]:
        histories = HistoryFile()
        pages = parts_of(snapshot, snapshot.events(snapshot.records(EVENTS)), _EVENTS_AT_ONCE)
        for user_id, parts in groupby(chain.from_iterable(pages), attrgetter("user_id")):
            in_store = stored.get(user_id)
            for whole in accumulate((part.history for part in parts), _joined):
                if in_store and whole.packed.endswith(in_store.packed):
                    stored.pop(user_id, None)  # It adds nothing.
            histories[user_id] = whole
        erased = snapshot.run("SELECT user_hash, epoch_ms(max(until)) FROM erasures GROUP BY user_hash")
        links = snapshot.run("SELECT visitor, owner FROM links WHERE until = 'infinity' AND NOT is_erased")
        return histories, dict(erased), dict(links)

    recorded, erased, links = await in_thread(partial(read, journal, work, threads=REPORT_THREADS))
    async for erasures in store.erasures.scan():
        erased |= {mark: until for mark, _, until in erasures if until > erased.get(mark, -1)}
    async for page in store.merges.links():
        links.update(page)

    found = HistoryFile()
    for histories in (recorded, stored):
        for user_id in list(histories):
            history = histories.pop(user_id)
            owners = [user_id]
            while owners[-1] in links and links[owners[-1]] not in owners:
                owners.append(links[owners[-1]])
            for own in owners if erased else ():
                history = history.since(erased.get(erasure_mark(own), -1) + 1)
            if history.packed:
                found[owners[-1]] = _joined(found.get(owners[-1]), history)
    return found


def _joined(first: History | None, second: History) -> History:
    if first is None:
        return second
    return first if first.packed.endswith(second.packed) else first.merged(second)[0]
