from contextlib import nullcontext

import pytest

from nownext_service.store import open_store
from support.cli import nownext
from support.processes import Redis, Server
from support.stores import redis_cluster, redis_sentinel, tls_redis


@pytest.fixture(scope="session")
def loaded_redis(tmp_path_factory, shop_log):
    with Redis(tmp_path_factory.mktemp("loaded")) as redis:
        nownext("load", shop_log, "--store", redis.url)
        yield redis


@pytest.fixture(scope="session")
def server(tmp_path_factory, loaded_redis, shop):
    """The shop model on the shop's histories. Tests that write use users and items of their own.

    Their events reach the live index a little later, and change scores. So wait for that before comparing two replies.
    """
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, "--model", f"shop={shop.bundle}", "--store", loaded_redis.url) as running:
        yield running


@pytest.fixture(
    scope="module",
    params=[
        "sqlite",
        "redis",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("rediss", "cluster", "sentinel")),
    ],
)
def backend(request, tmp_path_factory):
    if request.param == "redis":
        server = request.getfixturevalue("shared_redis")
        yield server.url, [server]
        return
    start = {"rediss": tls_redis, "cluster": redis_cluster, "sentinel": redis_sentinel}.get(request.param)
    with start(tmp_path_factory.mktemp(request.param)) if start else nullcontext((None, [])) as started:
        yield started


@pytest.fixture
def url(backend, tmp_path):
    url, nodes = backend
    for node in nodes:
        if node.call("INFO")["role"] == "master":
            node.call("FLUSHALL")
    return url or f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
async def store(url):
    async with open_store(url) as opened:
        yield opened
