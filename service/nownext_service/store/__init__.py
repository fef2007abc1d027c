"""Where histories and the catalogue live: Redis, or SQLite as the embedded default."""

from pathlib import Path

from nownext_core.errors import NownextError
from nownext_service.store.base import Store
from nownext_service.store.redis.clients import SCHEMES
from nownext_service.store.redis.store import RedisStore
from nownext_service.store.sqlite.store import SqliteStore

DEFAULT_STORE = "sqlite:///nownext.db"


def open_store(url: str, timeout: float = 30.0, create: bool = True) -> Store:
    """Nothing is contacted until the first call. The timeout, in seconds, is for each exchange.

    `namespaces.store_in` gives the URL of a namespace.
    """
    if url.startswith("sqlite:///") and (path := url.removeprefix("sqlite:///")):
        if not (create or Path(path).exists()):
            raise NownextError(f"There is no store {path}. Check --store.")
        return SqliteStore(Path(path), timeout)
    if url.partition("://")[0] in SCHEMES:
        return RedisStore(url, timeout)
    # The URL is not repeated, as it may hold a password.
    raise NownextError(f"--store must be sqlite:///PATH, or start with {', '.join(f'{s}://' for s in SCHEMES)}.")
