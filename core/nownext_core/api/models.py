"""Requests and replies about the served models, their bundles and their retraining."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from nownext_core.api.fields import Body, Id, example
from nownext_core.api.replies import Extensible, Timestamp

FROM_FLAG = "--model"  # Stands for a bundle's name, where it is the one that the server was started with.
_BUNDLE_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._+@-]{0,127}$"

RetrainingResult = Literal["live", "waiting", "worse", "failed", "skipped"]
TrainingState = Literal["waiting", "running", "failed"]


class SwapRequest(Body):
    """The bundle that a model is to serve."""

    model_config = example(bundle="nightly-2026-03-01")

    bundle: str = Field(pattern=_BUNDLE_PATTERN, description="The name of a folder in --models-dir")


class RollbackRequest(Body):
    """The bundle that the caller means to leave. With it, a rollback is safe to send twice."""

    model_config = example(from_version="3fa9c1d2")

    from_version: Id | None = Field(default=None, description="If the wanted version is another, nothing changes")
    from_bundle: Id | None = Field(default=None, description="The same for its folder, which tells two copies apart")


class WantedBundle(BaseModel):
    """The bundle that a model is to serve."""

    bundle: str
    version: str | None


class SwapReply(WantedBundle):
    """The bundle that the workers now load."""

    warnings: list[str]


class UnloadedReply(BaseModel):
    """The model is unloaded."""

    unloaded: bool


class Training(BaseModel):
    """How a model was trained and judged."""

    split: str
    context: bool
    signals: list[str]
    best_rule: str | None
    best_rule_lists: str | None = Field(default=None, description="What that baseline lists, in words")
    best_rule_ndcg: float | None
    verdict: dict[str, Any] | None = Field(description="Against that baseline. A model of version 0.1 has none")


class Loaded(BaseModel):
    """A model that a worker has loaded."""

    version: str
    bundle: str | None = Field(description="Its folder in --models-dir, or null if it came from --model")
    encoding: str
    items: int
    newest_event: Timestamp
    offline: dict[str, float] = Field(description="Test figures from training")
    latency_ms: dict[str, float] = Field(description="p50 and p99 of its last 1,000 runs in one worker, queue included")
    known_share: float | None = Field(default=None, description="Of the newest events, those on items that it knows")
    folder: str | None = Field(default=None, description="The name of its bundle's folder")
    training: Training | None = None
    is_starter: bool = False


class Shadow(BaseModel):
    """A model's work as a shadow, since the workers loaded it."""

    runs: int
    agreement: float = Field(description="The mean share of a served list that it gave too")


class Retraining(BaseModel):
    """One run of `nownext retrain`."""

    time: Timestamp = Field(description="When it ended")
    result: Extensible[RetrainingResult] = Field(description="Only `live` changed the model")
    reason: str
    bundle: str | None = None
    verdict: dict[str, Any] | None = Field(default=None, description="Against the model that was live")


class TrainingProgress(BaseModel):
    """What `nownext up` or `nownext retrain` is doing for a model."""

    state: Extensible[TrainingState]
    message: str
    updated_at: Timestamp


class ModelStatus(BaseModel):
    """One model, across all workers."""

    etag: str = Field(description="To send as If-Match with a swap or an unloading")
    wanted: WantedBundle | None = Field(description="null unless it was set by PUT")
    loaded: Loaded | None = Field(description="In the worker that answered")
    workers: dict[str, int] = Field(description="How many workers have each version")
    error: str | None = Field(description="Why a worker could not load the wanted bundle")
    warnings: list[str]
    shadow: Shadow | None
    earlier: list[WantedBundle] = Field(description="The bundles that served before, newest first")
    retraining: Retraining | None = Field(description="The last run of `nownext retrain`")
    training: TrainingProgress | None = Field(default=None, description="null between two trainings")
    is_starter: bool = Field(default=False, description="Whether it ranks live evidence only, until its first training")


class ModelsReply(BaseModel):
    """Every model, by name."""

    models: dict[str, ModelStatus]
    is_complete: bool = Field(description="If false, the store did not answer, and only `loaded` is sure")


class ListedBundle(BaseModel):
    """A bundle in --models-dir."""

    bundle: str
    version: str
    newest_event: Timestamp
    ndcg: float | None = Field(description="Its test NDCG@10")


class BundlesReply(BaseModel):
    """The newest hundred."""

    bundles: list[ListedBundle]
