"""How far each model's training has come. `retrain` writes it, and GET /models shows it."""

from pydantic import TypeAdapter

from nownext_core.api.models import TrainingProgress, TrainingState
from nownext_core.data.times import SECOND, format_time, now, parse_time
from nownext_service.store.base import Store

_DOCUMENT = "training-progress"
_BY_MODEL = TypeAdapter(dict[str, TrainingProgress])
RENEWED_EVERY = 5 * SECOND
_LAPSES_AFTER = 45 * SECOND
KILLED = "The training stopped without a result. It was killed, perhaps for want of memory."


async def read_progress(store: Store) -> dict[str, TrainingProgress]:
    """A training that no longer renews its progress counts as failed."""
    found = _BY_MODEL.validate_json((await store.documents.read(_DOCUMENT))[1] or "{}")
    for progress in found.values():
        if progress.state == "running" and abs(now() - parse_time(progress.updated_at.isoformat())) > _LAPSES_AFTER:
            progress.state = "failed"
            progress.message = KILLED
    return found


async def post_progress(store: Store, model: str, state: TrainingState, message: str) -> None:
    progress = TrainingProgress(state=state, message=message, updated_at=format_time(now()))
    await _change(store, model, {model: progress})


async def clear_progress(store: Store, model: str) -> None:
    await _change(store, model, {})


async def _change(store: Store, model: str, own: dict[str, TrainingProgress]) -> None:
    def change(text: str | None) -> str:
        others = {name: one for name, one in _BY_MODEL.validate_json(text or "{}").items() if name != model}
        return _BY_MODEL.dump_json(others | own).decode()

    await store.documents.change(_DOCUMENT, change)
