"""Running experiments, and reading their results."""

import hashlib
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nownext_core.api.experiments import ExperimentsReply, ListedExperiment, Report, UserArm
from nownext_core.api.histories import AnyUser
from nownext_core.api.plans import Plan
from nownext_core.api.replies import DeletedReply
from nownext_core.data.events import is_placeholder
from nownext_core.data.times import format_time
from nownext_service import limits
from nownext_service.deployment.document import Deployment, read_deployment
from nownext_service.deployment.scenarios import Scenarios, change_experiment
from nownext_service.errors import ApiError
from nownext_service.experiments.attribution import current_report
from nownext_service.http.conditions import IfMatch, IfNoneMatch, etag, require_match, require_no_match
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.worker.worker import Worker

router = APIRouter(responses=documented(401, 403, 404, 409, 413, 422, 429, 503))


@router.get("/experiment", openapi_extra=needs(Key.API))
async def get_experiment(request: Request, response: Response) -> Plan:
    """The running experiment, with an ETag."""
    worker = worker_of(request)
    await worker.deployment.refresh()
    plan = _running_plan(worker, worker.deployment.current)
    response.headers.update(etag(_tag_of(plan)))
    return plan


@router.put("/experiment", responses=documented(412), openapi_extra=needs(Key.ADMIN))
async def put_experiment(
    plan: Plan, request: Request, response: Response, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Plan:
    """A new name starts a new experiment. New weights under the same name start a new phase."""
    worker = worker_of(request)

    def change(deployment: Deployment, scenarios: Scenarios) -> None:
        tag = _tag_of(_running_plan(worker, deployment))
        require_match(if_match, tag)
        require_no_match(if_none_match, None if deployment.from_flags else tag)
        if plan.revision not in (None, deployment.plan_revision):
            raise ApiError(409, "stale_revision", "The experiment has changed. Read it again.", "revision")
        _require_scenarios(plan, scenarios)
        if any(
            name not in worker.registry.runners or deployment.models.get(name, True) is None for name in plan.models()
        ):
            detail = "It names a model that is not loaded, or that a DELETE has unloaded. Use PUT /models/NAME."
            raise ApiError(422, "unknown_model", detail, "arms")
        most = max(limits.EXPERIMENTS, len(deployment.experiments))
        deployment.from_flags = False
        deployment.follow(plan)
        if len(deployment.experiments) > most:
            detail = f"There are {most} experiments. Remove one with DELETE /experiments/NAME."
            raise ApiError(409, "too_many_experiments", detail, "name")

    changed = await worker.link.call(lambda: change_experiment(worker.link.store, change))
    await worker.catalogue.try_refresh()
    await worker.deployment.refresh()
    stored = _running_plan(worker, changed)
    response.headers.update(etag(_tag_of(stored)))
    return stored


def _running_plan(worker: Worker, deployment: Deployment) -> Plan:
    return deployment.running.plan(deployment.plan_revision) if deployment.running else worker.deployment.routing.plan


def _tag_of(plan: Plan) -> str:
    return hashlib.sha256(plan.model_dump_json().encode()).hexdigest()[:16]


def _require_scenarios(plan: Plan, scenarios: Scenarios) -> None:
    for name, arm in plan.arms.items():
        if arm.scenario and arm.scenario not in scenarios:
            detail = f"There is no scenario {arm.scenario!r}. Use PUT /scenarios/NAME."
            raise ApiError(422, "unknown_scenario", detail, f"arms.{name}.scenario")


@router.get("/experiment/arm", openapi_extra=needs(Key.API))
async def get_arm(user: Annotated[AnyUser, Query()], request: Request) -> UserArm:
    """The arm that this user's next list would come from. Asking counts in no experiment."""
    routing = worker_of(request).deployment.routing
    name = routing.arm_of(None if user.user_id is None or is_placeholder(user.user_id) else user.user_id)
    arm = routing.plan.arms[name]
    return UserArm(experiment=routing.plan.name, arm=name, model=arm.model, scenario=arm.scenario)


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


@router.delete("/experiments/{name}", openapi_extra=needs(Key.ADMIN))
async def delete_experiment(name: str, request: Request) -> DeletedReply:
    """Delete an experiment that has ended, with its outcomes."""
    was_there = False

    def delete(deployment: Deployment) -> None:
        nonlocal was_there
        if experiment := deployment.named(name):
            if experiment is deployment.running:
                raise ApiError(409, "experiment_running", "This experiment is running. Start another first.")
            was_there = True
            deployment.experiments.remove(experiment)
            deployment.dropped.append(experiment.id)

    await worker_of(request).deployment.change(delete)
    return DeletedReply(deleted=was_there)


@router.get("/experiments/{name}/report", openapi_extra=needs(Key.ADMIN))
async def get_report(name: str, request: Request) -> Report:
    """Counts, lifts and a verdict. The intervals hold however often you look."""
    worker = worker_of(request)
    store = worker.link.store
    _, deployment = await worker.link.call(lambda: read_deployment(store))
    if (experiment := deployment.named(name)) is None:
        raise ApiError(404, "unknown_experiment", "There is no such experiment.")
    await worker.recorder.try_flush()
    return await worker.link.call(
        lambda: current_report(store, experiment, worker.registry.family_of, seconds=2), seconds=20
    )
