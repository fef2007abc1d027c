"""The facts about a trained model that travel with it from run to bundle."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from nownext_core.data.resolution import Resolution
from nownext_core.data.splits import SplitKind, Ties
from nownext_core.logs.options import LogOptions
from nownext_core.model.schema import InputSchema

Stamp = Literal["request", "event"]


class ModelCard(BaseModel):
    """What a model reads, how it was judged, and which log it learned from."""

    encoding: str
    inputs: InputSchema = InputSchema()
    window: int = Field(ge=1)
    window_step: int = Field(default=1, ge=1)  # Above 1, a full window's start moves in jumps. See cut_windows.
    resolution: Resolution
    stamp: Stamp
    context: bool
    types: list[str] | None  # None reads every type of event.
    exclude_seen: bool
    split: SplitKind
    ties: Ties
    log_options: LogOptions
    log_fingerprint: str
    newest_event: int
    refit: bool  # Whether it went on to learn the held-out events, after `metrics` were taken.
    metrics: dict[str, Any] = {}
