"""A lock in the store, for work that only one machine should do at a time. It lapses unless it is renewed."""

from pydantic import BaseModel

from nownext_core.data.times import SECOND, now
from nownext_service.store.base import Store

LEASE_SECONDS = 60


class _Lease(BaseModel):
    owner: str
    renewed: int


async def take_lease(store: Store, name: str, owner: str, seconds: int | None = None) -> tuple[bool, bool]:
    """Take it or renew it. Returns whether that worked, and whether another owner had let it lapse."""
    revision, holder = await _read(store, name)
    is_foreign = holder is not None and holder.owner != owner
    if holder and is_foreign and abs(now() - holder.renewed) < (seconds or LEASE_SECONDS) * SECOND:
        return False, False
    text = _Lease(owner=owner, renewed=now()).model_dump_json()
    return await store.documents.write(f"lease-{name}", text, revision), is_foreign


async def end_lease(store: Store, name: str, owner: str) -> None:
    _, holder = await _read(store, name)
    if holder and holder.owner == owner:
        await store.documents.delete(f"lease-{name}")


async def _read(store: Store, name: str) -> tuple[int, _Lease | None]:
    revision, text = await store.documents.read(f"lease-{name}")
    return revision, _Lease.model_validate_json(text) if text else None
