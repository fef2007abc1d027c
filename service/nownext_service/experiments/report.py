"""From an experiment's totals to its report."""

from collections.abc import Mapping
from typing import Any

from nownext_core.api.experiments import ArmCounts, ArmReport, Interval, PhaseReport, Report, SampleRatio, SwapReport
from nownext_core.api.plans import Arm, shares
from nownext_core.data.times import format_time
from nownext_service.deployment.experiment import Experiment, Phase
from nownext_service.experiments import statistics
from nownext_service.experiments.statistics import Lift, Sample, Strata
from nownext_service.experiments.verdict import (
    Comparison,
    decide,
    ending,
    idle_arms,
    last_word,
    money_warnings,
    outlook,
    what_is_measured,
)
from nownext_service.store.outcomes import Totals


def make_report(experiment: Experiment, totals: Totals) -> Report:
    control, goal, figures = experiment.control, experiment.goal, _Figures(experiment, totals)
    by_goal, by_value = figures.strata(goal.metric == "value"), figures.strata(money=True) if figures.has_values else {}
    error_rate = statistics.ERROR_RATE / max(len(by_goal), 1)
    lifts = figures.comparisons(by_goal, error_rate, is_money=goal.metric == "value")
    value_lifts = figures.comparisons(by_value, error_rate, is_money=True)
    phases = [
        PhaseReport(
            started=format_time(phase.started),
            arms={name: ArmCounts(**dict(arm), **figures.counts(name, [number])) for name, arm in phase.arms.items()},
        )
        for number, phase in enumerate(experiment.phases)
    ]
    split = _sample_ratio(phases)
    decision, winner, verdict = decide(control, lifts, split)
    ended = experiment.ended is not None or figures.has_stopped_comparing
    open_users = figures.open_users()
    growing = {name: own for name, own in lifts.items() if {name, control} <= shares(experiment.arms).keys()}
    if decision == "undecided":
        is_waiting = not ended and (not lifts or any(not own.lift.sign for own in growing.values()))
        is_final = ended and not open_users
        more = outlook(goal, growing, by_goal, error_rate) if is_waiting else last_word(lifts, is_final=is_final)
        verdict = f"{verdict} {more}"
    if ended:
        verdict = ending(experiment, verdict.strip(), open_users)
    warnings = [
        *money_warnings(control, winner, value_lifts),
        *([] if ended else idle_arms(experiment, lifts)),
        *_scenario_warnings(experiment),
    ]
    return Report(
        name=experiment.name,
        control=control,
        goal=goal,
        measures=what_is_measured(goal),
        running=experiment.ended is None,
        ended=ended,
        open_users=open_users,
        decision=decision,
        winner=winner,
        verdict=" ".join([verdict.strip(), *warnings]),
        warnings=warnings,
        arms={name: figures.of_arm(name, lifts.get(name), value_lifts.get(name), winner) for name in figures.arms},
        sample_ratio=split,
        phases=phases,
        swaps=[SwapReport(**{**dict(swap), "time": format_time(swap.time)}) for swap in experiment.swaps],
    )


class _Figures:
    """An experiment's totals, by arm. An arm stands for the model and scenario with which it was last compared."""

    def __init__(self, experiment: Experiment, totals: Totals) -> None:
        self._experiment, self._totals, phases = experiment, totals, experiment.phases
        comparing = [phase for phase in phases if phase.compares]
        self.has_stopped_comparing = bool(comparing) and comparing[-1] is not phases[-1]
        self.arms: dict[str, Arm] = {name: arm for phase in phases for name, arm in phase.arms.items()}
        self.arms |= experiment.arms
        self.arms |= {name: arm for phase in comparing for name, arm in phase.arms.items() if arm.weight}
        self._tags = {
            name: _scenario_tag(phase, name)
            for phase in (*phases, *comparing)
            for name, arm in phase.arms.items()
            if arm.weight
        }
        self.has_values = experiment.goal.metric == "value" or any(
            count >= 0.5 for name, count in totals.items() if name.endswith(":payers")
        )

    def _phases_of(self, name: str) -> list[int]:
        own = self.arms[name]
        return [
            number
            for number, phase in enumerate(self._experiment.phases)
            if (arm := phase.arms.get(name))
            and arm.weight
            and (arm.model, arm.scenario) == (own.model, own.scenario)
            and _scenario_tag(phase, name) == self._tags[name]
        ]

    def _total(self, name: str, phases: list[int], what: str) -> float:
        return sum(self._totals[f"{number}:{name}:{what}"] for number in phases)

    def counts(self, name: str, phases: list[int]) -> dict[str, Any]:
        found = {what: self._total(name, phases, what) for what in ("users", "closed", "conversions", "requests")}
        closed, value = found["closed"], self._total(name, phases, "value")
        rate, mean_value = (found["conversions"] / closed, value / closed) if closed else (None, None)
        return {**found, "rate": rate, "mean_value": mean_value if self.has_values else None}

    def strata(self, money: bool, amount: str = "capped") -> dict[str, Strata]:
        """For each arm that has run beside the control."""
        outcome = (
            (amount, "before_capped", "capped_squares", "payers") if money else ("conversions", "before_converted")
        )
        parts, control = ("closed", outcome[0], "before", "before_squares", *outcome[1:]), self._experiment.control

        def sample(name: str, number: int) -> Sample:
            return Sample(*(self._total(name, [number], what) for what in parts))

        shared = {name: sorted({*self._phases_of(name)} & {*self._phases_of(control)}) for name in self.arms}
        return {
            name: [(sample(name, number), sample(control, number)) for number in numbers]
            for name, numbers in shared.items()
            if numbers and name != control
        }

    def comparisons(self, strata: Mapping[str, Strata], error_rate: float, *, is_money: bool) -> dict[str, Comparison]:
        found = {}
        for name, pairs in strata.items():
            lift = statistics.lift(pairs, error_rate)
            means = statistics.means(pairs)
            has_losses = self._total(name, self._phases_of(name), "refunded") >= 0.5 or (means and means[0] < 0)
            if lift.low is not None and not has_losses:  # Without refunds, an arm cannot earn less than nothing.
                lift = Lift(*(bound and max(bound, -1.0) for bound in lift))
            found[name] = Comparison(lift, means, self._experiment.control, is_money)
        return found

    def open_users(self) -> int:
        """Count the users of the phases with a comparison whose horizons have not closed."""
        cells = [
            (name, [n]) for n, phase in enumerate(self._experiment.phases) if phase.compares for name in phase.arms
        ]
        return round(sum(self._total(*cell, "users") - self._total(*cell, "closed") for cell in cells))

    def of_arm(self, name: str, own: Comparison | None, by_value: Comparison | None, winner: str | None) -> ArmReport:
        """The control is weighted as it is beside the winner, or else beside the first other arm."""
        phases, arm, is_control = self._phases_of(name), self.arms[name], name == self._experiment.control
        found: dict[str, Any] = self.counts(name, phases) | {"control_rate": None, "control_mean_value": None}

        def pairs_in(strata: dict[str, Strata]) -> Strata:
            other = (winner if winner in strata else next(iter(strata), name)) if is_control else name
            return [pair for pair in strata.get(other or name, ()) if all(sample.users for sample in pair)]

        for what, strata in (("rate", self.strata(False)), ("mean_value", self.strata(True, "value"))):
            if found[what] is not None and (means := statistics.means(pairs_in(strata))):
                found |= {what: means[is_control], f"control_{what}": means[1]}
        pairs = pairs_in(self.strata(True))
        capped = self._experiment.goal.cap and statistics.means(pairs)
        now = self._experiment.arms.get(name)
        return ArmReport(
            model=arm.model,
            scenario=arm.scenario,
            weight=now.weight if now and (now.model, now.scenario) == (arm.model, arm.scenario) else 0,
            **found,
            compared=round(sum(pair[is_control].users for pair in pairs)) or found["closed"],
            capped_mean_value=capped[is_control] if capped else None,
            popular_share=self._total(name, phases, "popular") / max(found["requests"], 1),
            degraded_share=self._total(name, phases, "degraded") / max(found["requests"], 1),
            lift=Interval(**own.lift._asdict()) if own else None,
            value_lift=Interval(**by_value.lift._asdict()) if by_value else None,
        )


def _scenario_tag(phase: Phase, arm: str) -> str | None:
    return phase.scenario_tags.get(phase.arms[arm].scenario or "")


def _scenario_warnings(experiment: Experiment) -> list[str]:
    """Name each scenario that was edited while its arm was compared."""
    tags: dict[str, str] = {}
    edited: dict[str, int] = {}
    for number, phase in enumerate(experiment.phases):
        if phase.compares:
            edited |= {name: number for name, tag in phase.scenario_tags.items() if tags.get(name, tag) != tag}
            tags |= phase.scenario_tags
    return [
        f"The scenario {name} was edited during the test, last before phase {number}"
        f" ({format_time(experiment.phases[number].started)}). Phases with its other forms are left out of the lift."
        for name, number in edited.items()
    ]


def _sample_ratio(phases: list[PhaseReport]) -> SampleRatio:
    def with_shares(arms: list[ArmCounts]) -> list[tuple[int, float]]:
        whole = sum(arm.weight for arm in arms)
        return [(arm.users, arm.weight / whole) for arm in arms if arm.weight / whole]

    p_value = statistics.split_p_value(with_shares(list(phase.arms.values())) for phase in phases)
    return SampleRatio(ok=p_value > statistics.SPLIT_ERROR_RATE, p_value=p_value)
