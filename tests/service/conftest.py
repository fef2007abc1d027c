import pytest

from support.cli import nownext
from support.processes import Redis, Server


@pytest.fixture(scope="session")
def loaded_redis(tmp_path_factory, shop_log):
    with Redis(tmp_path_factory.mktemp("loaded")) as redis:
        nownext("load", shop_log, "--store", redis.url)
        yield redis


@pytest.fixture(scope="session")
def server(tmp_path_factory, loaded_redis, shop):
    """The shop model on the shop's histories. Tests that write use users and items of their own."""
    folder = tmp_path_factory.mktemp("server")
    with Server(folder, "--model", f"shop={shop.bundle}", "--store", loaded_redis.url) as running:
        yield running
