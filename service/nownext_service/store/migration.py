"""Bringing a store of format 1 or 2 to today's format, when it is first opened.

The format version is raised first, so that older releases refuse the store before anything in it changes. With it
comes a mark, which stays until the last step is done. Whoever finds that mark does all the steps, and each is
harmless to repeat. So several processes may migrate at once, and any of them may be killed.
"""

import asyncio
import heapq
import json
from abc import ABC, abstractmethod
from collections import Counter
from typing import Any

from nownext_core.data.events import is_placeholder
from nownext_core.data.recent import EVENTS_A_DAY, POPULAR_DAYS, RECENT_EVENTS, pack_recent, user_mark
from nownext_core.data.times import DAY, format_time, now
from nownext_service.logs import log
from nownext_service.store.base import FORMAT_VERSION, Store
from nownext_service.store.recent import RECORDS_A_PAGE

_MIGRATED = "migrated"  # A document. Its text is the time of the migration.
_DEPLOYMENT = "deployment"
_QUALITY = "quality"
_USERS_TO_SAMPLE = 5000
_SHARE_OF_AN_ITEM_FILE = 0.95


class Migration(ABC):
    """Migrates one store."""

    def __init__(self) -> None:
        self._task: asyncio.Task[None] | None = None

    async def finish(self) -> None:
        """Wait until the store is migrated. The work goes on if the caller gives up, as a worker does after seconds."""
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())
        await asyncio.shield(self._task)

    async def stop(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    @abstractmethod
    async def _run(self) -> None:
        """Raise the version and set the mark, change the layout, call `convert_contents`, and remove the mark."""


async def convert_contents(store: Store, *, has_daily_counts: bool) -> None:
    """Do the steps that are the same for every kind of store."""
    log.info("Migrating the store to format %d", FORMAT_VERSION)
    if (await store.documents.read(_DEPLOYMENT))[1] is not None:
        await store.documents.change(_DEPLOYMENT, lambda text: _converted_deployment(text or "{}"))
    await _close_quality(store)
    if has_daily_counts:
        await _count_the_last_week(store)
    if await _seems_to_have_item_file(store):
        await store.note_item_file()
    await store.documents.change(_MIGRATED, lambda text: text or str(now()))


async def was_migrated(store: Store) -> bool:
    """Return whether an earlier release has written to the store."""
    return (await store.documents.read(_MIGRATED))[1] is not None


def _converted_deployment(text: str) -> str:
    deployment = json.loads(text)
    for experiment in deployment.get("experiments", ()):
        for period in (experiment, *experiment["phases"]):
            for arm, scenario in period.pop("scenarios", {}).items():  # They were stored beside the arms.
                period["arms"][arm]["scenario"] = scenario
    for wanted in filter(None, deployment.get("models", {}).values()):
        if "last_good" in wanted:
            _convert_wanted(wanted)
    return json.dumps(deployment)


def _convert_wanted(wanted: dict[str, Any]) -> None:
    """Take the bundle that still serves off the rollback list, if the swap has not worked yet."""
    before = wanted.setdefault("before", [])
    has_worked = wanted.get("listed", False)
    if last_good := wanted.pop("last_good"):
        served = {"bundle": last_good["bundle"], "version": last_good["version"]}
        if not before or not (has_worked or before[-1] == served):
            before.append(served)
    if before and not has_worked:
        wanted["replaces"] = before.pop()


async def _close_quality(store: Store) -> None:
    """Keep the past days' figures of live quality, and delete their samples, which have hashes of users."""
    if (text := (await store.documents.read(_QUALITY))[1]) is None:
        return
    rows = json.loads(text).get("days", [])
    for row in rows:
        await store.documents.delete(f"{_QUALITY}:{row['day']}:{row['model']}:{row['scenario'] or ''}")
    past = [row | {"final": True} for row in rows if row["day"] < format_time(now())[:10]]
    await store.documents.change(_QUALITY, lambda _: json.dumps({"days": past}))


async def _count_the_last_week(store: Store) -> None:
    """Put the last week's events among the recent ones. Format 1 made its popular list from daily counts instead."""
    since = now() - POPULAR_DAYS * DAY
    newest: list[tuple[int, bytes]] = []
    async for page in store.scan():
        for user_id, history in page.items():
            mark = user_mark(user_id)
            for event in history.since(since).newest(POPULAR_DAYS * EVENTS_A_DAY).events():
                if not (is_placeholder(user_id) or is_placeholder(event.item_id)):
                    keep = heapq.heappush if len(newest) < RECENT_EVENTS else heapq.heappushpop
                    keep(newest, (event.time, pack_recent(mark, event)))
    records = [record for _, record in sorted(newest)]
    for start in range(0, len(records), RECORDS_A_PAGE):
        await store.recent.add(records[start : start + RECORDS_A_PAGE])


async def _seems_to_have_item_file(store: Store) -> bool:
    """Return whether nearly all events are on items that have a record.

    The old formats do not say whether a record came from a file. A few edited items must not hide all the others.
    """
    events: Counter[bytes] = Counter()
    users = 0
    async for page in store.scan():
        for history in page.values():
            events.update(history.newest(EVENTS_A_DAY).fields().item_ids)
        users += len(page)
        if users >= _USERS_TO_SAMPLE:
            break
    covered = 0
    revision, items = await store.items.changed(0)
    while items and events:
        covered += sum(events[item_id.encode()] for item_id in items)
        revision, items = await store.items.changed(revision)
    return covered >= _SHARE_OF_AN_ITEM_FILE * events.total() > 0
