"""Everything that decides a model. The field names are the keys of a --config file."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from nownext_core.data.splits import SplitKind, Ties
from nownext_core.data.times import DAY, HOUR, MINUTE, WEEK, format_duration, parse_duration
from nownext_core.data.timezones import parse_timezone
from nownext_core.model.card import Stamp
from nownext_core.model.event_types import EventTypes
from nownext_core.model.schema import CODES, ITEMS, OFFSETS, REQUEST, TIMES, TYPES, VECTORS, InputSchema

Duration = Annotated[int, BeforeValidator(lambda text: parse_duration(str(text))), PlainSerializer(format_duration)]
PositiveDuration = Annotated[Duration, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]


class Settings(BaseModel):
    """All settings of a run. The defaults are the `small` preset's, before `planning` fits some to the log."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    # What to learn, and how it is judged
    types: list[str] | None = None
    target_types: list[str] = []
    negative_types: list[str] = []
    known_types: list[str] = []
    split: SplitKind = "time"
    late_items: bool = True
    ties: Ties = "ordered"
    exclude_seen: bool = False

    # Time
    stamp: Stamp = "request"
    context: bool = False
    resolution: PositiveDuration = 1
    origin: Duration = 0
    span: Duration = 52 * WEEK
    max_lead: Duration = 10 * MINUTE
    local_time: bool = False
    timezone: Annotated[str, AfterValidator(parse_timezone)] = "UTC"

    # The second stage
    trends: bool = False
    habits: bool = False
    ranker_requests: Count = 60_000

    # Attributes
    attributes: bool = False
    embed_texts: bool = False
    id_dropout: float = Field(default=0.1, ge=0, lt=1)

    # The network
    encoding: str = "torope-split-dim"
    window: Count = 50
    cache: bool = False
    layers: Count = 2
    width: Count = 64
    heads: Count = 2
    kv_heads: Count | None = None
    repeats: bool = False
    feed_forward: Count = 256
    dropout: float = Field(default=0.4, ge=0, lt=1)

    # Semantic ids. Without codebooks, items are known by id.
    codebooks: Annotated[int, Field(ge=1, le=256)] | None = None
    text_model: str = Field(default="sentence-transformers/all-MiniLM-L6-v2", min_length=1)
    code_dropout: float = Field(default=0.1, ge=0, lt=1)
    code_heads: bool = False
    temperature: Positive = 0.05

    # TO-RoPE
    index_base: float = Field(default=10_000.0, gt=1)
    split_ratio: float = Field(default=0.5, ge=0, le=1)
    bank: Literal["periods", "range", "base"] = "periods"
    periods: Annotated[list[PositiveDuration], Field(min_length=1)] | None = None
    min_wavelength: PositiveDuration = HOUR
    max_wavelength: PositiveDuration = 208 * WEEK
    time_base: float = Field(default=10_000.0, gt=1)
    time_unit: PositiveDuration = DAY
    index_scale: Positive = 1.0
    time_scale: Positive = 1.0
    learn_gates: bool = False
    learn_scales: bool = False

    # RoTE, in the order year, month, day
    rote_bases: list[Positive] = Field(default=[1e6, 1e4, 1e2], min_length=3, max_length=3)
    rote_weights: list[float] = Field(default=[1.5, 1.0, 0.5], min_length=3, max_length=3)

    # The trainer
    seed: int = Field(default=0, ge=0, lt=2**32)
    epochs: Count = 60
    patience: Count = 6
    batch_events: Count = 2048
    learning_rate: Positive = 0.008
    warmup_steps: Count = 30
    weight_decay: float = Field(default=0.2, ge=0)
    average_epochs: float = Field(default=4.0, ge=0)
    half_life: Positive | None = None
    loss: Literal["full", "sampled"] = "full"
    negatives: Count = 2048
    precision: Literal["auto", "float32"] = "auto"
    validation_cases: Count = 10_000
    refit: bool = False

    # Going on from an earlier run
    replay: float = Field(default=1.0, gt=0, le=1)
    learning_rate_scale: Positive = 1.0
    keep_items: bool = False

    @property
    def inputs(self) -> InputSchema:
        """The columns that the model reads."""
        more = (*[TYPES] * bool(self.known_types), *[OFFSETS] * self.local_time)
        return InputSchema(
            events=(ITEMS, TIMES, *more),
            requests=tuple(REQUEST + name for name in (TIMES, *more)),
            items=(CODES,) if self.codebooks else (VECTORS,) if self.attributes else (),
            labels={TYPES: tuple(self.known_types)} if self.known_types else {},
            timezone=self.timezone,
        )

    @property
    def event_types(self) -> EventTypes:
        return EventTypes(known=self.known_types, targets=self.target_types, negative=self.negative_types)

    @property
    def groups(self) -> int:
        """Key/value groups. With fewer than heads, this is grouped-query attention."""
        return self.kv_heads or self.heads

    @property
    def planes(self) -> int:
        """Pairs of dimensions in a head, each of which rotates by its own angle."""
        return self.width // self.heads // 2

    @property
    def window_step(self) -> int:
        return max(self.window // 4, 1) if self.cache else 1

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width must be a multiple of twice the {self.heads} heads")
        if self.heads % self.groups:
            raise ValueError(f"kv_heads must divide the {self.heads} heads")
        if self.min_wavelength > self.max_wavelength:
            raise ValueError("min_wavelength must not exceed max_wavelength")
        if both := set(self.target_types) & set(self.negative_types):
            raise ValueError(f"{', '.join(sorted(both))} cannot be both a target type and a negative type")
        if self.code_heads and (self.repeats or not self.codebooks):
            raise ValueError("code_heads needs codebooks, and does not go with repeats")
        return self
