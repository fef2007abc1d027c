"""Watching this worker's replies, and everyone's events, for the daily figures."""

import asyncio
import secrets
from collections import deque
from collections.abc import Sequence
from datetime import UTC, date, datetime
from functools import partial
from time import monotonic

from nownext_core.api.quality import Day, Quality
from nownext_core.data.codec import FIELD, RECORD, time_of
from nownext_core.data.recent import MARK_BYTES
from nownext_core.data.times import DAY, HOUR, SECOND, now
from nownext_service.metrics import Metrics
from nownext_service.quality.figures import change_in_hits, figures_of, sketch_name, write_days
from nownext_service.quality.sketch import HASHES, KEPT, Sketch, hash_of, hash_of_record, smallest
from nownext_service.store.link import BULK_SECONDS, StoreLink

_HIT_WITHIN, _WAIT_FOR_EVENTS = HOUR, 3 * HOUR
_LISTS_OF_A_USER, _ITEMS_OF_A_LIST, _MOST_TALLIES, _MOST_NEW_ITEMS = 10, 50, 128, 20_000
_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 60.0

Key = tuple[int, str, str | None]  # Days since 1970, the model and the scenario.


class _Tally:
    """What this worker has seen of one key."""

    def __init__(self) -> None:
        self.lists: dict[int, deque[tuple[int, list[str]]]] = {}  # By the hash of each sampled user.
        self.hits: set[int] = set()
        self.erased: set[int] = set()  # Users whom this worker may have shared after their erasure.
        self.new_items: set[str] = set()
        self.items: list[int] = []
        self.replies = self.fallbacks = self.catalogue = 0
        self.limit, self.changed = HASHES, False

    def narrow(self, users: list[int]) -> None:
        """To the users that are still in the sample."""
        if len(users) == KEPT:
            self.limit = min(self.limit, users[-1])
            self.lists = {user: lists for user, lists in self.lists.items() if user <= self.limit}
            self.hits &= self.lists.keys()

    def hash_items(self) -> None:
        self.items, self.new_items = smallest(self.items, map(hash_of, self.new_items)), set()

    def sketch(self, worker: str) -> Sketch:
        self.hash_items()
        replies = {worker: (self.replies, self.fallbacks)}
        return Sketch(users=smallest(self.lists), hits=sorted(self.hits), items=self.items, replies=replies)


class QualityMonitor:
    """A reply costs it no store call. Shown lists stay in this worker, and only hashes and counts are shared."""

    def __init__(self, link: StoreLink, metrics: Metrics) -> None:
        self._link, self._metrics, self._name = link, metrics, secrets.token_hex(4)
        self._tallies: dict[Key, _Tally] = {}
        self._pause, self._due, self._lock = _FIRST_PAUSE, 0.0, asyncio.Lock()

    def note_reply(
        self,
        model: str,
        scenario: str | None,
        user_id: str | None,
        item_ids: list[str],
        is_fallback: bool,
        time: int,
        newest: int,
        catalogue: int,
    ) -> None:
        if (tally := self._tallies.get(key := (time // DAY, model, scenario))) is None:
            if len(self._tallies) >= _MOST_TALLIES:
                return
            tally = self._tallies[key] = _Tally()
        ids = item_ids[:_ITEMS_OF_A_LIST]
        tally.replies, tally.fallbacks = tally.replies + 1, tally.fallbacks + is_fallback
        tally.catalogue, tally.changed = catalogue, True
        tally.new_items.update(ids)
        if len(tally.new_items) > _MOST_NEW_ITEMS:
            tally.hash_items()
        if user_id is not None and (user := hash_of(user_id)) <= tally.limit:
            if user not in tally.lists:
                tally.lists[user] = deque(maxlen=_LISTS_OF_A_USER)
            tally.lists[user].append((max(time // SECOND * SECOND, min(newest, time) + 1), ids))
            if len(tally.lists) > 2 * KEPT:
                tally.narrow(smallest(tally.lists))

    def note_events(self, records: Sequence[bytes]) -> None:
        """Everyone's recent records, as they arrive."""
        sampled = set[int]().union(*(tally.lists for tally in self._tallies.values()))
        for record in records if sampled else ():
            if (user := hash_of_record(record)) not in sampled:
                continue
            if len(record) == MARK_BYTES:
                self._forget(user)
            elif RECORD in record:
                item_id, time = record[MARK_BYTES + 1 :].partition(FIELD)[0].decode(), time_of(record)
                for tally in self._tallies.values():
                    if any(0 <= time - at <= _HIT_WITHIN and item_id in ids for at, ids in tally.lists.get(user, ())):
                        tally.hits.add(user)
                        tally.changed = True

    def _forget(self, user: int) -> None:
        for tally in self._tallies.values():
            if tally.lists.pop(user, None) is not None:
                tally.hits.discard(user)
                tally.erased.add(user)
                tally.changed = True
                self._due = 0.0

    async def share_if_due(self) -> None:
        """A new worker shares soon, and then less and less often."""
        if monotonic() >= self._due:
            self._due, self._pause = monotonic() + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
            await self.share()

    async def share(self) -> Quality:
        """Merge what has changed into the store. Returns everyone's figures."""
        async with self._lock:
            self._forget_old()
            changed = {key: tally for key, tally in self._tallies.items() if tally.changed}
            try:
                rows = [await self._link.call(partial(self._merge, *pair), BULK_SECONDS) for pair in changed.items()]
                today = _date(now() // DAY)
                quality = await self._link.call(partial(write_days, self._link.store, rows, today), BULK_SECONDS)
            except BaseException:
                for tally in changed.values():
                    tally.changed = True
                raise
        self._set_gauges(quality, today)
        return quality

    def forget(self, user_id: str) -> None:
        """Drop a user whom this worker has just erased. The others learn of it from the recent records."""
        self._forget(hash_of(user_id))

    def _forget_old(self) -> None:
        oldest = now() - _WAIT_FOR_EVENTS
        self._tallies = {key: tally for key, tally in self._tallies.items() if key[0] >= oldest // DAY}
        for tally in self._tallies.values():
            for lists in tally.lists.values():
                while lists and lists[0][0] < oldest:
                    lists.popleft()

    async def _merge(self, key: Key, tally: _Tally) -> Day:
        tally.changed, own, about = False, tally.sketch(self._name), (_date(key[0]), key[1], key[2])
        erased = set(tally.erased)
        text = await self._link.store.documents.change(
            sketch_name(*about),
            lambda old: Sketch.model_validate_json(old or "{}").without(erased).merged(own).model_dump_json(),
        )
        tally.erased -= erased
        merged = Sketch.model_validate_json(text)
        tally.narrow(merged.users)
        return figures_of(merged, *about, tally.catalogue)

    def _set_gauges(self, quality: Quality, today: date) -> None:
        newest = {(row.model, row.scenario or ""): row for row in quality.days}
        for labels, row in newest.items():
            is_today = row.day == today
            self._metrics.hit_share.labels(*labels).set((row.hit_share or 0) * is_today)
            self._metrics.coverage.labels(*labels).set(row.coverage * is_today)
            self._metrics.fallback_share.labels(*labels).set(row.fallback_share * is_today)
            self._metrics.hit_change.labels(*labels).set(change_in_hits(quality, row) if is_today else 1)


def _date(days: int) -> date:
    return datetime.fromtimestamp(days * DAY // SECOND, UTC).date()
