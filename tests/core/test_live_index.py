"""The live index holds what a plain Python model of it holds, and trimming keeps what requests read."""

import random
from collections import defaultdict

import numpy as np
import pytest

from nownext_core.data.events import Event
from nownext_core.data.recent import EVENTS_A_DAY, pack_merge, pack_recent, user_mark
from nownext_core.data.times import DAY, HOUR, MINUTE, now
from nownext_core.recommend.evidence import bounded, popularity, trimming
from nownext_core.recommend.evidence.bounded import BoundedIndex, Size
from nownext_core.recommend.evidence.changes import changes_of
from nownext_core.recommend.evidence.index import NEVER, POSITION_BITS, REPEAT, TIE_BITS, LiveIndex
from nownext_core.recommend.evidence.popularity import popular_lately
from support.indexes import as_lists, counting, events_of, items_by_user, number_of

SHOP = counting(known=("view", "buy", "dislike"), targets=("buy",), negative=("dislike",))
USERS = [f"u{number}" for number in range(25)]
NOON = now() // DAY * DAY - DAY + 12 * HOUR


@pytest.fixture(autouse=True)
def at_noon(monkeypatch):
    for module in (popularity, trimming):
        monkeypatch.setattr(module, "now", lambda: NOON)


def random_rows(chance, count, users=USERS, items=12):
    """No user has two events at one time, so their order does not depend on their arrival."""
    kinds = ["view", "view", "buy", "dislike", "unknown"]
    times = chance.sample(range(NOON - 9 * DAY, NOON, MINUTE), count)
    return [(chance.choice(users), f"i{chance.randrange(items)}", time, chance.choice(kinds)) for time in times]


def plain_visits(rows, kinds=("view", "buy")):
    """Return each item's (time, user, the event's time), oldest first."""
    by_user = defaultdict(list)
    for user, item, time, kind in sorted(set(rows), key=lambda row: row[2]):
        if kind in ("view", "buy"):
            by_user[user].append((item, time, kind))
    visits = defaultdict(list)
    for user, events in by_user.items():
        second = next((time for item, time, _ in events if item != events[0][0]), None)
        seen = set()
        for item, time, kind in events if second else ():
            if kind in kinds and (item, time // DAY) not in seen:
                seen.add((item, time // DAY))
                visits[item].append((max(time, second), number_of(user), time))
    return {item: sorted(own) for item, own in visits.items()}


def found_visits(index, lists):
    events = as_lists(index.events)
    visits = {}
    for item_id, pairs in zip(index.item_ids, as_lists(lists), strict=False):
        assert pairs == sorted(pairs, key=lambda pair: pair[0])
        for key, value in pairs:
            user, position = value >> POSITION_BITS, value % REPEAT
            time, item = events[user][position]
            assert index.item_ids[item >> 1] == item_id
            visits.setdefault(item_id.decode(), []).append((key >> TIE_BITS, int(index.marks[user]), time))
    return {item: sorted(own) for item, own in visits.items()}


def timeline(index):
    return sorted((key >> TIE_BITS, index.item_ids[item].decode()) for key, item in as_lists(index.timeline)[0])


def assert_holds(index, rows):
    visits = plain_visits(rows)
    assert found_visits(index, index.visits) == visits
    assert found_visits(index, index.target_visits) == plain_visits(rows, ["buy"])
    assert timeline(index) == sorted((visit[0], item) for item, own in visits.items() for visit in own)
    assert index.event_count == len({row for row in rows if row[3] in ("view", "buy")})
    for item_id, key in zip(index.item_ids, index.shared_from.tolist(), strict=True):
        own = visits.get(item_id.decode(), [])
        assert key >> TIE_BITS == next((time for time, user, _ in own if user != own[0][1]), NEVER >> TIE_BITS)


def records_of(rows):
    return [pack_recent(user_mark(user), Event(*fields)) for user, *fields in rows]


def random_change(chance, pool, rows, users=USERS):
    """Return some records of the feed, and the rows that an index with these has after them."""
    user, other = chance.sample(users, 2)
    change = chance.choice(["add", "add", "add", "erase", "merge"])
    if change == "erase":
        return [user_mark(user)], [row for row in rows if row[0] != user]
    if change == "merge":
        moved = [(user, *row[1:]) if row[0] == other else row for row in rows]
        return [pack_merge(user_mark(user), user_mark(other))], moved
    new = chance.choices(pool, k=chance.choice([1, 5, 60]))
    return records_of(new), rows + new


@pytest.mark.parametrize("seed", range(8))
def test_any_arrivals_duplicates_erasures_and_merges_give_the_plain_models_visits(seed):
    chance = random.Random(seed)
    pool = random_rows(chance, 400)
    live = BoundedIndex(SHOP)
    rows = []
    for _ in range(60):
        records, rows = random_change(chance, pool, rows)
        live.apply(changes_of(records))
        assert_holds(live.index, rows)


@pytest.mark.parametrize("seed", range(8))
def test_changes_that_come_while_it_is_trimmed_are_not_lost_and_no_erased_user_comes_back(seed, monkeypatch):
    """Everything fits, so the events stay the same. Only those who have left make the index too big."""
    monkeypatch.setattr(bounded, "EVENTS_A_STEP", 4)
    chance = random.Random(seed)
    users = USERS[:8]
    pool = random_rows(chance, 200, users, items=40)
    live = BoundedIndex(SHOP, largest=Size(250, 1000), after_trimming=Size(10_000, 1000))
    first = live.index
    rows = []
    changes_while_trimming = 0
    for _ in range(80):
        records, rows = random_change(chance, pool, rows, users)
        changes_while_trimming += live.needs_trimming
        live.apply(changes_of(records))
        assert found_visits(live.index, live.index.visits) == plain_visits(rows)
    assert live.index is not first
    assert changes_while_trimming


@pytest.mark.parametrize("seed", range(5))
def test_trimming_keeps_the_newest_visits_with_their_neighbours_and_the_timelines_end(seed, monkeypatch):
    monkeypatch.setattr(trimming, "RECENT_EVENTS", 150)
    chance = random.Random(seed)
    users = [f"u{number}" for number in range(300)]
    rows = [(user, item, time, "view") for user, item, time, _ in random_rows(chance, 6000, users, items=10)]
    rows += [(chance.choice(users), f"rare {number % 3}", NOON - 8 * DAY + number + 1, "view") for number in range(6)]
    live = BoundedIndex(SHOP, largest=Size(6000, 100), after_trimming=Size(2500, 100))
    whole = LiveIndex(SHOP)
    whole.add(events_of(rows))
    live.add(events_of(rows))
    live.trim()
    assert live.index.event_count == 2500

    def newest_with_neighbours(index, item_id):
        events = as_lists(index.events)
        for key, value in as_lists(index.visits)[index.item_numbers[item_id]][-5:]:
            user, position = value >> POSITION_BITS, value % REPEAT
            near = events[user][max(position - trimming.STEPS_KEPT, 0) : position + trimming.STEPS_KEPT + 1]
            yield key, [(time, index.item_ids[item >> 1]) for time, item in near]

    for item_id in whole.item_ids:
        assert list(newest_with_neighbours(live.index, item_id)) == list(newest_with_neighbours(whole, item_id))
    assert timeline(live.index)[-150:] == timeline(whole)[-150:]


@pytest.mark.parametrize("flood", ["cookies", "one item", "old events", "future events", "new items"])
def test_a_flood_stays_within_the_bound_and_pushes_no_rare_item_out(flood, monkeypatch):
    monkeypatch.setattr(trimming, "RECENT_EVENTS", 100)
    rows_of_user = {
        "cookies": lambda n: [("rare", NOON - HOUR + n)],
        "one item": lambda n: [("sale", NOON - HOUR + n), ("till", NOON - HOUR + n + 1)],
        "old events": lambda n: [("rare", NOON - 400 * DAY + n), ("old", NOON - 400 * DAY + n + 1)],
        "future events": lambda n: [("rare", NOON + DAY + n), ("late", NOON + DAY + n + 1)],
        "new items": lambda n: [(f"junk {n}", NOON - HOUR + n)],
    }[flood]
    live = BoundedIndex(SHOP, largest=Size(3000, 750), after_trimming=Size(1000, 500))
    live.add(events_of([("ada", "rare", NOON - DAY, "view"), ("ada", "its case", NOON - DAY + 1, "view")]))
    for start in range(0, 10_000, 500):
        users = range(start, start + 500)
        live.add(events_of((f"f{n}", item, time, "view") for n in users for item, time in rows_of_user(n)))
        assert max(live.index.events_ever, len(live.index.marks)) <= 3000
        assert len(live.index.item_ids) <= 750
    assert [user for _, user, _ in found_visits(live.index, live.index.visits)["its case"]] == [number_of("ada")]


def test_events_at_one_time_keep_their_order_and_count_once():
    index = LiveIndex(counting())
    basket = [("u", item, NOON) for item in "cab"]
    for rows in (basket[:2], basket, basket[::-1]):
        index.add(events_of(rows))
    assert items_by_user(index, "u") == {"u": list("cab")}


def test_a_user_has_only_so_many_visits_a_day_and_placeholders_have_none():
    index = LiveIndex(counting())
    index.add(events_of(("bot", f"i{n}", NOON + day * DAY + n) for day in range(2) for n in range(300)))
    index.add(events_of([("undefined", "a", 1), ("undefined", "b", 2), ("u", "a", 1), ("u", "null", 2)]))
    assert len(timeline(index)) == 2 * EVENTS_A_DAY


def test_a_chain_of_merges_and_an_erasure_hold_in_one_page_of_the_feed():
    a, b, c, d, e = map(user_mark, "abcde")
    live = BoundedIndex(counting())
    live.add(events_of((user, f"of {user}", time) for time, user in enumerate("abcdef")))
    live.apply(changes_of([pack_merge(b, a), pack_merge(c, b), pack_merge(a, c), d, pack_merge(c, d)]))
    assert items_by_user(live.index, *"abcdef") == {"c": ["of a", "of b", "of c"], "e": ["of e"], "f": ["of f"]}
    live.apply(changes_of([pack_merge(e, c), e]))
    assert items_by_user(live.index, "f") == {"f": ["of f"]}


def test_an_item_is_popular_by_its_users_of_the_last_week_with_each_day_counting_half():
    index = LiveIndex(counting())
    rows = [(user, "today", NOON - minutes * MINUTE) for user in "ab" for minutes in (1, 2)]
    rows += [(user, "earlier", NOON - days * DAY) for user, days in (("a", 1), ("a", 2), ("c", 6), ("d", 7))]
    rows += [("e", "of one user", NOON - days * DAY) for days in range(3)]
    rows += [(user, "to come", NOON + HOUR) for user in "fg"]
    index.add(events_of(rows))
    assert popular_lately(index) == {"today": 2, "earlier": 1 / 2 + 1 / 4 + 1 / 64}


def test_popular_items_of_a_big_index_wait_for_a_pause_but_not_after_an_erasure_or_midnight(monkeypatch):
    monkeypatch.setattr(popularity, "_SMALL_INDEX", 10)
    monkeypatch.setattr(popularity, "monotonic", lambda: 0.0)
    monkeypatch.setattr(popularity, "thread_time", iter(range(100)).__next__)
    index = LiveIndex(counting())
    index.add(events_of((f"u{n}", "a", NOON) for n in range(50)))
    first = popular_lately(index)
    index.add(events_of([("late", "a", NOON)]))
    assert popular_lately(index) is first
    monkeypatch.setattr(popularity, "monotonic", lambda: 2.0)
    assert popular_lately(index) == {"a": 51}
    index.erase(np.array([number_of("late")]))
    assert popular_lately(index) == {"a": 50}
    monkeypatch.setattr(popularity, "now", lambda: NOON + DAY)
    assert popular_lately(index) == {"a": 25}
