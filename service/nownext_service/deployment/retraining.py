"""What `nownext retrain` keeps in the store: each model's last result, which bundles it wrote, and new logs."""

import secrets
from collections.abc import Collection

from pydantic import BaseModel, Field, TypeAdapter

from nownext_core.api.models import Retraining
from nownext_service.store.base import Store

_DOCUMENT = "retraining"
_LEDGER = "retraining-own"
_LOADS = "retraining-loads"

_BY_MODEL = TypeAdapter(dict[str, Retraining])
_COUNTS = TypeAdapter(dict[str, int])


async def read_retrainings(store: Store) -> dict[str, Retraining]:
    return _BY_MODEL.validate_json((await store.documents.read(_DOCUMENT))[1] or "{}")


async def record_retraining(store: Store, model: str, retraining: Retraining) -> None:
    def change(text: str | None) -> str:
        return _BY_MODEL.dump_json(_BY_MODEL.validate_json(text or "{}") | {model: retraining}).decode()

    await store.documents.change(_DOCUMENT, change)


async def read_loads(store: Store) -> dict[str, int]:
    """Return, for each model, how many events `up` has added from logs since that model's last retraining."""
    return _COUNTS.validate_json((await store.documents.read(_LOADS))[1] or "{}")


async def note_load(store: Store, model: str, added: int) -> None:
    def change(text: str | None) -> str:
        counts = _COUNTS.validate_json(text or "{}")
        return _COUNTS.dump_json(counts | {model: counts.get(model, 0) + added}).decode()

    await store.documents.change(_LOADS, change)


async def forget_loads(store: Store, model: str) -> None:
    def change(text: str | None) -> str:
        counts = _COUNTS.validate_json(text or "{}")
        counts.pop(model, None)
        return _COUNTS.dump_json(counts).decode()

    await store.documents.change(_LOADS, change)


class Ledger(BaseModel):
    """What is this store's own, in a --models-dir that other services may share."""

    tag: str = Field(default_factory=lambda: secrets.token_hex(4))  # It names the scratch folders and their locks.
    bundles: dict[str, list[str]] = {}  # For each model, the folders that retraining wrote and has not removed.
    with_defaults: list[str] = []  # Those that descend from a starter. Nobody has chosen their settings.


async def change_ledger(
    store: Store, model: str, add: Collection[str] = (), remove: Collection[str] = (), *, with_defaults: bool = False
) -> Ledger:
    """Add or remove some of a model's bundles, and return the ledger. The first call makes it."""

    def change(text: str | None) -> str:
        ledger = Ledger.model_validate_json(text or "{}")
        if add or remove:
            ledger.bundles[model] = sorted({*ledger.bundles.get(model, ()), *add} - {*remove})
            ledger.with_defaults = sorted({*ledger.with_defaults, *(add if with_defaults else ())} - {*remove})
        return ledger.model_dump_json()

    return Ledger.model_validate_json(await store.documents.change(_LEDGER, change))
