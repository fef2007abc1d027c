"""What the routes share."""

from fastapi import Request, Response
from pydantic_core import to_json

from nownext_service.errors import ApiError
from nownext_service.models.runner import Runner
from nownext_service.worker.worker import Worker


def worker_of(request: Request) -> Worker:
    # Not a FastAPI dependency, as solving one costs time on every request.
    worker: Worker = request.app.state.worker
    return worker


def runner_named(worker: Worker, name: str) -> Runner:
    if name not in worker.registry.runners:
        raise ApiError(
            404, "unknown_model", f"No such model is loaded. There are: {', '.join(worker.registry.runners)}.", "model"
        )
    return worker.registry.runners[name]


def default_runner(worker: Worker) -> Runner:
    """The control arm's, for requests that have no user."""
    return runner_named(worker, next(iter(worker.deployment.routing.plan.models() or worker.registry.runners), ""))


def json_reply(content: object) -> Response:
    """For replies that we build ourselves, which need no second validation."""
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")
