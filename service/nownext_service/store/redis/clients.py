"""From a store URL to a Redis client, with every timeout and retry set, as their defaults vary."""

from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisClusterException

from nownext_core.errors import NownextError

SCHEMES = ("redis", "rediss", "redis+cluster", "redis+sentinel")
_SENTINEL_TIMEOUT = 0.5  # A dead sentinel must not use up the time for asking the next.


def connect(url: str, timeout: float) -> Any:
    """Typed as Any, because the clients' own annotations mix their sync and async forms."""
    options: dict[str, Any] = {
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        # One retry replaces a pooled connection that died with an earlier server.
        "retry": Retry(NoBackoff(), 1, (RedisConnectionError,)),
        "max_connections": 4096,
        "protocol": 2,
    }
    scheme, _, rest = url.partition("://")
    try:
        if scheme == "redis+cluster":
            return RedisCluster.from_url(f"redis://{rest}", require_full_coverage=False, **options)
        if scheme == "redis+sentinel":
            return _through_sentinels(url, options)
        if not (urlsplit(url).path.strip("/") or "0").isdecimal():
            raise ValueError("redis-py would ignore the path, and use database 0")
        return Redis.from_url(url, **options)
    except (ValueError, TypeError, RedisClusterException):
        form = "HOST:PORT,HOST:PORT/MASTER[/DB]" if scheme == "redis+sentinel" else "HOST[:PORT][/DB]"
        raise NownextError(
            f"--store must look like {scheme}://[[USER]:PASSWORD@]{form}, with the password percent-encoded."
        ) from None


def _through_sentinels(url: str, options: dict[str, Any]) -> Any:
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    master, _, database = parts.path.strip("/").partition("/")
    if not master or not all(host.hostname for host in hosts):
        raise ValueError("incomplete")
    query = dict(pair.split("=", 1) for pair in parts.query.split("&") if pair)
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
    return sentinel.master_for(unquote(master), db=int(database or 0), **login, **options)
