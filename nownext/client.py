"""The Python client, sync and async. `calls.py` describes each call."""

import asyncio
import inspect
import itertools
import time
from collections.abc import Callable, Coroutine
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, Self, get_args

import httpx

from nownext import calls
from nownext.exchange import Call, Outcome, Result, ServiceError, pause_before_retry
from nownext.keywords import Function, keywords_of
from nownext_core.api.models import RollbackRequest

__all__ = ["AsyncClient", "Client", "ServiceError"]
_LOCAL = "http://127.0.0.1:8000"

Arguments = ParamSpec("Arguments")


def _sync(call: Callable[Arguments, Call[Result]]) -> Callable[Concatenate["Client", Arguments], Result]:
    """Make the method of Client that sends this call."""

    def method(self: "Client", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self._send(call(*args, **kwargs))

    return _described_as(call, method)


def _async(
    call: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate["AsyncClient", Arguments], Coroutine[Any, Any, Result]]:
    """Make the method of AsyncClient that sends this call."""

    async def method(self: "AsyncClient", /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return await self._send(call(*args, **kwargs))

    return _described_as(call, method)


def _described_as(call: Callable[..., Call[Any]], method: Function) -> Function:
    """Give a method the call's name, docstring, parameters and result, for `help`."""
    signature = inspect.signature(call)
    parameters = [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD), *signature.parameters.values()]
    (result,) = get_args(signature.return_annotation)
    update_wrapper(method, call)
    method.__signature__ = inspect.Signature(parameters, return_annotation=result)  # type: ignore[attr-defined]
    return method


def _http_options(url: str, key: str | None, timeout: float) -> dict[str, Any]:
    headers = {"Authorization": f"Bearer {key.strip()}"} if key else {}  # A key from a file ends with a line break.
    return {"base_url": url, "timeout": timeout, "headers": headers}


class Client:
    """Calls a nownext service over HTTP. A failure raises ServiceError.

    The timeout, in seconds, is for each attempt. No answer, 429, 502, 503 and 504 are tried `retries` more times.
    """

    def __init__(self, url: str = _LOCAL, *, key: str | None = None, timeout: float = 3.0, retries: int = 2) -> None:
        self._http = httpx.Client(**_http_options(url, key, timeout))
        self._retries = retries

    recommend = _sync(calls.recommend)
    similar = _sync(calls.similar)
    complements = _sync(calls.complements)
    add_events = _sync(calls.add_events)
    arrivals = _sync(calls.arrivals)
    history = _sync(calls.history)
    erase = _sync(calls.erase)
    merge_users = _sync(calls.merge_users)
    users = _sync(calls.users)
    user_data = _sync(calls.user_data)
    put_items = _sync(calls.put_items)
    search_items = _sync(calls.search_items)
    attributes = _sync(calls.attributes)
    attribute_values = _sync(calls.attribute_values)
    put_item_set = _sync(calls.put_item_set)
    item_set = _sync(calls.item_set)
    item_sets = _sync(calls.item_sets)
    delete_item_set = _sync(calls.delete_item_set)
    put_scenario = _sync(calls.put_scenario)
    scenario = _sync(calls.scenario)
    scenarios = _sync(calls.scenarios)
    delete_scenario = _sync(calls.delete_scenario)
    put_experiment = _sync(calls.put_experiment)
    experiment = _sync(calls.experiment)
    arm = _sync(calls.arm)
    experiments = _sync(calls.experiments)
    report = _sync(calls.report)
    delete_experiment = _sync(calls.delete_experiment)
    models = _sync(calls.models)
    bundles = _sync(calls.bundles)
    put_model = _sync(calls.put_model)
    delete_model = _sync(calls.delete_model)
    quality = _sync(calls.quality)
    placements = _sync(calls.placements)
    health = _sync(calls.health)
    readiness = _sync(calls.readiness)

    @keywords_of(RollbackRequest)
    def rollback(self, name: str, *, from_version: str | None = None, **fields: Any) -> None:
        """Go back by one bundle, however many attempts that takes."""
        self._send(calls.rollback(name, from_version, self.models(), fields))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[Result]) -> Result:
        for attempt in itertools.count():
            try:
                outcome: Outcome = self._http.send(call.request(self._http))
            except httpx.TransportError as error:
                outcome = error
            if (pause := pause_before_retry(outcome, attempt, self._retries)) is None:
                break
            time.sleep(pause)
        return call.result(outcome)


class AsyncClient:
    """The same as Client, for asyncio."""

    def __init__(self, url: str = _LOCAL, *, key: str | None = None, timeout: float = 3.0, retries: int = 2) -> None:
        self._http = httpx.AsyncClient(**_http_options(url, key, timeout))
        self._retries = retries

    recommend = _async(calls.recommend)
    similar = _async(calls.similar)
    complements = _async(calls.complements)
    add_events = _async(calls.add_events)
    arrivals = _async(calls.arrivals)
    history = _async(calls.history)
    erase = _async(calls.erase)
    merge_users = _async(calls.merge_users)
    users = _async(calls.users)
    user_data = _async(calls.user_data)
    put_items = _async(calls.put_items)
    search_items = _async(calls.search_items)
    attributes = _async(calls.attributes)
    attribute_values = _async(calls.attribute_values)
    put_item_set = _async(calls.put_item_set)
    item_set = _async(calls.item_set)
    item_sets = _async(calls.item_sets)
    delete_item_set = _async(calls.delete_item_set)
    put_scenario = _async(calls.put_scenario)
    scenario = _async(calls.scenario)
    scenarios = _async(calls.scenarios)
    delete_scenario = _async(calls.delete_scenario)
    put_experiment = _async(calls.put_experiment)
    experiment = _async(calls.experiment)
    arm = _async(calls.arm)
    experiments = _async(calls.experiments)
    report = _async(calls.report)
    delete_experiment = _async(calls.delete_experiment)
    models = _async(calls.models)
    bundles = _async(calls.bundles)
    put_model = _async(calls.put_model)
    delete_model = _async(calls.delete_model)
    quality = _async(calls.quality)
    placements = _async(calls.placements)
    health = _async(calls.health)
    readiness = _async(calls.readiness)

    @keywords_of(RollbackRequest)
    async def rollback(self, name: str, *, from_version: str | None = None, **fields: Any) -> None:
        """Go back by one bundle, however many attempts that takes."""
        await self._send(calls.rollback(name, from_version, await self.models(), fields))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: Call[Result]) -> Result:
        try:
            return await self._send_with_retries(call)
        except asyncio.CancelledError:  # As by the caller's own timeout. The service may have got the call.
            call.on_failure()
            raise

    async def _send_with_retries(self, call: Call[Result]) -> Result:
        for attempt in itertools.count():
            try:
                outcome: Outcome = await self._http.send(call.request(self._http))
            except httpx.TransportError as error:
                outcome = error
            if (pause := pause_before_retry(outcome, attempt, self._retries)) is None:
                break
            await asyncio.sleep(pause)
        return call.result(outcome)
