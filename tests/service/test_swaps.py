import shutil

import pytest

from nownext_core.bundle.manifest import read_manifest
from support.logs import MEALS, START
from support.processes import Server, eventually
from support.shared import SOAK
from support.traffic import traffic

HISTORY = [{"item_id": item, "timestamp": START} for item in ("lunch", "i1")]


def version(folder):
    return read_manifest(folder).version


def has(server, name, folder):
    return server.ask("GET", "/readyz")["models"].get(name) == version(folder)


@pytest.mark.slow
def test_swaps_reach_every_replica_and_a_bad_bundle_changes_nothing(tmp_path, bundles, empty_redis):
    flags = ("--model", f"a={bundles / 'shop'}", "--models-dir", bundles, "--store", empty_redis.url)
    with Server(tmp_path, *flags) as first, Server(tmp_path, *flags) as second:
        first.ask("PUT", "/items", {"items": [{"item_id": "night", "available": False}]})
        assert first.http.put("/models/a", json={"bundle": "meals"}).status_code == 202
        eventually(lambda: first.ask("GET", "/models")["models"]["a"]["workers"] == {version(bundles / "meals"): 2})
        assert set(second.top(history=HISTORY)) == set(MEALS) - {"night"}

        first.ask("PUT", "/models/b", {"bundle": "meals-run"})
        assert "not a bundle" in eventually(lambda: second.ask("GET", "/models")["models"].get("b", {}).get("error"))
        first.ask("PUT", "/models/a", {"bundle": "cut"})
        assert "encoder.onnx" in eventually(lambda: second.ask("GET", "/models")["models"]["a"]["error"])
        second.kill()
        assert has(second.start(), "a", bundles / "meals")
        assert second.metric("model_load_errors") == 2

        first.ask("PUT", "/models/a", {"bundle": "shop"})
        eventually(
            lambda: has(second, "a", bundles / "shop") and not first.ask("GET", "/models")["models"]["a"]["error"]
        )
        report = eventually(lambda: (found := first.report("default"))["swaps"][-1]["bundle"] == "shop" and found)
        assert (report["swaps"][0]["bundle"], len(report["phases"])) == ("meals", 1)

        first.ask("PUT", "/models/b", {"bundle": "meals"})
        eventually(lambda: has(second, "b", bundles / "meals"))
        assert [second.http.delete(f"/models/{name}").status_code for name in "abc"] == [409, 200, 404]
        eventually(lambda: list(first.ask("GET", "/models")["models"]) == ["a"])


def test_bundles_come_from_the_models_folder_alone(tmp_path, shop, server):
    (tmp_path / "models").mkdir()
    shutil.copytree(shop.bundle, tmp_path / "outside")
    (tmp_path / "models" / "link").symlink_to(tmp_path / "outside")
    with Server(tmp_path, "--model", f"a={shop.bundle}", "--models-dir", "models") as guarded:
        names = ("../outside", str(tmp_path / "outside"), "..", "link", "absent")
        assert [guarded.http.put("/models/b", json={"bundle": name}).status_code for name in names] == [422] * 3 + [
            404
        ] * 2
    assert "without --models-dir" in server.http.put("/models/b", json={"bundle": "shop"}).json()["detail"]


@pytest.mark.slow
def test_swaps_under_load_fail_no_request_mix_no_vocabularies_and_hold_no_memory(tmp_path, bundles):
    flags = ("--model", f"a={bundles / 'shop'}", "--models-dir", bundles)
    with (
        Server(tmp_path, *flags) as server,
        traffic(server.url, lambda _: ("/recommend", {"history": HISTORY}), 2) as results,
    ):

        def memory_after(rounds):
            for name in ["meals", "shop"] * rounds:
                server.ask("PUT", "/models/a", {"bundle": name})
                eventually(lambda name=name: has(server, "a", bundles / name))
            eventually(lambda: server.log().count("is free") == server.log().count("is now"))
            return server.memory()

        before = memory_after(2)
        assert memory_after(50 if SOAK else 8) < before + 5
    replies = [reply.raise_for_status().json() for _, reply in results]
    kinds = {(reply["model_version"], item["item_id"] in MEALS) for reply in replies for item in reply["items"]}
    assert kinds == {(version(bundles / "meals"), True), (version(bundles / "shop"), False)}


@pytest.mark.slow
def test_a_bundle_that_knows_few_items_gets_a_warning_and_can_be_rolled_back(tmp_path, bundles):
    with Server(tmp_path, "--model", f"a={bundles / 'shop'}", "--models-dir", bundles) as server:

        def status():
            return server.ask("GET", "/models")["models"]["a"]

        assert server.http.post("/models/a/rollback").json()["code"] == "no_earlier_bundle"
        server.post("u", ("i1",), ("i2",), ("i3",), ("lunch",))
        eventually(lambda: status()["loaded"]["known_share"] == 0.75)
        for name in ("meals", "meals-by-order"):
            (warning,) = server.ask("PUT", "/models/a", {"bundle": name})["warnings"]
            eventually(lambda name=name: has(server, "a", bundles / name))
        assert "only 25%" in warning
        eventually(lambda: status()["warnings"] == [warning] and server.metric("known_items_share") == 0.25)
        assert [earlier["bundle"] for earlier in status()["earlier"]] == ["meals", "--model"]
        for name in ("meals", "shop"):
            assert server.ask("POST", "/models/a/rollback")["version"] == version(bundles / name)
            eventually(lambda name=name: has(server, "a", bundles / name))
        assert [status()[key] for key in ("warnings", "earlier")] == [[], []]
        assert [server.http.post(f"/models/{name}/rollback").status_code for name in "ab"] == [409, 404]
