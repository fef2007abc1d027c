"""What an experiment's lifts mean, in words."""

from collections.abc import Mapping

from nownext_core.api.experiments import Decision, Interval, SampleRatio
from nownext_core.api.plans import Goal
from nownext_core.data.times import format_duration
from nownext_service.experiments import statistics
from nownext_service.experiments.statistics import Lift, Strata

_SMALLEST_LIFT_OF_INTEREST = 0.05


def what_is_measured(goal: Goal) -> str:
    of_type = f" of type {' or '.join(goal.types)}" if goal.types else ""
    within = f"within {format_duration(goal.horizon)} of their first exposure"
    if goal.metric == "value":
        cap = f"For the lift, a user counts for at most {goal.cap:g}." if goal.cap else "There is no cap."
        return f"The value of each user's events{of_type}, less refunds, {within}. {cap}"
    where = "on an item that they were shown" if goal.metric == "hit" else "on any item, shown or not"
    return f"Users with an event{of_type} {where}, {within}."


def money_warnings(control: str, winner: str | None, value_lifts: dict[str, Lift]) -> list[str]:
    if winner == control:
        richer = {name: lift for name, lift in value_lifts.items() if lift.sign > 0}
        return [
            f"But {control} earns less: {name} has {in_words(v)} value for each user." for name, v in richer.items()
        ]
    if winner in value_lifts and value_lifts[winner].sign < 0:
        return [f"But {winner} earns less than {control}: {in_words(value_lifts[winner])} value for each user."]
    return []


def last_word(lifts: dict[str, Lift]) -> str:
    """For a test that has ended undecided."""
    open_arms = [f"{name} had {in_words(lift)}" for name, lift in lifts.items() if not lift.sign]
    return f"No difference was found: {', '.join(open_arms)}." if open_arms else "It compared no arms."


def in_words(lift: Lift | Interval) -> str:
    def percent(value: float | None) -> str:
        return "unknown" if value is None else f"{value:+.1%}"

    interval = "" if lift.low is None else f" ({percent(lift.low)} to {percent(lift.high)})"
    return percent(lift.estimate) + interval


def decide(control: str, lifts: dict[str, Lift], split: SampleRatio) -> tuple[Decision, str | None, str]:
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


def outlook(goal: Goal, lifts: dict[str, Lift], strata: Mapping[str, Strata], error_rate: float) -> str:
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
