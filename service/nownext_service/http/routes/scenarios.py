"""Storing scenarios."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response

from nownext_core.api.options import Scenario, ScenariosReply
from nownext_core.api.replies import DeletedReply
from nownext_core.recommend.rules import require_fitting
from nownext_core.recommend.scenarios import with_scenario
from nownext_service.deployment.document import Deployment
from nownext_service.deployment.scenarios import Scenarios, change_experiment, change_scenarios, tag_of
from nownext_service.errors import ApiError
from nownext_service.http.conditions import IfMatch, IfNoneMatch, etag, require_match, require_no_match
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.large_bodies import LargeBodyRoute
from nownext_service.http.routes.common import json_reply, worker_of
from nownext_service.turns import aside
from nownext_service.worker.worker import Worker

router = APIRouter(route_class=LargeBodyRoute, responses=documented(401, 403, 404, 409, 413, 422, 429, 503))


@router.get("/scenarios", response_model=ScenariosReply, openapi_extra=needs(Key.API))
async def list_scenarios(request: Request) -> Response:
    """Every scenario, by name."""
    catalogue = worker_of(request).catalogue
    await catalogue.refresh()
    return json_reply(
        {"scenarios": {name: catalogue.scenarios[name].as_json() for name in sorted(catalogue.scenarios)}}
    )


@router.get("/scenarios/{name}", response_model=Scenario, openapi_extra=needs(Key.API))
async def get_scenario(name: str, request: Request) -> Response:
    """A scenario's fields, with an ETag."""
    catalogue = worker_of(request).catalogue
    await catalogue.refresh()
    if name not in catalogue.scenarios:
        raise ApiError(404, "unknown_scenario", "There is no such scenario.")
    return _reply_with(catalogue.scenarios[name])


@router.put("/scenarios/{name}", response_model=Scenario, responses=documented(412), openapi_extra=needs(Key.ADMIN))
async def put_scenario(
    name: str, scenario: Scenario, request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Response:
    """Store request fields under a name. The attributes and sets that they name must exist.

    If an arm of the running experiment has this scenario, an edit starts a new phase.
    """
    worker = worker_of(request)
    await worker.catalogue.refresh()
    await worker.deployment.refresh()
    for runner in list(worker.registry.runners.values()):
        await aside(partial(require_fitting, scenario, runner.recommender.model.selector))
    running = worker.deployment.current.running

    def put(scenarios: Scenarios) -> Scenarios:
        tag = _stored_tag(scenarios, name)
        require_match(if_match, tag)
        require_no_match(if_none_match, tag)
        is_compared = running and running.phases[-1].compares and name in running.phases[-1].scenario_names()
        if running and is_compared and tag != tag_of(scenario):
            running.require_room_for_phase()
        return with_scenario(scenarios, name, scenario)

    await _change(worker, put)
    await worker.deployment.follow_scenarios(worker.catalogue.scenarios)
    return _reply_with(scenario)


@router.delete("/scenarios/{name}", responses=documented(412), openapi_extra=needs(Key.ADMIN))
async def delete_scenario(name: str, request: Request, if_match: IfMatch = None) -> DeletedReply:
    """Delete a scenario, unless an arm of the running experiment names it."""
    worker = worker_of(request)
    deleted: Scenarios = {}

    def require_unused(deployment: Deployment, _: object = None) -> None:
        if deployment.running and any(arm.scenario == name for arm in deployment.running.arms.values()):
            raise ApiError(409, "scenario_in_use", "An arm of the running experiment names it. Change that first.")

    def delete(scenarios: Scenarios) -> Scenarios:
        require_match(if_match, _stored_tag(scenarios, name))
        if name in scenarios:
            deleted[name] = scenarios.pop(name)
        return scenarios

    await worker.deployment.refresh()
    require_unused(worker.deployment.current)
    await _change(worker, delete)
    try:
        await worker.link.call(lambda: change_experiment(worker.link.store, require_unused))
    except ApiError:  # An experiment has begun to use it in the meantime.
        await _change(worker, lambda scenarios: deleted | scenarios)
        raise
    return DeletedReply(deleted=bool(deleted))


def _stored_tag(scenarios: Scenarios, name: str) -> str | None:
    return tag_of(scenarios[name]) if name in scenarios else None


def _reply_with(scenario: Scenario) -> Response:
    reply = json_reply(scenario.as_json())
    reply.headers.update(etag(tag_of(scenario)))
    return reply


async def _change(worker: Worker, change: Callable[[Scenarios], Scenarios]) -> None:
    await worker.link.call(lambda: change_scenarios(worker.link.store, change))
    await worker.catalogue.refresh()
