"""What `nownext retrain` keeps in the store: each model's last result, and which bundles it wrote."""

import secrets
from collections.abc import Collection

from pydantic import BaseModel, Field, TypeAdapter

from nownext_core.api.models import Retraining
from nownext_service.store.base import Store

_DOCUMENT = "retraining"
_LEDGER = "retraining-own"


_BY_MODEL = TypeAdapter(dict[str, Retraining])


async def read_retrainings(store: Store) -> dict[str, Retraining]:
    return _BY_MODEL.validate_json((await store.documents.read(_DOCUMENT))[1] or "{}")


async def record_retraining(store: Store, model: str, retraining: Retraining) -> None:
    def change(text: str | None) -> str:
        return _BY_MODEL.dump_json(_BY_MODEL.validate_json(text or "{}") | {model: retraining}).decode()

    await store.documents.change(_DOCUMENT, change)


class Ledger(BaseModel):
    """What is this store's own, in a --models-dir that other services may share."""

    tag: str = Field(default_factory=lambda: secrets.token_hex(4))  # It names the scratch folders and their locks.
    bundles: dict[str, list[str]] = {}  # For each model, the folders that retraining wrote and has not removed.


async def change_ledger(store: Store, model: str, add: Collection[str] = (), remove: Collection[str] = ()) -> Ledger:
    """Add or remove some of a model's bundles, and return the ledger. The first call makes it."""

    def change(text: str | None) -> str:
        ledger = Ledger.model_validate_json(text or "{}")
        if add or remove:
            ledger.bundles[model] = sorted({*ledger.bundles.get(model, ()), *add} - {*remove})
        return ledger.model_dump_json()

    return Ledger.model_validate_json(await store.documents.change(_LEDGER, change))
