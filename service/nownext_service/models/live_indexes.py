"""Giving a worker's models their live index. Models that count the same types of event share one."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from time import monotonic
from weakref import WeakSet

from nownext_core.recommend.evidence.index import Counting, LiveIndex
from nownext_core.util.memory import release_freed_memory
from nownext_service.models.known_items import known_share, newest_items
from nownext_service.models.runner import Runner
from nownext_service.store.following import IndexFollower
from nownext_service.store.link import StoreLink
from nownext_service.turns import quick_turns

_PAUSE_FOR_A_SECOND_OF_WORK = 2


class LiveIndexes:
    """Keeps an index for as long as a loaded model needs it."""

    def __init__(self, link: StoreLink, runners: Mapping[str, Runner]) -> None:
        """`runners` is the registry's own mapping, which changes."""
        self._link = link
        self._runners = runners
        self._followers: dict[Counting, IndexFollower] = {}
        self._given: WeakSet[LiveIndex] = WeakSet()
        self._needed()  # The wait for the histories begins now, so a slow catalogue does not add to it.
        self.are_ready = False  # It stays true, once the first models have their index.
        self.newest_items: Counter[bytes] = Counter()

    async def refresh(self) -> None:
        """Apply the store's changes, and let the models see them and their catalogue's."""
        followers = self._needed()
        are_ready = all(follower.is_ready for follower in followers)
        try:
            for follower in followers:
                with quick_turns():
                    await follower.catch_up()
        finally:
            for follower in followers:
                await self._give(follower, self._runners.values())
            self.are_ready |= are_ready

    async def fill(self) -> None:
        """Do the slow work that is due. Once requests come, it takes a third of the time at most."""
        for follower in self._needed():
            while follower in self._followers.values() and await _fill_a_little(follower, is_paced=self.are_ready):
                pass
        if not self.are_ready:
            await self.refresh()

    async def prepare(self, runner: Runner) -> None:
        """Give a new model its index. Put it among the runners straight after."""
        counting = runner.recommender.counting
        follower = self._followers.get(counting)
        if follower is None:
            follower = self._new_follower(counting)
            while not follower.is_ready:
                await follower.catch_up()
                await _fill_a_little(follower, is_paced=self.are_ready)
        await self._give(follower, [runner])
        await runner.follower.catch_up(self._link.store, self._link.call)  # The catalogue has not stood still.
        self._followers[counting] = follower

    def most_events(self) -> int:
        return max((follower.index.event_count for follower in self._followers.values()), default=0)

    def _needed(self) -> list[IndexFollower]:
        countings = dict.fromkeys(runner.recommender.counting for runner in self._runners.values())
        self._followers = {own: self._followers.get(own) or self._new_follower(own) for own in countings}
        return list(self._followers.values())

    def _new_follower(self, counting: Counting) -> IndexFollower:
        return IndexFollower(self._link.store, counting, self._link.call)

    async def _give(self, follower: IndexFollower, runners: Iterable[Runner]) -> None:
        own = [runner for runner in runners if runner.recommender.counting == follower.counting]
        with quick_turns():
            await follower.as_writer(partial(self._follow, follower, own))

    def _follow(self, follower: IndexFollower, runners: list[Runner]) -> None:
        index = follower.index
        is_new = index not in self._given
        self._given.add(index)
        self.newest_items = newest = newest_items(index)
        for runner in runners:
            runner.recommender.follow(index)
            if not runner.card.is_starter:
                model = runner.recommender.model
                runner.known_share = known_share(newest, model.known.numbers, model.selector.available().head_of)
        if is_new:  # The models have let go of the one before it.
            release_freed_memory()


async def _fill_a_little(follower: IndexFollower, *, is_paced: bool) -> bool:
    started = monotonic()
    with quick_turns():
        has_worked = await follower.fill_a_little()
    if has_worked and is_paced:
        await asyncio.sleep(_PAUSE_FOR_A_SECOND_OF_WORK * (monotonic() - started))
    return has_worked
