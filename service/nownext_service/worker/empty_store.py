"""Telling that a SQLite store is empty, which is most often a mistyped path."""

from difflib import get_close_matches
from pathlib import Path

from nownext_service.store.link import StoreLink

_SCHEME = "sqlite:///"


def new_store_notice(url: str) -> str | None:
    """Return what to tell the user if opening this store will create a file."""
    path = Path(url.removeprefix(_SCHEME)).absolute()
    if not url.startswith(_SCHEME) or path.exists():
        return None
    stores = [file.name for file in path.parent.glob("*") if _is_sqlite(file)]
    guess = "".join(f" Did you mean {name}?" for name in get_close_matches(path.name, stores, n=1, cutoff=0))
    return f"There was no store {path}, so a new, empty one is made. If you have loaded events, check --store.{guess}"


def _is_sqlite(file: Path) -> bool:
    try:
        if not file.is_file():
            return False
        with file.open("rb") as opened:
            return opened.read(16) == b"SQLite format 3\0"
    except OSError:
        return False


class EmptyStore:
    """Keeps a warning until the store has its first event."""

    def __init__(self, url: str, link: StoreLink) -> None:
        self._link = link
        self._may_be_empty = url.startswith(_SCHEME)
        self.warning: str | None = None

    async def refresh(self) -> None:
        if self._may_be_empty:
            self._may_be_empty = not await self._link.call(self._link.store.has_users)
            text = "The store has no events, so no user has a history. Check --store, or run `nownext load`."
            self.warning = text if self._may_be_empty else None
