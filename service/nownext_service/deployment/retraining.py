"""The last result of `nownext retrain` for each model. It is one document in the store."""

from typing import Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from nownext_service.store.base import Store

_DOCUMENT = "retraining"


class Retraining(BaseModel):
    """One run of `nownext retrain`."""

    time: str = Field(description="When it ended")
    result: Literal["live", "worse", "failed", "skipped"] = Field(description="Only `live` changed the model")
    reason: str
    bundle: str | None = None
    verdict: dict[str, Any] | None = Field(default=None, description="Against the model that was live")


_BY_MODEL = TypeAdapter(dict[str, Retraining])


async def read_retrainings(store: Store) -> dict[str, Retraining]:
    return _BY_MODEL.validate_json((await store.documents.read(_DOCUMENT))[1] or "{}")


async def record_retraining(store: Store, model: str, retraining: Retraining) -> None:
    def change(text: str | None) -> str:
        return _BY_MODEL.dump_json(_BY_MODEL.validate_json(text or "{}") | {model: retraining}).decode()

    await store.documents.change(_DOCUMENT, change)
