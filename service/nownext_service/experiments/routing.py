"""The experiment in the form that the request path needs."""

from nownext_service.deployment.document import Experiment
from nownext_service.deployment.plan import Plan
from nownext_service.experiments.arms import choose_arm


class Routing:
    """Gives each user their arm of the running experiment."""

    def __init__(self, plan: Plan, stored: Experiment | None = None) -> None:
        """A plan that the store does not have still routes, but nothing is counted."""
        self.plan = plan
        self.id = stored.id if stored else None
        self.cells = {arm: f"{len(stored.phases) - 1}:{arm}" for arm in plan.arms} if stored else {}
        self.wait = stored.goal.wait if stored else 0
        self.keeps_shown = bool(stored and stored.goal.metric == "hit")
        self._weights = {name: arm.weight for name, arm in plan.arms.items()}

    def arm_of(self, user_id: str | None) -> str:
        return self.plan.control if user_id is None else choose_arm(self.plan.name, self._weights, user_id)
