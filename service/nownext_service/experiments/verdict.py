"""What an experiment's lifts mean, in words."""

from collections.abc import Mapping
from typing import NamedTuple

from nownext_core.api.experiments import Decision, Interval, SampleRatio
from nownext_core.api.plans import Goal, shares
from nownext_core.data.times import format_duration
from nownext_service.deployment.experiment import Experiment
from nownext_service.experiments import statistics
from nownext_service.experiments.statistics import Lift, Strata

_SMALLEST_LIFT_OF_INTEREST = 0.05


class Comparison(NamedTuple):
    """An arm beside the control."""

    lift: Lift
    means: tuple[float, float] | None  # The arm's and the control's. None until both have closed users.
    control: str
    is_money: bool

    def __str__(self) -> str:
        """Return the lift in words. Over a control that earns nothing or less there is none, so give both means."""
        if self.lift.estimate is not None:
            return in_words(self.lift)
        if self.means is None:
            return "no users to compare"
        ours, theirs = self.means
        if self.is_money:
            return f"{ours:,.2f} for each user, against {theirs:,.2f} for {self.control}"
        return f"a conversion rate of {ours:.1%}, against {theirs:.1%} for {self.control}"


Comparisons = Mapping[str, Comparison]  # By arm.


def what_is_measured(goal: Goal) -> str:
    of_type = f" of type {' or '.join(goal.types)}" if goal.types else ""
    within = f"within {format_duration(goal.horizon)} of their first exposure"
    if goal.metric == "value":
        cap = f"For the lift, a user counts for at most {goal.cap:g}." if goal.cap else "There is no cap."
        return f"The value of each user's events{of_type}, less refunds, {within}. {cap}"
    where = "on an item that they were shown" if goal.metric == "hit" else "on any item, shown or not"
    return f"Users with an event{of_type} {where}, {within}."


def in_words(lift: Lift | Interval) -> str:
    if lift.estimate is None:
        return "no percentage"
    if lift.low is None:
        return f"{lift.estimate:+.1%} (too few users to be sure)"
    interval = f"at least {lift.low:+.1%}" if lift.high is None else f"{lift.low:+.1%} to {lift.high:+.1%}"
    return f"{lift.estimate:+.1%} ({interval})"


def money_warnings(control: str, winner: str | None, by_value: Comparisons) -> list[str]:
    if winner == control:
        richer = {name: own for name, own in by_value.items() if own.lift.sign > 0}
        return [f"But {name} earns more than {control}: {own}." for name, own in richer.items()]
    if winner and winner in by_value and by_value[winner].lift.sign < 0:
        return [f"But {winner} earns less than {control}: {by_value[winner]}."]
    return []


def idle_arms(experiment: Experiment, lifts: Comparisons) -> list[str]:
    """Return a warning for each weight of 0 that keeps a running comparison from growing."""
    live = shares(experiment.arms)
    control = experiment.control
    if control not in live and len(live) > 1:
        return [f"The control, {control}, has weight 0, so new users are compared with no one. Give it a weight."]
    return [f"{name} has weight 0, so its lift gets no new users." for name in lifts if name not in live]


def ending(experiment: Experiment, verdict: str, open_users: int) -> str:
    """Return the verdict of a test that has ended, with whether it is final and which arm has the users."""
    parts = ["The test has ended.", verdict]
    if open_users:
        users = "1 user" if open_users == 1 else f"{open_users:,} users"
        horizon = format_duration(experiment.goal.horizon)
        parts.insert(1, f"Its result is not final, because the horizon of {horizon} is still open for {users}.")
    if experiment.ended is None:
        parts.append(f"All users get {next(iter(shares(experiment.arms)))}.")
    return " ".join(parts)


def decide(control: str, lifts: Comparisons, split: SampleRatio) -> tuple[Decision, str | None, str]:
    if not split.ok:
        advice = "Users are not arriving in the shares of the weights, so trust no lift. Find who is not counted."
        return "broken_split", None, f"The split is broken. {advice}"
    losers = [f"{name} is worse than {control}: {own}." for name, own in lifts.items() if own.lift.sign < 0]
    better = [name for name, own in lifts.items() if own.lift.sign > 0]
    if better:
        better.sort(key=lambda name: -(lifts[name].lift.low or 0))
        winners = [f"{name} is better than {control}: {lifts[name]}." for name in better]
        return "better", better[0], " ".join([*winners, *losers])
    if lifts and len(losers) == len(lifts):
        return "worse", control, " ".join([f"{control} is better.", *losers])
    return "undecided", None, " ".join(losers)


def last_word(lifts: Comparisons, *, is_final: bool) -> str:
    """Describe the undecided arms, where no new users join their comparisons."""
    if not lifts:
        return "It compared no arms."
    undecided = {name: own for name, own in lifts.items() if not own.lift.sign and own.means}
    if not undecided:
        return "It had too few users to compare." if is_final else "There are no results to compare yet."
    found, had = ("was found", "had") if is_final else ("shows so far", "has")
    figures = "; ".join(f"{name} {had} {own}" for name, own in undecided.items())
    return f"No difference {found}: {figures}."


def outlook(goal: Goal, lifts: Comparisons, strata: Mapping[str, Strata], error_rate: float) -> str:
    """Say how long an undecided test may take. `lifts` has the arms that still get users."""
    if not lifts:
        return "No arm has run beside the control, so there is nothing to compare."
    undecided = [name for name, own in lifts.items() if not own.lift.sign]
    leader = max(undecided, key=lambda name: lifts[name].lift.estimate or 0)
    own = lifts[leader]
    if own.means is None:
        return f"No difference yet; a user counts {format_duration(goal.horizon)} after their first exposure."
    if own.is_money and own.means[1] <= 0:
        state = "loses money" if own.means[1] < 0 else "earns nothing"
        return f"No difference yet. {own.control} {state}, so a lift cannot be a percentage. {leader} has {own}."
    seen = own.lift.estimate or 0
    is_telling = abs(seen) > _SMALLEST_LIFT_OF_INTEREST and own.lift.low is not None
    assumed = seen if is_telling else _SMALLEST_LIFT_OF_INTEREST
    growth = statistics.growth_needed(strata[leader], assumed, error_rate)
    if growth is None:
        return "No difference yet; there are too few conversions beside the control to say how long it will take."
    if growth == 1 and assumed != seen:
        return f"No difference yet, and there are enough users to show a lift of {assumed:.0%}: {leader} has {own}."
    closed = sum(arm.users + control.users for arm, control in strata[leader])
    more = int(float(f"{max(closed * max(growth - 1, 0.05), 1):.2g}"))
    forecast = f"about {more:,} more users would show a lift of {assumed:+.0%} for {leader}"
    if abs(seen) > abs(assumed):  # Alone, the forecast would read as the time that the lift in the table needs.
        return f"No difference yet; {leader} has {own}. A large lift shows soon, and {forecast}."
    return f"No difference yet; {forecast}."
