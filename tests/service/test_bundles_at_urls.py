"""Servers whose bundles are in a real S3-compatible server."""

import fcntl
import signal

import pytest

from nownext_core.bundle.manifest import MANIFEST, read_manifest
from nownext_core.util.urls import Url
from nownext_service.models.downloads import Downloads
from support.logs import START
from support.processes import Server, eventually
from support.storage import KEY, SECRET
from support.traffic import succeeded, traffic

pytestmark = pytest.mark.slow
REQUEST = "/recommend", {"history": [{"item_id": item, "timestamp": START} for item in ("lunch", "i1")]}


@pytest.fixture(scope="module")
def versions(minio, bundles):
    """Of the bundles that are in s3://shop/models."""
    names = ("shop", "meals", "meals-by-order", "cut")
    for name in names:
        minio.put(bundles / name, f"models/{name}")
    return {name: read_manifest(bundles / name).version for name in names}


def replica(folder, name, store, *more):
    """It shares no disk with the others."""
    flags = "--model", "a=s3://shop/models/shop", "--models-dir", "s3://shop/models", "--download-dir", name
    return Server(folder, *flags, "--store", store, *more, env={"AWS_MAX_ATTEMPTS": "1"})


def status(server):
    return server.ask("GET", "/models")["models"]["a"]


def test_a_swap_reaches_every_replica_and_a_part_of_a_bundle_reaches_none(
    tmp_path, minio, bundles, versions, empty_redis
):
    with (
        replica(tmp_path, "first", empty_redis.url) as first,
        replica(tmp_path, "second", empty_redis.url, "--workers", 2) as second,
        traffic(second.url, lambda _: REQUEST, 1) as results,
    ):
        minio.put(bundles / "meals" / "encoder.onnx", "models/half/encoder.onnx")
        assert {found["bundle"] for found in first.ask("GET", "/bundles")["bundles"]} == set(versions)
        assert "upload has not ended" in first.http.put("/models/a", json={"bundle": "half"}).json()["detail"]

        first.ask("PUT", "/models/a", {"bundle": "cut"})
        eventually(lambda: "encoder.onnx does not match" in (status(first)["error"] or ""))
        minio.put(bundles / "meals" / MANIFEST, f"models/half/{MANIFEST}")  # Other tools upload in any order.
        first.ask("PUT", "/models/a", {"bundle": "half"})
        eventually(lambda: "is missing" in (status(first)["error"] or ""))
        assert {reply.json()["model_version"] for _, reply in list(results)} == {versions["shop"]}

        minio.put(bundles / "meals", "models/half")
        eventually(lambda: status(first)["workers"] == {versions["meals"]: 3})
    assert len(succeeded(results)) == len(results)
    assert len(list((tmp_path / "second").glob("*/encoder.onnx"))) == 2  # Its workers share the copies.
    assert not any(secret in first.log() + second.log() for secret in (KEY, SECRET))


def test_in_an_outage_the_model_serves_and_a_rollback_and_a_restart_work(tmp_path, minio, versions):
    with replica(tmp_path, "copies", "sqlite:///store.db") as server:
        server.ask("PUT", "/models/a", {"bundle": "meals"})
        eventually(lambda: status(server)["loaded"]["version"] == versions["meals"])
        try:
            with traffic(server.url, lambda _: REQUEST, 1) as results:
                minio.signal(signal.SIGSTOP)
                refused = server.http.put("/models/a", json={"bundle": "meals-by-order"})
                assert (refused.status_code, refused.json()["code"]) == (503, "storage_unavailable")
                server.ask("POST", "/models/a/rollback")
                eventually(lambda: status(server)["loaded"]["version"] == versions["shop"])
            assert {reply.json()["source"] for _, reply in results} == {"model"}
            minio.kill()
            server.kill()
            assert server.start().ask("GET", "/readyz")["models"] == {"a": versions["shop"]}
        finally:
            minio.kill()
            minio.start()
        server.ask("PUT", "/models/a", {"bundle": "meals-by-order"})
        eventually(lambda: status(server)["loaded"]["version"] == versions["meals-by-order"])


def test_a_download_that_hangs_holds_up_no_rollback(tmp_path, minio, versions):
    with replica(tmp_path, "copies", "sqlite:///store.db") as server:
        server.ask("PUT", "/models/a", {"bundle": "meals"})
        eventually(lambda: status(server)["loaded"]["version"] == versions["meals"])
        with (tmp_path / "copies" / ".lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # As another worker's download would.
            server.ask("PUT", "/models/b", {"bundle": "meals-by-order"})
            server.ask("POST", "/models/a/rollback")
            eventually(lambda: status(server)["loaded"]["version"] == versions["shop"])
            assert "b" not in server.ask("GET", "/readyz")["models"]
        eventually(lambda: "b" in server.ask("GET", "/readyz")["models"])


def test_copies_are_bounded_and_a_damaged_one_is_fetched_again(tmp_path, bundles, versions):
    def fetch(name, *in_use):
        return downloads.fetch(Url(f"s3://shop/models/{name}"), versions[name], in_use)

    size = {name: sum(file.stat().st_size for file in (bundles / name).iterdir()) for name in versions}
    (tmp_path / "not-ours").mkdir()
    downloads = Downloads(tmp_path, size["shop"] + size["meals"] + size["meals-by-order"] - 1)
    shop, meals = fetch("shop"), fetch("meals")
    (shop / "encoder.onnx").write_bytes(b"damaged")
    assert (fetch("shop") / "encoder.onnx").read_bytes() == (bundles / "shop" / "encoder.onnx").read_bytes()
    by_order = fetch("meals-by-order")
    assert (shop.exists(), meals.exists(), by_order.exists()) == (True, False, True)

    downloads = Downloads(tmp_path, 0)
    fetch("meals", shop)
    assert set(tmp_path.glob("[!.]*")) == {shop, meals, tmp_path / "not-ours"}
