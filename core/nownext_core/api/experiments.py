"""The replies about experiments: their list, and the report of one."""

from typing import Literal

from pydantic import BaseModel, Field

from nownext_core.api.plans import Arm, Goal
from nownext_core.api.replies import Extensible, Timestamp, omitted_if

Decision = Literal["better", "worse", "undecided", "broken_split"]


class Interval(BaseModel):
    """A lift over the control, with its 95% interval."""

    estimate: float | None = Field(description="0.1 is 10% more than the control")
    low: float | None
    high: float | None


class ArmCounts(BaseModel):
    """What an arm has counted with one model."""

    model: str | None
    scenario: str | None = omitted_if(None)
    weight: float
    users: int = Field(description="Exposed")
    closed: int = Field(description="Of those, the users whose horizon has closed. Only they are in the statistics")
    conversions: int
    requests: int
    rate: float | None = Field(description="Of conversions")
    mean_value: float | None = Field(description="For each closed user, without any cap. null if no event has a value")


class ArmReport(ArmCounts):
    """An arm over the phases in which it had this model. `rate` and `mean_value` weight them as its lift does."""

    compared: int = Field(description="The closed users that `rate` and `mean_value` come from")
    capped_mean_value: float | None = Field(description="With a cap: the mean that the lift compares")
    control_rate: float | None = Field(description="The control's, with the same weights")
    control_mean_value: float | None
    popular_share: float = Field(description="Of requests")
    degraded_share: float
    lift: Interval | None = Field(description="In the goal. null for the control, or an arm that has not run beside it")
    value_lift: Interval | None = Field(description="In value for each user, whatever the goal")


class PhaseReport(BaseModel):
    """The counts of a period with fixed weights and models."""

    started: Timestamp
    arms: dict[str, ArmCounts]


class SwapReport(BaseModel):
    """A change of bundle during the experiment."""

    time: Timestamp
    model: str
    bundle: str
    version: str


class SampleRatio(BaseModel):
    """Whether users arrive in the shares of the weights."""

    ok: bool
    p_value: float


class Look(BaseModel):
    """The lifts at one time."""

    time: Timestamp
    lifts: dict[str, Interval]


class Report(BaseModel):
    """An experiment's figures and verdict."""

    name: str
    control: str
    goal: Goal
    measures: str
    running: bool
    ended: bool = Field(description="Also if it still routes, but one arm has all the users")
    open_users: int = Field(description="Compared users whose horizon has not closed. They can change the verdict")
    decision: Extensible[Decision]
    winner: str | None
    verdict: str
    warnings: list[str] = Field(description="They are at the end of the verdict too")
    arms: dict[str, ArmReport]
    sample_ratio: SampleRatio
    phases: list[PhaseReport]
    swaps: list[SwapReport]
    looks: list[Look] = Field(default=[], description="The lifts over time")


class UserArm(BaseModel):
    """The arm that serves a user."""

    experiment: str
    arm: str
    model: str | None = Field(description="null is an external arm")
    scenario: str | None


class ListedExperiment(BaseModel):
    """An experiment, without its figures."""

    name: str
    running: bool
    started: Timestamp
    ended: Timestamp | None
    control: str
    goal: Goal
    arms: dict[str, Arm]


class ExperimentsReply(BaseModel):
    """The stored experiments, newest first."""

    experiments: list[ListedExperiment]
