"""What all replicas agree to serve: the wanted models and the experiments. It is one document in the store.

The first release drops fields that it does not know when it rewrites this document. So put new things in documents of
their own. Arms' scenarios, the goal `value` and `Phase.moves` are exceptions: they are not used while workers of that
release run. It also drops `Wanted.before`, and then a rollback has only `last_good`.
"""

import secrets
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from nownext_core.data.times import now
from nownext_service import limits
from nownext_service.deployment.plan import Arm, Goal, Plan, shares
from nownext_service.errors import ApiError
from nownext_service.store.base import Store

DOCUMENT = "deployment"
FROM_FLAG = "--model"  # Stands for a bundle's name, where it is the one that the server was started with.
_SWAPS_KEPT, _ROLLBACKS_KEPT = 400, 3


class Version(BaseModel):
    """A bundle."""

    bundle: str  # A folder's name in --models-dir.
    version: str | None  # None if its manifest was unreadable.


class Wanted(Version):
    """The bundle that PUT /models asked for."""

    last_good: Version | None = None  # For a worker that starts while this one is broken.
    before: list[Version] = []  # Those that served before it, oldest first.
    listed: bool = False  # Among the experiment's swaps.


class _WithArms(BaseModel):
    """The first release refuses an arm with a field that it does not know, so scenarios are stored beside them."""

    arms: dict[str, Arm]

    @model_serializer(mode="wrap")
    def _scenarios_apart(self, dump: SerializerFunctionWrapHandler) -> Any:
        fields = dump(self)
        scenarios = {name: arm.pop("scenario") for name, arm in fields["arms"].items() if "scenario" in arm}
        return {**fields, "scenarios": scenarios} if scenarios else fields

    @model_validator(mode="before")
    @classmethod
    def _scenarios_in_place(cls, fields: Any) -> Any:
        for name, scenario in fields.get("scenarios", {}).items():
            fields["arms"][name]["scenario"] = scenario
        return fields


class Phase(_WithArms):
    """A period of an experiment with fixed weights, models and scenarios."""

    started: int
    # Whether users keep their arms from the phase before, as far as the new shares allow.
    moves: bool = Field(default=False, exclude_if=lambda moves: not moves)


class Swap(BaseModel):
    """A change of a model's bundle."""

    time: int
    model: str
    bundle: str
    version: str


class Experiment(_WithArms):
    """An experiment as it is stored, with its phases and swaps."""

    id: str  # Of its data in the store. A name can be used again after its data has gone.
    name: str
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

    def plan(self, revision: int | None = None) -> Plan:
        return Plan.model_construct(
            name=self.name, arms=self.arms, control=self.control, goal=self.goal, shadow=self.shadow, revision=revision
        )


class Deployment(BaseModel):
    """The wanted models, and the experiments."""

    models: dict[str, Wanted | None] = {}  # These override --model. None is unloaded.
    experiments: list[Experiment] = []  # The running one is last.
    plan_revision: int = 0
    from_flags: bool = True  # Until the first PUT /experiment, the flags of `serve` say what the arms are.
    dropped: list[str] = []  # Ids of experiments whose data is yet to be deleted.

    @property
    def running(self) -> Experiment | None:
        return self.experiments[-1] if self.experiments else None

    def named(self, name: str) -> Experiment | None:
        return next((experiment for experiment in self.experiments if experiment.name == name), None)

    def seed(self, plan: Plan, versions: dict[str, str], old_workers: bool = False) -> None:
        """A worker starts, with these arms and model versions from its flags."""
        if self.from_flags:
            self.models = {name: wanted for name, wanted in self.models.items() if wanted or name not in versions}
            self.follow(plan, old_workers)
        for model, version in versions.items():
            if (wanted := self.models.get(model)) and wanted.bundle == FROM_FLAG and wanted.version != version:
                del self.models[model]  # After a rollback to --model, that flag says what serves.
            running = self.running
            if running and model not in self.models and running.versions.setdefault(model, version) != version:
                running.note(Swap(time=now(), model=model, bundle=FROM_FLAG, version=version))

    def follow(self, plan: Plan, old_workers: bool = False) -> None:
        """Start an experiment, change the running one, or take up an earlier one again."""
        before = self.model_dump()
        plan = self._make_room_for(plan)
        has_external_arm = any(arm.model is None for arm in plan.arms.values())
        experiment = self.named(plan.name) or Experiment(
            id=secrets.token_hex(4),
            name=plan.name,
            control=plan.control,
            goal=plan.goal or Goal(metric="event" if has_external_arm else "hit"),
            arms=plan.arms,
            phases=[],
        )
        if plan.goal not in (None, experiment.goal):
            raise ApiError(409, "goal_changed", "An experiment keeps its goal. Give the new one a new name.", "goal")
        if has_external_arm and experiment.goal.metric == "hit":
            detail = (
                "What an external arm shows is unknown, so it needs an experiment whose goal.metric is event or value."
            )
            raise ApiError(422, "invalid_request", detail, "goal.metric")
        if experiment is not self.running or shares(plan.arms) != shares(experiment.arms):
            if len(experiment.phases) >= limits.PHASES:
                raise ApiError(409, "too_many_phases", f"It has had {limits.PHASES} phases. Give it a new name.")
            # Between two arms, the first phase's hash already moves no more users than it must.
            moves = any(p.moves or len(shares(p.arms) | shares(plan.arms)) > 2 for p in experiment.phases[-1:])
            experiment.phases.append(Phase(started=now(), arms=plan.arms, moves=moves and not old_workers))
        if self.running:
            self.running.ended = now()
        experiment.arms, experiment.control, experiment.shadow = plan.arms, plan.control, plan.shadow
        experiment.ended = None
        self.experiments = [*(other for other in self.experiments if other is not experiment), experiment]
        self.dropped += [old.id for old in self.experiments[: -limits.EXPERIMENTS]]
        self.experiments = self.experiments[-limits.EXPERIMENTS :]
        self.plan_revision += self.model_dump() != before

    def _make_room_for(self, plan: Plan) -> Plan:
        """A user has one outcome in an experiment, so a new comparison under an old name would count new users only."""
        old, arms = self.named(plan.name), shares(plan.arms)
        if old is None or arms == shares(old.arms):
            return plan
        has_new_arm, is_full = bool(arms.keys() - old.arms.keys()), len(old.phases) >= limits.PHASES
        compared_nothing = all(len(shares(phase.arms)) == 1 for phase in old.phases)
        if (has_new_arm or is_full) and (self.from_flags or compared_nothing):
            old.name = f"{old.name[:55]}-{old.id}"
        return plan.model_copy(update={"goal": plan.goal or (None if old.goal == Goal() else old.goal)})

    def want(self, name: str, target: Version, serving: Version | None) -> None:
        """`serving` is what the caller has seen a worker serve, which may be a moment out of date."""
        old = self.models.get(name)
        serving = Version(bundle=old.bundle, version=old.version) if old and old.listed else serving
        before = [*(old.before if old else ()), *filter(None, [serving])]
        distinct = {earlier.version: earlier for earlier in reversed(before) if earlier.version != target.version}
        last_good = serving if serving and serving.bundle != FROM_FLAG else None
        self.models[name] = Wanted(
            **dict(target), last_good=last_good, before=[*distinct.values()][:_ROLLBACKS_KEPT][::-1]
        )

    def roll_back(self, name: str) -> Version:
        old = self.models.get(name)
        if not (old and (before := old.before or [*filter(None, [old.last_good])])):
            raise ApiError(409, "no_earlier_bundle", "This model has no earlier bundle to go back to.")
        earlier = before[-2] if len(before) > 1 and before[-2].bundle != FROM_FLAG else None
        self.models[name] = Wanted(**dict(before[-1]), last_good=earlier, before=before[:-1])
        return before[-1]

    def note_swap(self, swap: Swap) -> None:
        wanted = self.models.get(swap.model)
        if wanted and wanted.version == swap.version and not wanted.listed:
            wanted.listed = True
            if self.running:
                self.running.note(swap)


async def read_deployment(store: Store) -> tuple[int, Deployment]:
    revision, text = await store.documents.read(DOCUMENT)
    return revision, Deployment.model_validate_json(text or "{}")


async def change_deployment(store: Store, change: Callable[[Deployment], None]) -> Deployment:
    """`change` runs again if another worker wrote first."""
    while True:
        revision, deployment = await read_deployment(store)
        before = deployment.model_dump_json()
        change(deployment)
        after = deployment.model_dump_json()
        if after == before or await store.documents.write(DOCUMENT, after, revision):
            return deployment
