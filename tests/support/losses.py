"""Two replicas and a Redis that loses its data, under events, merges and erasures. benchmarks/chaos.py runs it."""

import asyncio
import itertools
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from random import Random
from typing import NamedTuple

import httpx

from nownext_core.data.times import now
from nownext_core.util.progress import progress_bar
from nownext_service.store import open_store
from support.journals import in_files
from support.processes import Redis, Server, eventually

# Emptying Redis makes a whole refill, which would hide the faults of a partial one. So every other batch does without.
PARTIAL = ["kill_redis", "snapshot_and_kill_redis"] * 8 + ["kill_replica", "kill_replica", "kill_everything"]
FAULTS = PARTIAL + ["empty_redis"] * 8


class Findings(NamedTuple):
    problems: list[str]
    counts: Counter
    recoveries: list[float]


class Faults:
    """Each method of FAULTS does harm, and returns when the harmed part runs again."""

    def __init__(self, redis, replicas, chance):
        self.redis = redis
        self.replicas = replicas
        self.chance = chance

    def kill_redis(self):
        self.redis.kill()
        self.redis.start()

    def snapshot_and_kill_redis(self):
        self.redis.call("SAVE")
        time.sleep(self.chance.uniform(0, 0.2))
        self.kill_redis()

    def empty_redis(self):
        self.redis.call("FLUSHALL")

    def kill_replica(self):
        replica = self.chance.choice(self.replicas)
        replica.kill()
        replica.start()

    def kill_everything(self):
        for replica in self.replicas:
            replica.kill()
        self.kill_redis()
        for replica in self.replicas:
            replica.start()


class Shopper:
    """Sends for users of its own, and repeats each call until it is acknowledged. So it knows what each must have."""

    def __init__(self, name, replicas, seed):
        self._name = name
        self._replicas = replicas
        self._chance = Random(f"{seed} {name}")
        self._numbers = itertools.count()
        self._users = {}  # A merged visitor's user.
        self.items = {}  # By user. Each event has an item of its own.
        self.counts = Counter()

    def run(self, stop):
        with httpx.Client(trust_env=False, timeout=60) as self._http:
            while not stop.wait(0.02):
                self._chance.choices((self._event, self._merge, self._erase), (40, 2, 1))[0]()

    def _send(self, method, path, **request):
        def attempt():
            reply = self._http.request(method, self._chance.choice(self._replicas).url + path, **request)
            assert reply.status_code in (200, 503), reply.text
            return reply.is_success and reply.json()

        return eventually(attempt)

    def _user(self):
        return f"{self._name} user {self._chance.randrange(100)}"

    def _event(self):
        user = (
            self._chance.choice([*self._users][-20:]) if self._users and self._chance.random() < 0.2 else self._user()
        )
        self._post(user)

    def _post(self, user):
        item = f"{self._name} item {next(self._numbers)}"
        identity = self._chance.choice(({"timestamp": now()}, {"event_id": item}))
        self._send("POST", "/events", json={"events": [{"user_id": user, "item_id": item, **identity}]})
        self.items.setdefault(self._users.get(user, user), []).append(item)
        self.counts["events"] += 1

    def _merge(self):
        visitor = f"{self._name} visitor {next(self._numbers)}"
        user = self._user()
        self._post(visitor)
        self._send("POST", "/users/merge", json={"from_user_id": visitor, "into_user_id": user})
        self.items.setdefault(user, []).extend(self.items.pop(visitor))
        self._users[visitor] = user
        self.counts["merges"] += 1

    def _erase(self):
        user = self._user()
        self._send("DELETE", "/history", params={"user_id": user})
        self.items.pop(user, None)
        self._users = {visitor: own for visitor, own in self._users.items() if own != user}
        self.counts["erasures"] += 1


@contextmanager
def shopping(shoppers):
    stop = threading.Event()
    with ThreadPoolExecutor(len(shoppers)) as pool:
        running = [pool.submit(shopper.run, stop) for shopper in shoppers]
        try:
            yield
        finally:
            stop.set()
    for one in running:
        one.result()


async def _histories(url):
    async with open_store(url) as store:
        pages = [page async for page in store.scan()]
    return {user: sorted(event.item_id for event in own.events()) for page in pages for user, own in page.items()}


def _differences(expected, found):
    wanted, stored = (Counter((user, item) for user in some for item in some[user]) for some in (expected, found))
    return [f"{event} is lost" for event in wanted - stored] + [f"{event} is too many" for event in stored - wanted]


def run_losses(folder, bundle, count, batch, seed):
    """After each batch of faults the traffic rests, and the store must come to hold just what was acknowledged."""
    chance = Random(seed)
    counts = Counter()
    problems = []
    recoveries = []
    with ExitStack() as stack, progress_bar() as bar:
        redis = stack.enter_context(Redis(folder, "--save", "3600 1 300 100 60 10000"))  # Its own default.
        replicas = [
            stack.enter_context(Server(folder, "--model", f"a={bundle}", "--store", redis.url)) for _ in range(2)
        ]
        faults = Faults(redis, replicas, chance)
        shoppers = [Shopper(name, replicas, seed) for name in "abc"]
        for number in bar.track(range(count // batch), description="Batches of faults"):
            with shopping(shoppers):
                for kind in chance.choices(PARTIAL if number % 2 else FAULTS, k=batch):
                    time.sleep(chance.uniform(0, 0.3))
                    getattr(faults, kind)()
                    counts[kind] += 1
            expected = {user: sorted(items) for shopper in shoppers for user, items in shopper.items.items()}
            started = time.monotonic()
            with suppress(AssertionError):
                eventually(lambda expected=expected: asyncio.run(_histories(redis.url)) == expected)
            recoveries.append(time.monotonic() - started)
            for replica in replicas:
                replica.wait_for_journal()
            if problems := _differences(expected, asyncio.run(_histories(redis.url))):
                break
            redis.call("SAVE")
        for replica in replicas:
            replica.stop()
        problems += [line for replica in replicas for line in replica.log().splitlines() if '"error"' in line]
    recorded = Counter(item for (item,) in in_files(folder / "nownext-journal", "events", "item_id"))
    wanted = Counter(item for items in expected.values() for item in items)
    problems += [f"the journal lacks {item}" for item in wanted - recorded]
    problems += [f"the journal has {item} once too often" for item in recorded - wanted]
    return Findings(problems, counts + sum((shopper.counts for shopper in shoppers), Counter()), recoveries)
