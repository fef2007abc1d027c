"""Storing scenarios."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response

from nownext_core.recommend.scenarios import Scenario, with_scenario
from nownext_service.deployment.scenarios import Scenarios, change_scenarios
from nownext_service.errors import ApiError
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import json_reply, worker_of
from nownext_service.http.schemas import DeletedReply, ScenariosReply
from nownext_service.worker.worker import Worker

router = APIRouter(responses=documented(401, 403, 404, 409, 413, 422, 429, 503))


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
    """A scenario's fields."""
    catalogue = worker_of(request).catalogue
    await catalogue.refresh()
    if name not in catalogue.scenarios:
        raise ApiError(404, "unknown_scenario", "There is no such scenario.")
    return json_reply(catalogue.scenarios[name].as_json())


@router.put("/scenarios/{name}", response_model=Scenario, openapi_extra=needs(Key.ADMIN))
async def put_scenario(name: str, scenario: Scenario, request: Request) -> Response:
    """Store request fields under a name. The attributes and sets that they name must exist."""
    worker = worker_of(request)
    await worker.catalogue.refresh()
    for runner in worker.registry.runners.values():
        scenario.require_fitting(runner.recommender.selector)
    await _change(worker, partial(with_scenario, name=name, scenario=scenario))
    return json_reply(scenario.as_json())


@router.delete("/scenarios/{name}", openapi_extra=needs(Key.ADMIN))
async def delete_scenario(name: str, request: Request) -> DeletedReply:
    """Delete a scenario, unless an arm of the running experiment names it."""
    worker = worker_of(request)
    await worker.deployment.refresh()
    await worker.catalogue.refresh()
    if (running := worker.deployment.current.running) and any(arm.scenario == name for arm in running.arms.values()):
        raise ApiError(409, "scenario_in_use", "An arm of the running experiment names it. Change that first.")
    deleted = name in worker.catalogue.scenarios
    await _change(worker, lambda scenarios: {other: scenarios[other] for other in scenarios if other != name})
    return DeletedReply(deleted=deleted)


async def _change(worker: Worker, change: Callable[[Scenarios], Scenarios]) -> None:
    await worker.link.call(lambda: change_scenarios(worker.link.store, change))
    await worker.catalogue.refresh()
