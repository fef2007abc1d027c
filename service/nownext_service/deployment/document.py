"""What all replicas agree to serve: the wanted models and the experiments. It is one document in the store."""

import hashlib
import secrets
from collections.abc import Callable

from pydantic import BaseModel

from nownext_core.api.models import FROM_FLAG
from nownext_core.api.plans import Goal, Plan, shares
from nownext_core.data.times import now
from nownext_service import limits
from nownext_service.deployment.experiment import Experiment, Swap
from nownext_service.deployment.flags import Flags
from nownext_service.errors import ApiError
from nownext_service.store.base import Store

DOCUMENT = "deployment"
_ROLLBACKS_KEPT = 3


class Version(BaseModel):
    """A bundle."""

    bundle: str  # A folder's name in --models-dir.
    version: str | None  # None if its manifest was unreadable.


class Wanted(Version):
    """The bundle that a swap or a rollback asked for."""

    listed: bool = False  # Whether a worker has loaded it. It is then among the experiment's swaps.
    replaces: Version | None = None  # What serves until then. None after a rollback.
    before: list[Version] = []  # The rollback list, oldest first.
    overrides: list[str] = []  # The versions from --model that ran when it was asked for. Any other one beats it.
    undoes: Version | None = None  # What the rollback that asked for it went back from.
    displaced: "Wanted | None" = None  # The swap that a changed --model beat. It returns with the earlier --model.

    @property
    def target(self) -> Version:
        return Version(bundle=self.bundle, version=self.version)

    @property
    def last_good(self) -> Version | None:
        """The bundle for a worker that cannot load this one."""
        return self.replaces or next(reversed(self.before), None)

    def beats(self, flag_version: str) -> bool:
        return self.bundle != FROM_FLAG and (not self.overrides or flag_version in self.overrides)

    def once_loaded(self) -> "Wanted":
        """Return it as it is after the swap has worked. Only then does the rollback list change."""
        served = [*self.before, *filter(None, [self.replaces])]
        newest_first: dict[str | None, Version] = {}
        for earlier in reversed(served):
            if earlier.version != self.version:
                newest_first.setdefault(earlier.version, earlier)
        before = list(newest_first.values())[:_ROLLBACKS_KEPT][::-1]
        return self.model_copy(update={"listed": True, "replaces": None, "before": before})


def model_tag(wanted: Wanted | None) -> str:
    """Return a hash of the bundle that a model is to serve. None is the one from --model."""
    return hashlib.sha256(wanted.target.model_dump_json().encode() if wanted else b"").hexdigest()[:16]


class Deployment(BaseModel):
    """The wanted models, and the experiments."""

    models: dict[str, Wanted | None] = {}  # These override --model. None is unloaded.
    experiments: list[Experiment] = []  # The running one is last.
    plan_revision: int = 0
    from_flags: bool = True  # Until the first PUT /experiment, the flags of `serve` say what the arms are.
    flags: list[Flags] = []  # Those of the running servers, oldest first. The first are in force.
    dropped: list[str] = []  # Ids of experiments whose data is yet to be deleted.

    @property
    def running(self) -> Experiment | None:
        return self.experiments[-1] if self.experiments else None

    def named(self, name: str) -> Experiment | None:
        return next((experiment for experiment in self.experiments if experiment.name == name), None)

    def serving(self, name: str) -> Version | None:
        """Return the last bundle of this model that is known to have loaded."""
        if name in self.models:
            wanted = self.models[name]
            return wanted and (wanted.target if wanted.listed or wanted.undoes else wanted.replaces)
        version = self.flags[0].versions.get(name) if self.flags else None
        version = version or (self.running.versions.get(name) if self.running else None)
        return Version(bundle=FROM_FLAG, version=version) if version else None

    def list_flags(self, running: Flags, gone: list[Flags]) -> None:
        """Add a running server's flags, and remove those of servers that have stopped."""
        in_force = self.flags[:1]
        self.flags = [flags for flags in self.flags if flags not in gone]
        if running not in self.flags:
            self.flags.append(running)
        if self.flags[:1] != in_force:
            self.seed(self.flags[0].plan(), self.flags[0].versions)

    def seed(self, plan: Plan, versions: dict[str, str]) -> None:
        """Put the arms and the model versions of a server's flags in force."""
        if self.from_flags:
            self.models = {name: wanted for name, wanted in self.models.items() if wanted or name not in versions}
            self.follow(plan)
        for name, version in versions.items():
            if wanted := self.models.get(name):
                if wanted.beats(version):
                    wanted.overrides = wanted.overrides or [version]
                    continue
                if wanted.displaced and wanted.displaced.beats(version):
                    self.models[name] = wanted.displaced.model_copy(update={"listed": False})
                    continue
                if wanted.target != Version(bundle=FROM_FLAG, version=version):
                    self._go_by_flag(name, wanted, version)
            running = self.running
            is_unloaded = name in self.models and self.models[name] is None
            if running and not is_unloaded and running.versions.setdefault(name, version) != version:
                running.note(Swap(time=now(), model=name, bundle=FROM_FLAG, version=version))

    def _go_by_flag(self, name: str, wanted: Wanted, version: str) -> None:
        """Let a changed --model take a swap's place. No rollback can reach the bundle of the earlier flag."""
        served = [*wanted.before, wanted.target if wanted.listed else wanted.replaces]
        before = [earlier for earlier in served if earlier and earlier.bundle != FROM_FLAG]
        displaced = wanted.displaced if wanted.bundle == FROM_FLAG else wanted
        self.models[name] = Wanted(bundle=FROM_FLAG, version=version, before=before, displaced=displaced).once_loaded()

    def follow(self, plan: Plan) -> None:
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
        if plan.goal and not plan.goal.is_same_as(experiment.goal):
            raise ApiError(409, "goal_changed", "An experiment keeps its goal. Give the new one a new name.", "goal")
        if has_external_arm and experiment.goal.metric == "hit":
            detail = (
                "What an external arm shows is unknown, so it needs an experiment whose goal.metric is event or value."
            )
            raise ApiError(422, "invalid_request", detail, "goal.metric")
        if experiment is not self.running or shares(plan.arms) != shares(experiment.arms):
            experiment.require_room_for_phase()
            experiment.begin_phase(plan.arms)
        for name in plan.models():
            if (serving := self.serving(name)) and serving.version:
                experiment.versions.setdefault(name, serving.version)
        if self.running:
            self.running.ended = now()
        experiment.arms, experiment.control, experiment.shadow = plan.arms, plan.control, plan.shadow
        experiment.ended = None
        self.experiments = [*(other for other in self.experiments if other is not experiment), experiment]
        self.plan_revision += self.model_dump() != before

    def _make_room_for(self, plan: Plan) -> Plan:
        """A user has one outcome in an experiment, so a new comparison under an old name would count new users only."""
        old, arms = self.named(plan.name), shares(plan.arms)
        if old is None or arms == shares(old.arms):
            return plan
        has_new_arm, is_full = bool(arms.keys() - old.arms.keys()), len(old.phases) >= limits.PHASES
        compared_nothing = not any(phase.compares for phase in old.phases)
        if (has_new_arm or is_full) and (self.from_flags or compared_nothing):
            old.name = f"{old.name[:55]}-{old.id}"
        return plan.model_copy(update={"goal": plan.goal or (None if old.goal == Goal() else old.goal)})

    def want(self, name: str, target: Version, serving: Version | None) -> None:
        """Ask for a swap. `serving` is what the caller has seen a worker serve, which may be a moment out of date."""
        before = []
        if old := self.models.get(name):
            if old.target == serving:
                old = old.once_loaded()
            serving = old.target if old.listed else old.replaces or serving
            before = old.before
        self.models[name] = Wanted(**dict(target), replaces=serving, before=before, overrides=self._flag_versions(name))

    def roll_back(self, name: str) -> Version:
        """Go back by one bundle, and return it. A swap that has not worked is only called off."""
        old = self.models.get(name)
        if not (old and (earlier := old.last_good)):
            raise ApiError(409, "no_earlier_bundle", "This model has no earlier bundle to go back to.")
        self.models[name] = Wanted(
            **dict(earlier),
            before=old.before if old.replaces else old.before[:-1],
            overrides=self._flag_versions(name),
            undoes=old.target,
        )
        return earlier

    def _flag_versions(self, name: str) -> list[str]:
        return [flags.versions[name] for flags in self.flags if name in flags.versions]

    def note_swap(self, swap: Swap) -> None:
        """Record that a worker has loaded this bundle."""
        wanted = self.models.get(swap.model)
        if wanted and not wanted.listed and wanted.target == Version(bundle=swap.bundle, version=swap.version):
            self.models[swap.model] = wanted.once_loaded()
            if self.running and self.running.versions.get(swap.model) != swap.version:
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
