"""What GET /models tells. A request reaches one worker, so each worker posts its part to the store."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from nownext_core.api.models import (
    FROM_FLAG,
    Loaded,
    ModelsReply,
    ModelStatus,
    Retraining,
    Shadow,
    TrainingProgress,
    WantedBundle,
)
from nownext_core.data.times import format_time
from nownext_service.deployment.document import Wanted, model_tag
from nownext_service.deployment.flags import Flags
from nownext_service.models.known_items import share_warnings
from nownext_service.models.registry import ModelRegistry
from nownext_service.store.base import Store


class WorkerStatus(BaseModel):
    """What one worker posts to the store every second."""

    worker: str
    loaded: dict[str, Loaded]
    errors: dict[str, str]
    flags: Flags | None = None
    clock: int | None = None
    folders: dict[str, str] = {}  # For `retrain`, which has to find the live bundle.
    shadows: dict[str, tuple[int, float]] = {}  # Runs, and the sum of their overlaps.
    at_start: dict[str, str] = {}  # The versions from --model, which a restart needs.
    has_models_dir: bool = True


async def read_statuses(store: Store) -> list[WorkerStatus]:
    return list(map(WorkerStatus.model_validate_json, await store.documents.statuses()))


def worker_status(worker: str, registry: ModelRegistry, flags: Flags, clock: int) -> WorkerStatus:
    loaded = {}
    for name, runner in registry.runners.items():
        card, seconds = runner.card, sorted(runner.recent_seconds)
        loaded[name] = Loaded(
            version=card.version,
            bundle=None if registry.bundles.get(name) == FROM_FLAG else registry.bundles.get(name),
            known_share=runner.known_share,
            folder=runner.source.name,
            training=runner.training,
            is_starter=card.is_starter,
            encoding=card.encoding,
            items=len(runner.recommender.bundle.item_ids),
            newest_event=format_time(card.newest_event),
            offline={key: card.metrics[key] for key in ("hr@10", "ndcg@10") if key in card.metrics},
            latency_ms={f"p{p}": round(1000 * seconds[len(seconds) * p // 100], 3) for p in (50, 99) if seconds},
        )
    folders = {name: str(runner.source) for name, runner in registry.runners.items()}
    return WorkerStatus(
        worker=worker,
        loaded=loaded,
        errors=registry.errors,
        flags=flags,
        clock=clock,
        folders=folders,
        shadows={name: (r.shadow_runs, r.shadow_overlap) for name, r in registry.runners.items() if r.shadow_runs},
        at_start=registry.at_start,
        has_models_dir=registry.has_models_dir,
    )


def _shadow(parts: list[tuple[int, float]]) -> Shadow | None:
    runs = sum(count for count, _ in parts)
    return Shadow(runs=runs, agreement=sum(overlap for _, overlap in parts) / runs) if runs else None


def _earlier(wanted: Wanted | None, loaded: Loaded | None) -> list[WantedBundle]:
    if wanted and loaded and (loaded.bundle or FROM_FLAG, loaded.version) == (wanted.bundle, wanted.version):
        wanted = wanted.once_loaded()  # The store may learn of that a moment later.
    return [WantedBundle(**dict(earlier)) for earlier in reversed(wanted.before)] if wanted else []


def models_reply(
    wanted: Mapping[str, Wanted | None],
    own: WorkerStatus,
    posted: Sequence[WorkerStatus],
    retrainings: Mapping[str, Retraining],
    progress: Mapping[str, TrainingProgress],
    *,
    is_complete: bool,
) -> ModelsReply:
    workers = [own, *(status for status in posted if status.worker != own.worker)]
    starters = {name for name, loaded in own.loaded.items() if loaded.is_starter}
    # A trained model that waits for evidence says so in its last result.
    progress = {name: one for name, one in progress.items() if one.state != "waiting" or name in starters}
    targets = {name: WantedBundle(**dict(target)) for name, target in wanted.items() if target}
    return ModelsReply(
        is_complete=is_complete,
        models={
            name: ModelStatus(
                etag=f'"{model_tag(wanted.get(name))}"',
                wanted=targets.get(name),
                loaded=own.loaded.get(name),
                workers=Counter(status.loaded[name].version for status in workers if name in status.loaded),
                error=next((status.errors[name] for status in workers if name in status.errors), None),
                warnings=share_warnings(own.loaded[name].known_share if name in own.loaded else None),
                earlier=_earlier(wanted.get(name), own.loaded.get(name)),
                shadow=_shadow([status.shadows[name] for status in workers if name in status.shadows]),
                retraining=retrainings.get(name),
                training=progress.get(name),
                is_starter=name in starters,
            )
            for name in (*own.loaded, *targets)
        },
    )
