"""Merging a visitor into a user, in every kind of store."""

import itertools
from collections import Counter
from contextlib import suppress

import pytest

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.recent import pack_recent, user_mark
from nownext_service.deployment.document import change_deployment
from nownext_service.deployment.plan import Plan
from nownext_service.errors import ApiError
from nownext_service.merging import merge_users
from nownext_service.store.base import StoreError
from nownext_service.store.following import read_recent
from nownext_service.store.outcomes import Exposure, Measures
from nownext_service.store.redis.connection import RedisConnection
from nownext_service.store.sqlite.connection import SqliteConnection

pytestmark = pytest.mark.anyio
PLAN = Plan.model_validate({"name": "x", "control": "a", "arms": {n: {"weight": 1, "model": "m"} for n in "ab"}})


async def add(store, user, *events):
    return (await store.add({user: History.of(Event(*event) for event in events)}))[user]


async def items(store, *users):
    return ["".join(event.item_id for event in history.events()) for history in await store.histories(users)]


async def outcomes(store, experiment):
    found = [outcome[:4] async for page in store.outcomes.scan(experiment) for outcome in page]
    return sorted(found), dict(+Counter(await store.outcomes.totals(experiment)))


@pytest.fixture
async def experiment(store):
    return (await change_deployment(store, lambda deployment: deployment.follow(PLAN))).running.id


async def test_events_move_with_all_their_fields_and_a_repeat_changes_nothing(store):
    await add(store, "visitor", ("b", 2, "purchase", 9.5, "Asia/Tokyo"), ("c", 3), ("e", 5))
    await add(store, "user", ("a", 1), ("c", 3), ("d", 4))
    assert [await merge_users(store, *pair) for pair in [("visitor", "user")] * 2 + [("user", "user")]] == [2, 0, 0]
    assert await items(store, "visitor", "user") == ["", "abcde"]
    assert (await store.histories(["user"]))[0].events()[1] == Event("b", 2, "purchase", 9.5, "Asia/Tokyo")
    assert await add(store, "visitor", ("e", 5), ("f", 6)) == "ea"
    assert await merge_users(store, "visitor", "user") == 1
    with pytest.raises(ApiError, match="was merged into another"):
        await merge_users(store, "user", "visitor")
    assert await items(store, "visitor", "user") == ["", "abcdef"]


@pytest.mark.parametrize(("users_time", "kept"), [(None, ("0:a", 100)), (200, ("0:a", 100)), (50, ("0:b", 50))])
async def test_an_experiment_keeps_only_the_first_exposure_of_the_two(store, experiment, users_time, kept):
    visit = Exposure("visitor", "0:a", 100, 900, b"\xffx")
    own = [Exposure("user", "0:b", users_time, 900, b"\xffy")] if users_time else []
    await store.outcomes.expose(experiment, [visit, *own])
    await merge_users(store, "visitor", "user")
    await store.outcomes.expose(experiment, [visit._replace(time=300)])  # From another worker, or after a log-out.
    assert await outcomes(store, experiment) == ([("user", *kept, None)], {f"{kept[0]}:users": 1})
    ((_, shown),) = await store.outcomes.due(experiment, 900)
    assert {event.item_id for event in shown.events()} == {None: {"x"}, 200: {"x", "y"}, 50: {"y"}}[users_time]


async def test_a_closed_outcome_moves_with_its_result(store, experiment):
    await store.outcomes.expose(experiment, [Exposure("visitor", "0:a", 100, 900, b"")])
    await store.outcomes.settle(experiment, {"visitor": Measures(True)})
    await merge_users(store, "visitor", "user")
    totals = {"0:a:users": 1, "0:a:closed": 1, "0:a:conversions": 1}
    assert await outcomes(store, experiment) == ([("user", "0:a", 100, True)], totals)


async def test_erasure_holds_before_and_after_a_merge(store, experiment):
    await add(store, "visitor", ("a", 1), ("b", 20))
    await store.outcomes.expose(experiment, [Exposure("visitor", "0:a", 2, 900, b"")])
    await store.erase("erased", 10)
    await merge_users(store, "visitor", "erased")
    assert (await items(store, "erased"), await outcomes(store, experiment)) == (["b"], ([], {}))

    await store.recent.add([pack_recent(user_mark(user), Event(user, 5)) for user in ("first", "second", "other")])
    await merge_users(store, "first", "second")
    await merge_users(store, "second", "third")
    assert await merge_users(store, "first", "second") == 0
    assert len(await read_recent(store)) == 3
    await store.erase("third", 10)
    assert (await read_recent(store)).log().item_ids == ["other"]


async def test_an_event_that_arrives_during_a_merge_is_not_lost(store, monkeypatch):
    await add(store, "visitor", ("a", 1))
    clear = store.clear

    async def after_an_event(*arguments):
        await add(store, "visitor", ("b", 2))
        return await clear(*arguments)

    monkeypatch.setattr(store, "clear", after_an_event)
    assert await merge_users(store, "visitor", "user") == 2
    assert await items(store, "visitor", "user") == ["", "ab"]


async def test_a_crash_at_any_exchange_with_the_store_loses_nothing_and_a_second_call_finishes(store, experiment):
    def crashing_after(exchanges, original):
        async def exchange(*arguments):
            if next(exchanges) <= 0:
                raise StoreError("crash")
            return await original(*arguments)

        return exchange

    for count in itertools.count():
        visitor, user, left = f"visitor {count}", f"user {count}", itertools.count(count, -1)
        await add(store, visitor, ("a", 1), ("c", 3))
        await add(store, user, ("b", 2))
        await store.outcomes.expose(experiment, [Exposure(visitor, "0:a", 5, 9, b""), Exposure(user, "0:b", 6, 9, b"")])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(SqliteConnection, "run", crashing_after(left, SqliteConnection.run))
            patch.setattr(RedisConnection, "send", crashing_after(left, RedisConnection.send))
            if hasattr(store, "send"):
                patch.setattr(store, "send", crashing_after(left, store.send))
            with suppress(StoreError):
                await merge_users(store, visitor, user)
                break
        assert set("".join(await items(store, visitor, user))) == set("abc")
        await merge_users(store, visitor, user)
        assert await items(store, visitor, user) == ["", "abc"]
    assert count >= 6
    assert +Counter(await store.outcomes.totals(experiment)) == {"0:a:users": count + 1}
