"""From an experiment's totals to figures and a verdict."""

from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from nownext_core.data.times import format_duration, format_time
from nownext_service.deployment.document import Experiment
from nownext_service.deployment.plan import Goal
from nownext_service.experiments import statistics
from nownext_service.experiments.statistics import Lift, Sample, Strata
from nownext_service.store.outcomes import Totals

_SMALLEST_LIFT_OF_INTEREST = 0.05
Decision = Literal["better", "worse", "undecided", "broken_split"]


class Interval(BaseModel):
    """A lift over the control, with its 95% interval."""

    estimate: float | None = Field(description="0.1 is 10% more conversions than the control")
    low: float | None
    high: float | None


class ArmCounts(BaseModel):
    """What an arm has counted."""

    model: str | None
    scenario: str | None = Field(default=None, exclude_if=lambda name: name is None)
    weight: float
    users: int = Field(description="Exposed")
    closed: int = Field(description="Of those, the users whose horizon has closed. Only they are in the statistics")
    conversions: int
    requests: int


class ArmReport(ArmCounts):
    """An arm's counts over all phases, and its lift."""

    rate: float | None = Field(description="Over all phases, so arms compare by `lift` and not by this")
    popular_share: float = Field(description="Of requests")
    degraded_share: float
    lift: Interval | None = Field(description="null for the control, and for an arm that has not run beside it")


class PhaseReport(BaseModel):
    """The counts of a period with fixed weights and models."""

    started: str
    arms: dict[str, ArmCounts]


class SwapReport(BaseModel):
    """A change of bundle during the experiment."""

    time: str
    model: str
    bundle: str
    version: str


class SampleRatio(BaseModel):
    """Whether users arrive in the shares of the weights."""

    ok: bool
    p_value: float


class Look(BaseModel):
    """The lifts at one time."""

    time: str
    lifts: dict[str, Interval]


class Report(BaseModel):
    """An experiment's figures and verdict."""

    name: str
    control: str
    goal: Goal
    measures: str
    running: bool
    decision: Decision
    winner: str | None
    verdict: str
    arms: dict[str, ArmReport]
    sample_ratio: SampleRatio
    phases: list[PhaseReport]
    swaps: list[SwapReport]
    looks: list[Look] = Field(default=[], description="The lifts over time")


def make_report(experiment: Experiment, totals: Totals) -> Report:
    control, goal, numbers = experiment.control, experiment.goal, range(len(experiment.phases))
    latest = {name: arm for phase in experiment.phases for name, arm in phase.arms.items()} | experiment.arms
    counted = ("users", "closed", "conversions", "requests")

    def total(arm: str, what: str) -> int:
        return sum(totals[f"{number}:{arm}:{what}"] for number in numbers)

    def sample(number: int, arm: str) -> Sample:
        return Sample(totals[f"{number}:{arm}:closed"], totals[f"{number}:{arm}:conversions"])

    def ran(number: int, name: str) -> bool:
        """With its present model and scenario, as another's outcomes say nothing of this one."""
        arm = experiment.phases[number].arms.get(name)
        return (
            arm is not None
            and arm.weight > 0
            and (arm.model, arm.scenario) == (latest[name].model, latest[name].scenario)
        )

    compared = {name: [n for n in numbers if ran(n, name) and ran(n, control)] for name in latest if name != control}
    strata = {name: [(sample(n, name), sample(n, control)) for n in both] for name, both in compared.items() if both}
    error_rate = statistics.ERROR_RATE / max(len(strata), 1)
    lifts = {name: statistics.lift(pairs, error_rate) for name, pairs in strata.items()}
    arms = {
        name: ArmReport(
            model=arm.model,
            scenario=arm.scenario,
            weight=arm.weight if name in experiment.arms else 0,
            **{what: total(name, what) for what in counted},
            rate=total(name, "conversions") / total(name, "closed") if total(name, "closed") else None,
            popular_share=total(name, "popular") / max(total(name, "requests"), 1),
            degraded_share=total(name, "degraded") / max(total(name, "requests"), 1),
            lift=Interval(**lifts[name]._asdict()) if name in lifts else None,
        )
        for name, arm in latest.items()
    }
    phases = [
        PhaseReport(
            started=format_time(phase.started),
            arms={
                name: ArmCounts(**dict(arm), **{what: totals[f"{number}:{name}:{what}"] for what in counted})
                for name, arm in phase.arms.items()
            },
        )
        for number, phase in enumerate(experiment.phases)
    ]
    split = _sample_ratio(phases)
    decision, winner, verdict = _verdict(control, lifts, split)
    event = f"an event of type {' or '.join(goal.types)}" if goal.types else "an event"
    where = "on an item that they were shown" if goal.metric == "hit" else "on any item, shown or not"
    return Report(
        name=experiment.name,
        control=control,
        goal=goal,
        measures=f"Users with {event} {where}, within {format_duration(goal.horizon)} of their first exposure.",
        running=experiment.ended is None,
        decision=decision,
        winner=winner,
        verdict=f"{verdict} {_outlook(goal, lifts, strata, error_rate)}".strip()
        if decision == "undecided"
        else verdict,
        arms=arms,
        sample_ratio=split,
        phases=phases,
        swaps=[SwapReport(**{**dict(swap), "time": format_time(swap.time)}) for swap in experiment.swaps],
    )


def _sample_ratio(phases: list[PhaseReport]) -> SampleRatio:
    def shares(arms: list[ArmCounts]) -> list[tuple[int, float]]:
        whole = sum(arm.weight for arm in arms)
        return [(arm.users, arm.weight / whole) for arm in arms if arm.weight / whole]

    p_value = statistics.split_p_value(shares(list(phase.arms.values())) for phase in phases)
    return SampleRatio(ok=p_value > statistics.SPLIT_ERROR_RATE, p_value=p_value)


def in_words(lift: Lift | Interval) -> str:
    def percent(value: float | None) -> str:
        return "unknown" if value is None else f"{value:+.1%}"

    interval = "" if lift.low is None else f" ({percent(lift.low)} to {percent(lift.high)})"
    return percent(lift.estimate) + interval


def _verdict(control: str, lifts: dict[str, Lift], split: SampleRatio) -> tuple[Decision, str | None, str]:
    if not split.ok:
        advice = "Users are not arriving in the shares of the weights, so trust no lift. Find who is not counted."
        return "broken_split", None, f"The split is broken. {advice}"
    losers = [f"{name} is worse than {control}: {in_words(lift)}." for name, lift in lifts.items() if lift.sign < 0]
    if better := sorted((name for name in lifts if lifts[name].sign > 0), key=lambda name: -(lifts[name].low or 0)):
        winners = [f"{name} is better than {control}: {in_words(lifts[name])}." for name in better]
        return "better", better[0], " ".join([*winners, *losers])
    if lifts and len(losers) == len(lifts):
        return "worse", control, " ".join([f"{control} is better.", *losers])
    return "undecided", None, " ".join(losers)


def _outlook(goal: Goal, lifts: dict[str, Lift], strata: Mapping[str, Strata], error_rate: float) -> str:
    if not lifts:
        return "No arm has run beside the control, so there is nothing to compare."
    leader = max((name for name in lifts if not lifts[name].sign), key=lambda name: lifts[name].estimate or 0)
    closed = sum(arm.users + control.users for arm, control in strata[leader])
    if not closed:
        return f"No difference yet; a user counts {format_duration(goal.horizon)} after their first exposure."
    seen = lifts[leader].estimate or 0
    assumed = (
        seen if abs(seen) > _SMALLEST_LIFT_OF_INTEREST and lifts[leader].low is not None else _SMALLEST_LIFT_OF_INTEREST
    )
    growth = statistics.growth_needed(strata[leader], assumed, error_rate)
    if growth is None:
        return "No difference yet; there are too few conversions beside the control to say how long it will take."
    if growth == 1 and assumed != seen:
        enough = f"there are enough users to show a lift of {assumed:.0%}"
        return f"No difference yet, and {enough}: {leader} has {in_words(lifts[leader])}."
    more = int(float(f"{max(closed * max(growth - 1, 0.05), 1):.2g}"))
    return f"No difference yet; about {more:,} more users would show a lift of {assumed:+.0%} for {leader}."
