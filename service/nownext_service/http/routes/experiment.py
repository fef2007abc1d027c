"""Running experiments, and reading their results."""

from fastapi import APIRouter, Request

from nownext_core.data.times import format_time
from nownext_service.deployment.document import Deployment, read_deployment
from nownext_service.deployment.plan import Plan
from nownext_service.errors import ApiError
from nownext_service.experiments.attribution import current_report
from nownext_service.experiments.replies import ExperimentsReply, ListedExperiment, Report
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.worker.worker import Worker

router = APIRouter(responses=documented(401, 403, 404, 409, 413, 422, 429, 503))


@router.get("/experiment", openapi_extra=needs(Key.API))
async def get_experiment(request: Request) -> Plan:
    """The running experiment."""
    worker = worker_of(request)
    await worker.deployment.refresh()
    current = worker.deployment.current
    return current.running.plan(current.plan_revision) if current.running else worker.deployment.routing.plan


@router.put("/experiment", openapi_extra=needs(Key.ADMIN))
async def put_experiment(plan: Plan, request: Request) -> Plan:
    """A new name starts a new experiment. New weights under the same name start a new phase."""
    worker = worker_of(request)
    await _require_scenarios(worker, plan)
    old_workers = await worker.link.call(worker.link.store.has_older_workers)
    if old_workers and any(arm.scenario for arm in plan.arms.values()):
        raise ApiError(409, "older_workers", "Workers of nownext 0.1 use this store, and know no scenarios.", "arms")
    if old_workers and plan.goal and plan.goal.metric == "value":
        raise ApiError(409, "older_workers", "Workers of nownext 0.1 use this store, and know no values.", "goal")

    def change(deployment: Deployment) -> None:
        if plan.revision not in (None, deployment.plan_revision):
            raise ApiError(409, "stale_revision", "The experiment has changed. Read it again.", "revision")
        if any(
            name not in worker.registry.runners or deployment.models.get(name, True) is None for name in plan.models()
        ):
            detail = "It names a model that is not loaded, or that a DELETE has unloaded. Use PUT /models/NAME."
            raise ApiError(422, "unknown_model", detail, "arms")
        deployment.from_flags = False
        deployment.follow(plan, old_workers)

    changed = await worker.deployment.change(change)
    return changed.experiments[-1].plan(changed.plan_revision)


async def _require_scenarios(worker: Worker, plan: Plan) -> None:
    if not (named := {name: arm.scenario for name, arm in plan.arms.items() if arm.scenario}):
        return
    await worker.catalogue.refresh()
    for name, scenario in named.items():
        if scenario not in worker.catalogue.scenarios:
            detail = f"There is no scenario {scenario!r}. Use PUT /scenarios/NAME."
            raise ApiError(422, "unknown_scenario", detail, f"arms.{name}.scenario")


@router.get("/experiments", openapi_extra=needs(Key.API))
async def list_experiments(request: Request) -> ExperimentsReply:
    """The stored experiments, newest first."""
    link = worker_of(request).link
    _, deployment = await link.call(lambda: read_deployment(link.store))
    listed = (
        ListedExperiment(
            **{name: getattr(stored, name) for name in ("name", "control", "goal", "arms")},
            running=stored.ended is None,
            started=format_time(stored.phases[0].started),
            ended=format_time(stored.ended) if stored.ended else None,
        )
        for stored in reversed(deployment.experiments)
    )
    return ExperimentsReply(experiments=list(listed))


@router.get("/experiments/{name}/report", openapi_extra=needs(Key.ADMIN))
async def get_report(name: str, request: Request) -> Report:
    """Counts, lifts and a verdict. The intervals hold however often you look."""
    worker = worker_of(request)
    store = worker.link.store
    _, deployment = await worker.link.call(lambda: read_deployment(store))
    if (experiment := deployment.named(name)) is None:
        raise ApiError(404, "unknown_experiment", "There is no such experiment.")
    await worker.recorder.try_flush()
    return await worker.link.call(lambda: current_report(store, experiment, seconds=2), seconds=20)
