"""From an experiment's totals to its report."""

from typing import Any

from nownext_core.api.experiments import ArmCounts, ArmReport, Interval, PhaseReport, Report, SampleRatio, SwapReport
from nownext_core.api.plans import Arm
from nownext_core.data.times import format_time
from nownext_service.deployment.experiment import Experiment, Phase
from nownext_service.experiments import statistics
from nownext_service.experiments.statistics import Lift, Sample, Strata
from nownext_service.experiments.verdict import decide, last_word, money_warnings, outlook, what_is_measured
from nownext_service.store.outcomes import Totals


def make_report(experiment: Experiment, totals: Totals) -> Report:
    control, goal, figures = experiment.control, experiment.goal, _Figures(experiment, totals)
    by_goal, by_value = figures.strata(goal.metric == "value"), figures.strata(money=True) if figures.has_values else {}
    error_rate = statistics.ERROR_RATE / max(len(by_goal), 1)
    lifts, value_lifts = (
        {name: statistics.lift(pairs, error_rate) for name, pairs in strata.items()} for strata in (by_goal, by_value)
    )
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
    if decision == "undecided":
        verdict = f"{verdict} {last_word(lifts) if ended else outlook(goal, lifts, by_goal, error_rate)}".strip()
    warnings = [*money_warnings(control, winner, value_lifts), *_scenario_warnings(experiment)]
    return Report(
        name=experiment.name,
        control=control,
        goal=goal,
        measures=what_is_measured(goal),
        running=experiment.ended is None,
        ended=ended,
        decision=decision,
        winner=winner,
        verdict=" ".join([*["The test has ended."] * ended, verdict, *warnings]),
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

    def of_arm(self, name: str, lift: Lift | None, value_lift: Lift | None, winner: str | None) -> ArmReport:
        """The control is weighted as it is beside the winner, or else beside the first other arm."""
        phases, arm, is_control = self._phases_of(name), self.arms[name], name == self._experiment.control
        found: dict[str, Any] = self.counts(name, phases) | {"control_rate": None, "control_mean_value": None}
        for what, strata in (("rate", self.strata(False)), ("mean_value", self.strata(True, "value"))):
            other = (winner if winner in strata else next(iter(strata), name)) if is_control else name
            if found[what] is not None and (means := statistics.means(strata.get(other or name, ()))):
                found |= {what: means[is_control], f"control_{what}": means[1]}
        now = self._experiment.arms.get(name)
        return ArmReport(
            model=arm.model,
            scenario=arm.scenario,
            weight=now.weight if now and (now.model, now.scenario) == (arm.model, arm.scenario) else 0,
            **found,
            popular_share=self._total(name, phases, "popular") / max(found["requests"], 1),
            degraded_share=self._total(name, phases, "degraded") / max(found["requests"], 1),
            lift=Interval(**lift._asdict()) if lift else None,
            value_lift=Interval(**value_lift._asdict()) if value_lift else None,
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
