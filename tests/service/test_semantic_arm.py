"""A semantic model over HTTP, in an arm beside an id model."""

import json
from pathlib import Path

import pytest

from nownext_core.bundle.manifest import read_manifest
from support.cli import nownext
from support.groups import NEW, TRAINED, group_of, pairs_of
from support.logs import START
from support.processes import Redis, Server, eventually


@pytest.fixture(scope="module")
def store(tmp_path_factory, semantic):
    with Redis(tmp_path_factory.mktemp("groups")) as redis:
        nownext("load", semantic.log, "--store", redis.url)
        yield redis.url


@pytest.fixture(scope="module")
def arms(tmp_path_factory, store, models_folder, shop, semantic):
    models = ("--model", f"ids={shop.bundle}", "--model", f"codes={semantic.bundle}")
    with Server(tmp_path_factory.mktemp("arms"), *models, "--models-dir", models_folder, "--store", store) as server:
        yield server


def test_both_arms_answer_and_count(arms):
    replies = [arms.recommend(user_id=f"g{user}") for user in range(40)]
    assert {(reply["arm"], reply["source"]) for reply in replies} == {("ids", "model"), ("codes", "model")}
    eventually(lambda: sum(arm["users"] for arm in arms.report("default")["arms"].values()) == 40)
    if (maps := Path(f"/proc/{arms.process.pid}/maps")).exists():
        assert "faiss" in maps.read_text()
        assert "libtorch" not in maps.read_text()


def test_filters_and_batch(tmp_path, arms, store, semantic):
    ask = {"user_id": "g2", "model": "codes", "at": START + 10**8}
    ranked, seen = arms.top(**ask, k=1000), {event["item_id"] for event in arms.history("g2")}
    assert sorted(ranked) == sorted(set(TRAINED) - seen)
    assert pairs_of(ranked[:10]) == {2}
    assert arms.top(**ask, exclude=ranked[:3]) == ranked[3:13]
    assert arms.top(**ask, categories=["g9"]) == [item for item in ranked if group_of(item) == 9][:10]
    assert arms.top(**ask, candidates=["unknown", ranked[99], ranked[5]]) == [ranked[5], ranked[99], "unknown"]
    nownext("batch", semantic.bundle, "--store", store, "--at", ask["at"], "--out", tmp_path / "lists.jsonl")
    lists = {row["user_id"]: row for row in map(json.loads, (tmp_path / "lists.jsonl").read_text().splitlines())}
    assert [item["item_id"] for item in lists["g2"]["items"]] == ranked[:10]
    arms.ask("PUT", "/items", {"items": [{"item_id": ranked[0], "available": False}]})
    eventually(lambda: arms.top(**ask) == ranked[1:11])


def test_new_items_go_live_by_a_swap(arms, grown):
    arms.post("early", (NEW[1], START))
    assert arms.recommend(user_id="early", model="codes")["source"] == "popular"
    arms.ask("PUT", "/models/codes", {"bundle": grown.name})
    eventually(lambda: arms.recommend(user_id="early", model="codes")["model_version"] == read_manifest(grown).version)
    listed = arms.top(user_id="early", model="codes", k=25)  # The 25 trained items of a group are much alike.
    assert (pairs_of(listed), NEW[0] in listed, NEW[1] in listed) == ({0}, True, False)
    assert NEW[0] not in arms.top(user_id="early", model="codes", categories=["g1"])
    assert arms.recommend(user_id="early", model="codes", candidates=[NEW[0]])["items"][0]["title"] == "Title 0-new"
    similar = arms.ask("POST", "/similar", {"item_id": NEW[2], "model": "codes"})["items"]
    assert {group_of(item["item_id"]) for item in similar} == {1}
