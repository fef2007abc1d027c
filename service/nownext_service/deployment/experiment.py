"""An experiment as it is stored: its plan, its phases, and the swaps that happened during it."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict

from nownext_core.api.plans import Arm, Goal, Plan, shares
from nownext_core.data.times import now
from nownext_service import limits
from nownext_service.errors import ApiError

_SWAPS_KEPT = 400


class Phase(BaseModel):
    """A period of an experiment with fixed weights, models and scenarios."""

    model_config = ConfigDict(extra="forbid")  # A document in an earlier form must fail, and not lose its scenarios.

    started: int
    arms: dict[str, Arm]
    moves: bool = False  # Whether users keep their arms from the phase before, as far as the new shares allow.
    scenario_tags: dict[str, str] = {}  # By name, a hash of each scenario that has users.

    @property
    def compares(self) -> bool:
        return len(shares(self.arms)) > 1

    def scenario_names(self) -> set[str]:
        return {arm.scenario for arm in self.arms.values() if arm.weight and arm.scenario}


class Swap(BaseModel):
    """A change of a model's bundle."""

    time: int
    model: str
    bundle: str
    version: str


class Experiment(BaseModel):
    """An experiment as it is stored, with its phases and swaps."""

    id: str  # Of its data in the store. A name can be used again after its data has gone.
    name: str
    arms: dict[str, Arm]
    control: str
    goal: Goal
    shadow: list[str] = []
    phases: list[Phase]
    swaps: list[Swap] = []
    versions: dict[str, str] = {}  # The last that was seen of each model.
    ended: int | None = None

    def note(self, swap: Swap) -> None:
        self.versions[swap.model] = swap.version
        if swap.model in self.plan().models():
            self.swaps = [*self.swaps, swap][-_SWAPS_KEPT:]

    def begin_phase(self, arms: dict[str, Arm]) -> None:
        # Between two arms, the first phase's hash already moves no more users than it must.
        moves = any(last.moves or len(shares(last.arms) | shares(arms)) > 2 for last in self.phases[-1:])
        self.phases.append(Phase(started=now(), arms=arms, moves=moves))

    def require_room_for_phase(self) -> None:
        if len(self.phases) >= limits.PHASES:
            detail = f"The experiment has had {limits.PHASES} phases. Give it a new name."
            raise ApiError(409, "too_many_phases", detail)

    def note_scenarios(self, tags: Mapping[str, str]) -> None:
        """Begin a phase if an arm's scenario has been edited. `tags` are those of the stored scenarios."""
        last = self.phases[-1]
        present = {name: tags[name] for name in sorted(last.scenario_names()) if name in tags}
        for phase in self.phases:
            for name in phase.scenario_names() & present.keys():
                phase.scenario_tags.setdefault(name, present[name])
        if last.compares and not present.items() <= last.scenario_tags.items():
            self.begin_phase(self.arms)
        self.phases[-1].scenario_tags |= present

    def plan(self, revision: int | None = None) -> Plan:
        return Plan.model_construct(
            name=self.name, arms=self.arms, control=self.control, goal=self.goal, shadow=self.shadow, revision=revision
        )
