"""The experiment in the form that the request path needs."""

from nownext_core.api.plans import Arm, Plan
from nownext_service.deployment.experiment import Experiment
from nownext_service.experiments.arms import Move, after_moves, choose_arm


class Routing:
    """Gives each user their arm of the running experiment."""

    def __init__(self, plan: Plan, stored: Experiment | None = None) -> None:
        """A plan that the store does not have still routes, but nothing is counted."""
        self.plan = plan
        self.id = stored.id if stored else None
        self.cells = {arm: f"{len(stored.phases) - 1}:{arm}" for arm in plan.arms} if stored else {}
        self.wait = stored.goal.wait if stored else 0
        self.keeps_shown = bool(stored and stored.goal.metric == "hit")
        phases = stored.phases if stored else []
        first = max((number for number, phase in enumerate(phases) if not phase.moves), default=0)
        self._moves = {
            number: Move.between(_weights(phases[number - 1].arms), _weights(phases[number].arms))
            for number in range(first + 1, len(phases))
        }
        self._weights = _weights(phases[first].arms if self._moves else plan.arms)

    def arm_of(self, user_id: str | None) -> str:
        if user_id is None:
            return self.plan.control
        return after_moves(self.plan.name, choose_arm(self.plan.name, self._weights, user_id), self._moves, user_id)


def _weights(arms: dict[str, Arm]) -> dict[str, float]:
    return {name: arm.weight for name, arm in arms.items()}
