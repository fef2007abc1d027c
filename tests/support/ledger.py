"""Mixed traffic that remembers what was acknowledged, and the check of a cluster against it."""

import asyncio
import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from random import Random
from typing import NamedTuple

import httpx
from redis.crc import key_slot

from nownext_core.data.times import HOUR, now
from nownext_service.store import open_store
from nownext_service.store.following import read_recent
from nownext_service.store.redis.keys import Keys
from support.processes import eventually

USERS = [f"user {number}" for number in range(1000)]
_ITEMS = 200


class Risk(NamedTuple):
    """When item changes in these slots may be lost, as docs/operations.md says of a failover."""

    slots: set[int]
    start: float
    end: float


class Findings(NamedTuple):
    problems: list[str]
    statuses: Counter
    acknowledged: int
    lost: int
    recoveries: dict[str, list[float]] | None = None


class Ledger:
    def __init__(self, replicas, seed):
        self._replicas, self._seed, self._stop = replicas, seed, threading.Event()
        self._times = itertools.count(now() - HOUR)  # Each event has a millisecond of its own.
        self._events, self._titles, self._statuses, self._unanswered = set(), {}, [], []

    @contextmanager
    def traffic(self):
        kinds = [self._event, self._event, self._list, self._list, self._item]
        with ThreadPoolExecutor(len(kinds)) as pool:
            senders = [pool.submit(self._repeat, kind, Random(f"{self._seed} {n}")) for n, kind in enumerate(kinds)]
            try:
                yield
            finally:
                self._stop.set()
        for sender in senders:
            sender.result()

    def _repeat(self, request, chance):
        def send(method, path, body):
            """Like a caller, it tries again with the same body, on any replica. A timeout hides the outcome."""
            for _ in range(3):
                with suppress(httpx.TransportError):
                    reply = http.request(method, chance.choice(self._replicas).url + path, json=body)
                    self._statuses.append((path, reply.status_code))
                    if reply.is_success:
                        return True
                self._unanswered.append(body)  # It may still be written, and even after a later one.
            return False

        with httpx.Client(trust_env=False, timeout=1) as http:
            while not self._stop.wait(0.02):
                request(send, chance)

    def _event(self, send, chance):
        user, stamp = chance.choice(USERS), next(self._times)
        event = {"user_id": user, "item_id": f"i{chance.randrange(70)}", "timestamp": stamp}
        if send("POST", "/events", {"events": [event]}):
            self._events.add((user, stamp))

    def _list(self, send, chance):
        send("POST", "/recommend", {"user_id": chance.choice(USERS)})

    def _item(self, send, chance):
        item, stamp = f"new {chance.randrange(_ITEMS)}", next(self._times)
        record = {"item_id": item, "title": str(stamp), "categories": ["new"]}
        if send("PUT", "/items", {"items": [record]}):
            self._titles[item] = str(stamp), time.monotonic()

    def check(self, url, risks):
        def may_be_lost(key, when):
            return any(key_slot(key.encode()) in risk.slots and risk.start < when < risk.end for risk in risks)

        def listed_titles(replica):
            items = replica.recommend(history=[], categories=["new"], k=_ITEMS)["items"]
            return {item["item_id"]: item["title"] for item in items}

        with suppress(AssertionError):  # The journal may still be giving back what the last failover lost.
            eventually(lambda: self._events <= asyncio.run(_contents(url))[0].keys())
        stored, counted, titles = asyncio.run(_contents(url))
        unanswered = [record["title"] for body in self._unanswered for record in body.get("items", ())]
        statuses = Counter(status for _, status in self._statuses)
        problems = [f"{path} gave {status}" for path, status in set(self._statuses) if status not in (200, 503)]
        problems += ["/recommend gave 503"] * (("/recommend", 503) in self._statuses)
        problems += [f"{event} is stored {count} times" for event, count in stored.items() if count > 1]
        problems += [f"the event at {stamp} counts {count} times" for stamp, count in counted.items() if count > 1]
        lost = self._events - stored.keys()
        problems += [f"{event} is lost" for event in lost]
        problems += [
            f"{item} has lost its title"
            for item, (title, when) in self._titles.items()
            if titles.get(item) not in (title, *unanswered) and not may_be_lost(Keys().item_revisions, when)
        ]
        eventually(lambda: all(listed_titles(replica) == titles for replica in self._replicas))
        problems += [line for replica in self._replicas for line in replica.log().splitlines() if '"error"' in line]
        return Findings(problems, statuses, len(self._events), len(lost))


async def _contents(url):
    """How often each event is in a history and in the live counts, and each item's title."""
    async with open_store(url) as store:
        histories = zip(USERS, await store.histories(USERS), strict=True)
        stored = Counter((user, event.time) for user, history in histories for event in history.events())
        times = (await read_recent(store)).times
        revision, titles = 0, {}
        while (page := await store.items.changed(revision))[1]:
            revision = page[0]
            titles |= {item_id: item.title for item_id, item in page[1].items()}
        return stored, Counter(times[times > HOUR].tolist()), titles
