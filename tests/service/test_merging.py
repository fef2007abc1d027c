"""Merging a visitor into a user, in every kind of store."""

import asyncio
import itertools
from collections import Counter

import pytest

from nownext_core.api.plans import Plan
from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.data.recent import pack_recent, user_mark
from nownext_core.data.times import now
from nownext_service.deployment.document import change_deployment
from nownext_service.erasing import erase_user
from nownext_service.errors import ApiError
from nownext_service.merging import add_events, finish_merges, merge_users
from nownext_service.store.following import read_recent
from nownext_service.store.outcomes import Exposure, Measures
from support.stores import crash_after

pytestmark = pytest.mark.anyio
PLAN = Plan.model_validate({"name": "x", "control": "a", "arms": {n: {"weight": 1, "model": "m"} for n in "ab"}})


async def add(store, user, *events):
    return (await add_events(store, {user: History.of(Event(*event) for event in events)})).statuses[user]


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
    pairs = [("visitor", "user"), ("visitor", "user"), ("user", "user")]
    assert [(await merge_users(store, *pair)).moved for pair in pairs] == [2, 0, 0]
    assert await items(store, "visitor", "user") == ["", "abcde"]
    assert (await store.histories(["user"]))[0].events()[1] == Event("b", 2, "purchase", 9.5, "Asia/Tokyo")
    assert await add(store, "visitor", ("e", 5), ("f", 6)) == "da"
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
    assert await merge_users(store, "first", "second") == (0, 0)
    assert len((await read_recent(store)).times) == 3
    await store.erase("third", 10)
    assert (await read_recent(store)).item_ids == ["other"]


async def test_late_events_follow_every_link_and_erasing_the_user_covers_them(store):
    await add(store, "phone", ("b", 5))
    for visitor, user in (("phone", "old account"), ("laptop", "user"), ("old account", "user")):
        await merge_users(store, visitor, user)
    late = {"phone": History.of([Event("a", 2), Event("b", 5)]), "laptop": History.of([Event("c", 7)])}
    assert await add_events(store, late) == ({"phone": "ad", "laptop": "a"}, {"phone": "user", "laptop": "user"})
    assert await items(store, "phone", "laptop", "old account", "user") == ["", "", "", "abc"]

    await erase_user(store, "user")
    assert (await add_events(store, late)).statuses == {"phone": "ee", "laptop": "e"}
    assert await store.merges.users_of(["phone", "laptop", "old account"]) == [None] * 3
    assert await add(store, "phone", ("new", now() + 1000)) == "a"
    assert await items(store, "phone", "user") == ["new", ""]


async def test_an_event_id_that_both_have_for_different_things_loses_no_event(store):
    await add(store, "user", ("a", 1, "view", None, None, "1"), ("c", 3, "buy", 9, None, "order"))
    visitors = ("b", 2, "buy", 30, None, "1"), ("c", 4, "buy", 9, None, "order")
    await add(store, "visitor", *visitors)
    assert await merge_users(store, "visitor", "user") == (1, 0)
    assert await add(store, "visitor", *visitors) == "dr"
    assert await items(store, "user") == ["abc"]


async def test_a_visitors_events_never_push_out_the_users_own(store):
    await store.set_cap(5)
    await add(store, "user", ("A", 1), ("B", 2), ("C", 3))
    await add(store, "guest", *zip("vwxyz", range(10, 15), strict=True))
    assert await merge_users(store, "guest", "user") == (2, 3)
    assert await add(store, "guest", ("v", 10), ("z", 14), ("n", 20)) == "odo"
    assert await items(store, "guest", "user") == ["", "ABCyz"]
    await add_events(store, {"guest": History.of([Event("n", 20)])}, are_live=True)  # As if the user had sent it.
    assert await items(store, "user") == ["BCyzn"]


async def test_on_a_shared_device_the_second_person_gets_nothing_of_the_first(store):
    await add(store, "device", ("a", 1))
    await merge_users(store, "device", "first")
    await add(store, "device", ("b", 2))
    await merge_users(store, "device", "second")
    assert await add(store, "device", ("a", 1), ("b", 2), ("c", 3)) == "eea"
    assert await items(store, "first", "second") == ["ab", "c"]
    await erase_user(store, "first")
    assert await add(store, "device", ("d", 4)) == "a"
    assert await items(store, "first", "second") == ["", "cd"]


async def test_two_opposite_merges_at_once_lose_nothing(store):
    await add(store, "one", ("a", 1))
    await add(store, "other", ("b", 2))
    merges = merge_users(store, "one", "other"), merge_users(store, "other", "one")
    assert ApiError in map(type, await asyncio.gather(*merges, return_exceptions=True))
    assert await add(store, "one", ("c", 3)) == "a"
    assert await add(store, "other", ("d", 4)) == "a"
    assert set("".join(await items(store, "one", "other"))) == set("abcd")
    assert await store.merges.unfinished() == []


async def test_an_event_that_arrives_during_a_merge_is_not_lost(store, monkeypatch):
    await add(store, "visitor", ("a", 1))
    replace = store.replace

    async def after_an_event(*arguments):
        await add(store, "visitor", ("b", 2))
        return await replace(*arguments)

    monkeypatch.setattr(store, "replace", after_an_event)
    await merge_users(store, "visitor", "user")
    assert await items(store, "visitor", "user") == ["", "ab"]


async def is_cut(store, exchanges, visitor, user):
    """Merge, but crash after so many exchanges with the store. Returns False if the merge needed no more."""
    with crash_after(exchanges):
        await merge_users(store, visitor, user)
        return False
    return True


async def test_a_merge_that_is_cut_at_any_exchange_is_finished_without_its_caller(store, experiment):
    for count in itertools.count(2):  # The second exchange is its first write.
        visitor, user = f"visitor {count}", f"user {count}"
        await add(store, visitor, ("a", 1), ("c", 3))
        await add(store, user, ("b", 2))
        await store.outcomes.expose(experiment, [Exposure(visitor, "0:a", 5, 9, b""), Exposure(user, "0:b", 6, 9, b"")])
        if not await is_cut(store, count, visitor, user):
            break
        assert set("".join(await items(store, visitor, user))) == set("abc")
        await asyncio.gather(finish_merges(store), finish_merges(store))  # As two workers would.
        assert (await items(store, visitor, user), await store.merges.unfinished()) == (["", "abc"], [])
    assert count >= 10
    assert +Counter(await store.outcomes.totals(experiment)) == {"0:a:users": count - 1}


async def test_erasing_the_user_covers_a_merge_that_was_cut(store):
    for count in itertools.count(2):
        visitor, user = f"visitor {count}", f"user {count}"
        await add(store, visitor, ("a", 1))
        if not await is_cut(store, count, visitor, user):
            break
        await erase_user(store, user)
        assert (await items(store, visitor, user), await store.merges.unfinished()) == (["", ""], [])
    assert count >= 10
