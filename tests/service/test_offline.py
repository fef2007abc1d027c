"""dump and batch."""

import json

import duckdb
import pytest

from nownext_core.logs.options import LogOptions
from nownext_core.logs.reader import read_log
from support.cli import nownext, refusal
from support.logs import DAY, ODD_IDS, START, events_of
from support.processes import Server


@pytest.fixture
def store(tmp_path, shop_log):
    url = f"sqlite:///{tmp_path / 'store.db'}"
    nownext("load", shop_log, "--store", url)
    return url


@pytest.mark.parametrize("name", ["events.jsonl", "it's [here]/events.parquet"])
def test_a_dump_reads_back_as_the_same_log(tmp_path, empty_redis, name):
    # Ties against the order of their ids, times that would pass for seconds, and ids that invite cleaning.
    odd = [*ODD_IDS, " padded ", "N/A", "1.0", "line\nbreak"]
    rows = [{"user_id": user, "item_id": item, "timestamp": 5.001, "type": item} for user in odd for item in odd[::-1]]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    nownext("load", tmp_path / "log.jsonl", "--store", empty_redis.url)
    assert f"{len(rows)} events" in nownext("dump", "--store", empty_redis.url, "--out", tmp_path / name).out
    before, after = (read_log(tmp_path / file, LogOptions()) for file in ("log.jsonl", name))
    assert events_of(after) == events_of(before)
    assert (after.type_names, after.types.tolist()) == (before.type_names, before.types.tolist())


def test_dump_says_when_the_cap_has_cut(tmp_path, shop_log, empty_redis):
    nownext("load", shop_log, "--store", empty_redis.url, "--history-cap", 20)
    assert "history cap" in nownext("dump", "--store", empty_redis.url, "--out", tmp_path / "a.jsonl").out


def test_batch_gives_every_user_what_the_service_would(tmp_path, shop, store):
    at = START + 150 * DAY
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--store", store) as server:
        server.ask(
            "PUT", "/items", {"items": [{"item_id": "i7", "available": False}, {"item_id": "i8", "title": "New"}]}
        )
        for name in ("lists.jsonl", "lists.parquet"):
            nownext("batch", shop.bundle, "--store", store, "--out", tmp_path / name, "--at", at, "--k", 4)
        lists = [json.loads(line) for line in (tmp_path / "lists.jsonl").read_text().splitlines()]
        assert len(lists) == 250
        assert {row["source"] for row in lists} == {"model", "popular"}
        for row in lists[::3]:
            served = server.recommend(user_id=row["user_id"], at=at, k=4)
            assert [{**item, "score": pytest.approx(item["score"], abs=1e-4)} for item in row["items"]] == served[
                "items"
            ]
    table = duckdb.execute("SELECT user_id, items FROM read_parquet(?)", [str(tmp_path / "lists.parquet")]).fetchall()
    assert table == [(row["user_id"], row["items"]) for row in lists]


def test_mistakes_leave_an_earlier_file_alone(tmp_path, shop, store, empty_redis):
    out = tmp_path / "out" / "earlier.jsonl"
    out.parent.mkdir()
    out.write_text("earlier")
    assert "no events" in refusal("dump", "--store", empty_redis.url, "--out", out)
    assert "There is no store" in refusal("dump", "--store", f"sqlite:///{out.parent / 'typo.db'}", "--out", out)
    assert ".parquet" in refusal("dump", "--store", store, "--out", out.with_suffix(".csv"))
    assert "offset" in refusal("batch", shop.bundle, "--store", store, "--out", out, "--at", "2026-03-01 08:00")
    assert "could be a date" in refusal("batch", shop.bundle, "--store", store, "--out", out, "--at", "20260302")
    assert [file.read_text() for file in out.parent.iterdir()] == ["earlier"]
