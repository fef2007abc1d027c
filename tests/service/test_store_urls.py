"""What --store may say: TLS for each kind of Redis, and mistakes."""

import sqlite3

import pytest

from nownext_core.data.events import Event
from nownext_core.data.history import History
from nownext_core.errors import NownextError
from nownext_service.store import open_store
from support.cli import nownext, refusal
from support.processes import Process, Redis, eventually, free_port, program
from support.stores import one_node_cluster, tls_options

pytestmark = pytest.mark.anyio

HISTORY = History.of([Event("a", 5)])


async def stores_a_history(url):
    async with open_store(url, timeout=5) as store:
        await store.add({url: HISTORY})
        return await store.histories([url]) == [HISTORY]


async def test_tls_reaches_a_cluster_however_the_url_asks_for_it(tmp_path, shop):
    (certificate, tls), port = tls_options(tmp_path), free_port()
    address, trust = f"127.0.0.1:{port}", f"ssl_ca_certs={certificate}"
    with one_node_cluster(tmp_path, "--tls-port", port, "--tls-cluster", "yes", *tls) as node:
        for start, options in (("rediss", trust), ("redis", trust), ("redis", f"ssl=true&{trust}")):
            assert await stores_a_history(f"{start}+cluster://{address}?{options}")
        with pytest.raises(NownextError, match="certificate is not trusted"):
            await stores_a_history(f"rediss+cluster://{address}")
        with pytest.raises(NownextError, match=r"Start --store with redis\+cluster://"):
            await stores_a_history(node.url)


async def test_tls_reaches_the_sentinels_and_their_master(tmp_path):
    (certificate, tls), port, sentinel_port = tls_options(tmp_path), free_port(), free_port()
    (tmp_path / "sentinel.conf").write_text(f"bind 127.0.0.1\nport 0\nsentinel monitor main 127.0.0.1 {port} 1\n")
    command = [program("redis-server"), "sentinel.conf", "--sentinel", "--tls-port", sentinel_port, *tls]
    with (
        Redis(tmp_path, "--tls-port", port, *tls),
        Process([*command, "--tls-replication", "yes"], tmp_path) as sentinel,
    ):
        eventually(lambda: "+monitor" in sentinel.log())
        for start in ("rediss", "redis"):
            assert await stores_a_history(
                f"{start}+sentinel://127.0.0.1:{sentinel_port}/main?ssl_ca_certs={certificate}"
            )
        assert await stores_a_history(f"redis://127.0.0.1:{port}?ssl=true&ssl_ca_certs={certificate}")


@pytest.mark.parametrize("kind", ["", "+cluster", "+sentinel"])
@pytest.mark.parametrize(
    ("start", "options", "cause"),
    [
        ("redis", "tls=true", "unknown TLS option.*tls"),
        ("redis", "ssl_ca_cert=x", "ssl_ca_certs"),
        ("redis", "ssl_ca_certs=absent.pem", "absent.pem, which does not exist"),
        ("redis", "ssl=maybe", "true or false"),
        ("rediss", "ssl=false", "asks for TLS"),
    ],
)
def test_no_tls_option_is_ignored(kind, start, options, cause):
    with pytest.raises(NownextError, match=cause) as refused:
        open_store(f"{start}{kind}://:secret@127.0.0.1:1{'/main' * (kind == '+sentinel')}?{options}")
    assert "secret" not in str(refused.value)


def test_a_cluster_url_for_a_plain_redis_stops_the_server_from_starting(shop, empty_redis):
    url = f"redis+cluster://127.0.0.1:{empty_redis.port}"
    assert "not a cluster" in refusal("serve", "--model", f"a={shop.bundle}", "--port", 0, "--store", url)


def test_load_needs_no_dangerous_command_and_names_the_acl_when_it_lacks_one(tmp_path, shop_log):
    users = "--user safe on >a ~* +@all -@dangerous --user weak on >b ~* +@all -setrange -set"
    with Redis(tmp_path, *users.split()) as redis:
        assert "ACL" in refusal("load", shop_log, "--store", f"redis://weak:b@127.0.0.1:{redis.port}")
        assert "2,595 events" in nownext("load", shop_log, "--store", f"redis://safe:a@127.0.0.1:{redis.port}").out


def test_an_old_sqlite_is_refused_by_name(tmp_path, shop_log, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    assert "SQLite 3.31.1" in refusal("load", shop_log, "--store", f"sqlite:///{tmp_path}/store.db")
    assert not list(tmp_path.iterdir())
