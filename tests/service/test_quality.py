from datetime import date, timedelta

import pytest

from nownext_core.data.recent import user_mark
from nownext_service.quality.figures import DAYS_KEPT, change_in_hits, figures_of, sketch_name_of, write_days
from nownext_service.quality.sketch import KEPT, Sketch, size_of, smallest
from support.processes import Server, eventually

TODAY = date(2024, 5, 13)


def test_sketches_merge_in_any_order_and_stay_small():
    hashes = [int(user_mark(str(number))[:8], 16) for number in range(60_000)]
    first, second = (
        Sketch(users=smallest(some), hits=[h for h in some if h % 10 == 0])
        for some in (hashes[:40_000], hashes[20_000:])
    )
    merged = first.merged(second)
    assert merged == second.merged(first).merged(second)
    assert (len(merged.users), size_of(merged.users)) == (KEPT, pytest.approx(60_000, rel=0.06))
    assert len(merged.hits) / KEPT == pytest.approx(0.1, abs=0.02)


@pytest.mark.anyio
async def test_old_days_are_closed_and_dropped_and_a_fall_shows(store):
    def row(day, hits):
        sketch = Sketch(users=list(range(500)), hits=list(range(hits)), replies={"w": (9, 0)})
        return figures_of(sketch, day, "m", None, 10)

    for day in (TODAY + timedelta(n) for n in range(DAYS_KEPT + 3)):
        await store.documents.write(sketch_name_of(row(day, 0)), "{}", 0)
        quality = await write_days(store, [row(day, 100)], day)
    assert (len(quality.days), change_in_hits(quality, row(day, 25))) == (DAYS_KEPT, pytest.approx(0.25))
    assert [(await store.documents.read(sketch_name_of(old)))[1] for old in quality.days[-3:]] == [None, "{}", "{}"]


@pytest.mark.slow
def test_two_workers_count_each_user_once_by_model_and_scenario(tmp_path, shop, empty_redis):
    flags = "--model", f"m={shop.bundle}", "--store", empty_redis.url
    with Server(tmp_path, *flags) as first, Server(tmp_path, *flags) as second:
        first.ask("PUT", "/scenarios/home", {"k": 2})
        shown = set()
        for user in range(8):
            if user < 6:
                first.post(user, (f"i{user}",))
            lists = [
                server.top(user_id=user, k=3, exclude=[f"i{user + n}"]) for n, server in enumerate((first, second))
            ]
            shown.update(*lists)
            second.post(user, (lists[0][0] if user % 4 == 0 else "never shown",))
        first.recommend(user_id=1, scenario="home")
        first.recommend(user_id="untracked", track=False)

        def rows():
            days = [server.ask("GET", "/quality")["days"] for server in (first, second)][-1]
            return {row["scenario"]: row for row in days}

        found = eventually(lambda: (found := rows())[None]["hit_share"] == 0.25 and found)
        assert [found[None][key] for key in ("model", "users", "replies", "fallback_share")] == ["m", 8, 16, 0.25]
        assert found[None]["coverage"] == len(shown) / first.ask("GET", "/models")["models"]["m"]["loaded"]["items"]
        assert (found["home"]["users"], found["home"]["hit_share"]) == (1, 0)
        assert second.metric("quality_hit_share", model="m", scenario="") == 0.25
