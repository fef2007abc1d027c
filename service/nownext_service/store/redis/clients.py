"""From a store URL to a Redis client, with every timeout and retry set, as their defaults vary."""

import re
import ssl
from collections.abc import Awaitable, Callable
from inspect import signature
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel, SSLConnection
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisClusterException, RedisError

from nownext_core.errors import NownextError, quoted, suggestion

SCHEMES = tuple(f"{start}{kind}" for kind in ("", "+cluster", "+sentinel") for start in ("redis", "rediss"))
_SENTINEL_TIMEOUT = 0.5  # A dead sentinel must not use up the time for asking the next.
_TLS_OPTIONS = [name for name in signature(SSLConnection).parameters if name.startswith("ssl_")]
_SENTINEL_OPTIONS = ["sentinel_password", "ssl", *_TLS_OPTIONS]
_TLS_FILES = ("ssl_ca_certs", "ssl_ca_path", "ssl_certfile", "ssl_keyfile")
_SWITCH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)


class _Cluster(RedisCluster):
    """redis-py's client, changed to follow a key that moves to a master which has no slot yet."""

    def get_node(self, host: str | None = None, port: int | None = None, node_name: str | None = None) -> Any:
        node = super().get_node(host, port, node_name)
        if node is None and host and port:
            node = ClusterNode(host, port, **self.connection_kwargs)
            self.nodes_manager.nodes_cache[node.name] = node
        return node


def address_of(url: str) -> str:
    """Return the hosts and the database of a URL, in one spelling."""
    parts = urlsplit(url)
    hosts = parts.netloc.rpartition("@")[2].lower().replace("localhost", "127.0.0.1").split(",")
    database = dict(parse_qsl(parts.query)).get("db") or parts.path.strip("/") or "0"
    return f"redis://{','.join(sorted(host.removesuffix(':6379') for host in hosts))}/{database}"


def connect(url: str, timeout: float, on_connect: Callable[[Any], Awaitable[None]]) -> Any:
    """Return a client, which sets each new connection up with `on_connect`.

    It is typed as Any, because the clients' own annotations mix their sync and async forms.
    """
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        # One retry replaces a pooled connection that died with an earlier server.
        "retry": Retry(NoBackoff(), 1, (RedisConnectionError,)),
        "max_connections": 4096,
        "protocol": 2,
    }
    scheme, _, rest = url.partition("://")
    address, _, query = rest.partition("?")
    kind, given = scheme.partition("+")[2], dict(parse_qsl(query, keep_blank_values=True))
    try:
        tls = _uses_tls(scheme, given)
        given.pop("ssl", None)
        if kind == "sentinel":
            return _through_sentinels(url, options | (_tls_settings(given) if tls else {}), on_connect)
        plain = f"{'rediss' if tls else 'redis'}://{address}?{urlencode(given)}"
        if kind == "cluster":
            cluster = _Cluster.from_url(
                plain, require_full_coverage=False, topology_refresh_min_interval=0.25, **options
            )
            owners: list[Any] = [cluster, *cluster.nodes_manager.startup_nodes.values()]
            for owner in owners:  # Their constructor takes no such argument.
                owner.connection_kwargs["redis_connect_func"] = on_connect
            return cluster
        if not (urlsplit(plain).path.strip("/") or "0").isdecimal():
            raise ValueError("redis-py would ignore the path, and use database 0")
        client = Redis.from_url(plain, redis_connect_func=on_connect, **options)
        client.connection_pool.make_connection()  # It checks the options, and does not connect.
        return client
    except (ValueError, TypeError, RedisError, RedisClusterException) as error:
        if unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            raise NownextError(f"--store has an unknown option, {quoted(unknown[1])}.") from None
        form = {"sentinel": "HOST:PORT,HOST:PORT/MASTER[/DB]", "cluster": "HOST[:PORT]"}.get(kind, "HOST[:PORT][/DB]")
        raise NownextError(
            f"--store must look like {scheme}://[[USER]:PASSWORD@]{form}, with the password percent-encoded."
        ) from None


def _uses_tls(scheme: str, given: dict[str, str]) -> bool:
    """No option that speaks of TLS is ignored, because the password would then go in clear."""
    names = [name for name in given if name != "ssl" and re.search("ssl|tls|cert", name, re.IGNORECASE)]
    for name in names:
        if name not in _TLS_OPTIONS:
            hint = suggestion(name, ["ssl", *_TLS_OPTIONS]) or " For TLS, start the URL with rediss."
            raise NownextError(f"--store has an unknown TLS option, {quoted(name)}.{hint}")
        if name in _TLS_FILES and not Path(given[name]).exists():
            raise NownextError(f"--store's {name} names {given[name]}, which does not exist.")
    if given.get("ssl_cert_reqs", "none") not in ("none", "optional", "required"):
        raise NownextError("--store's ssl_cert_reqs must be required, optional or none.")
    implied = scheme.startswith("rediss") or bool(names)
    asked = _SWITCH.get(given.get("ssl", str(implied)).lower())
    if asked is None:
        raise NownextError("--store's option ssl must be true or false.")
    if implied and not asked:
        raise NownextError(f"--store has ssl=false, but {names[0] if names else scheme} asks for TLS. Remove one.")
    return asked


def _tls_settings(given: dict[str, str]) -> dict[str, Any]:
    parsed = parse_url("redis://?" + urlencode({name: given[name] for name in _TLS_OPTIONS if name in given}))
    settings: dict[str, Any] = {"ssl": True, **parsed}
    if "ssl_min_version" in settings:
        settings["ssl_min_version"] = ssl.TLSVersion(int(settings["ssl_min_version"]))
    return settings


def _through_sentinels(url: str, options: dict[str, Any], on_connect: Callable[[Any], Awaitable[None]]) -> Any:
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    master, _, database = parts.path.strip("/").partition("/")
    if not master or not all(host.hostname for host in hosts):
        raise ValueError("incomplete")
    query = dict(pair.split("=", 1) for pair in parts.query.split("&") if pair)
    for name in query.keys() - _SENTINEL_OPTIONS:
        raise NownextError(f"--store has an unknown option, {quoted(name)}.{suggestion(name, _SENTINEL_OPTIONS)}")
    asking = {
        **options,
        "socket_timeout": _SENTINEL_TIMEOUT,
        "socket_connect_timeout": _SENTINEL_TIMEOUT,
        "password": unquote(query.get("sentinel_password", "")) or None,
    }
    sentinel = Sentinel([(str(host.hostname), host.port or 26379) for host in hosts], sentinel_kwargs=asking)
    login: dict[str, Any] = {
        name: unquote(value) for name in ("username", "password") if (value := getattr(parts, name))
    }
    return sentinel.master_for(
        unquote(master), db=int(database or 0), redis_connect_func=on_connect, **login, **options
    )


async def disconnect(client: Any) -> None:
    await client.aclose()
    if manager := getattr(getattr(client, "connection_pool", None), "sentinel_manager", None):
        for sentinel in manager.sentinels:
            await sentinel.aclose()
