from datetime import date, timedelta

import pytest

from nownext_core.api.quality import Quality
from nownext_core.data.times import DAY, HOUR, MINUTE, now
from nownext_service.journal.quality import DAYS_KEPT, change_in_hits, updated
from nownext_service.journal.snapshot import read
from support.journals import Records
from support.processes import Server, eventually


def test_past_days_are_final_and_a_fall_shows(tmp_path, monkeypatch):
    today = now() // DAY * DAY
    monkeypatch.setattr("nownext_service.journal.quality.now", lambda: today + 12 * HOUR)
    records = Records(tmp_path)
    for days_ago, hits in ((DAYS_KEPT, 0), (2, 80), (0, 20)):
        time = today - days_ago * DAY
        for user in range(100):
            records.list(f"{days_ago} {user}", f"u{user}", time, ["a", "b"])
            records.event(f"u{user}", "b", time + (MINUTE if user < hits else HOUR + MINUTE))

    quality = read(records.journal, lambda snapshot: updated(Quality(), snapshot))
    before, newest = quality.days
    assert (newest.day, newest.day - before.day) == (date(1970, 1, 1) + timedelta(today // DAY), timedelta(2))
    assert [(row.hit_share, row.coverage, row.final) for row in quality.days] == [(0.8, 0.2, True), (0.2, 0.2, False)]
    assert change_in_hits(quality, newest) == pytest.approx(0.25)

    records.erasure("u0", today + 11 * HOUR)
    assert [row.users for row in read(records.journal, lambda snapshot: updated(quality, snapshot)).days] == [100, 99]


@pytest.mark.slow
def test_two_workers_count_each_user_once_by_model_and_scenario(tmp_path, shop, empty_redis):
    flags = "--model", f"m={shop.bundle}", "--store", empty_redis.url
    with Server(tmp_path, *flags) as first, Server(tmp_path, *flags) as second:
        first.ask("PUT", "/scenarios/home", {"k": 2})
        eventually(lambda: now() % DAY < DAY - MINUTE, patience=90)  # Midnight would divide the counts.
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
