"""The Python client, sync and async."""

import asyncio
import itertools
import time
from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack

import httpx

from nownext import calls
from nownext.calls import Call, Event, Filters, Id, Ids, Item, RecommendOptions, Reply, Scenario, SetChange
from nownext.replies import (
    Attribute,
    EventsResult,
    History,
    ModelStatus,
    Recommendations,
    ServiceError,
    SimilarItems,
    Swap,
    Tagged,
)

__all__ = ["AsyncClient", "Client", "ServiceError"]
_LOCAL = "http://127.0.0.1:8000"


def _http_options(url: str, key: str | None, timeout: float) -> dict[str, Any]:
    return {"base_url": url, "timeout": timeout, "headers": {"Authorization": f"Bearer {key}"} if key else {}}


class Client:
    """Calls a nownext service over HTTP. A failure raises ServiceError.

    The timeout, in seconds, is for each attempt. No answer, 429, 502, 503 and 504 are tried `retries` more times.
    """

    def __init__(self, url: str = _LOCAL, *, key: str | None = None, timeout: float = 3.0, retries: int = 2) -> None:
        self._http, self._retries = httpx.Client(**_http_options(url, key, timeout)), retries

    def recommend(self, user_id: Id | None = None, **options: Unpack[RecommendOptions]) -> Recommendations:
        return self._send(calls.recommend(user_id, options))

    def similar(self, item_id: Id, **options: Unpack[Filters]) -> SimilarItems:
        return self._send(calls.similar(item_id, options))

    def complements(self, item_ids: Ids, **options: Unpack[Filters]) -> SimilarItems:
        return self._send(calls.complements(item_ids, options))

    def add_events(self, events: Iterable[Event]) -> EventsResult:
        return self._send(calls.add_events(events))

    def history(self, user_id: Id) -> History:
        return self._send(calls.history(user_id))

    def erase(self, user_id: Id) -> None:
        self._send(calls.erase(user_id))

    def merge_users(self, from_user_id: Id, into_user_id: Id) -> None:
        self._send(calls.merge_users(from_user_id, into_user_id))

    def put_items(self, items: Iterable[Item]) -> None:
        self._send(calls.put_items(items))

    def attributes(self) -> list[Attribute]:
        return self._send(calls.attributes())

    def put_item_set(self, name: Id, items: Ids | None = None, **change: Unpack[SetChange]) -> None:
        self._send(calls.put_item_set(name, items, change))

    def item_set(self, name: Id) -> list[str]:
        return self._send(calls.item_set(name))

    def delete_item_set(self, name: Id) -> None:
        self._send(calls.delete_item_set(name))

    def put_scenario(
        self, name: str, *, if_match: str | None = None, if_absent: bool = False, **fields: Unpack[Scenario]
    ) -> None:
        self._send(calls.put_scenario(name, fields, if_match, if_absent=if_absent))

    def scenario(self, name: str) -> Tagged:
        return self._send(calls.scenario(name))

    def scenarios(self) -> dict[str, Scenario]:
        return self._send(calls.scenarios())

    def delete_scenario(self, name: str, *, if_match: str | None = None) -> None:
        self._send(calls.delete_scenario(name, if_match))

    def experiment(self) -> Tagged:
        return self._send(calls.experiment())

    def put_experiment(
        self, plan: Mapping[str, object], *, if_match: str | None = None, if_absent: bool = False
    ) -> None:
        self._send(calls.put_experiment(plan, if_match, if_absent=if_absent))

    def delete_experiment(self, name: str) -> None:
        self._send(calls.delete_experiment(name))

    def models(self) -> dict[str, ModelStatus]:
        return self._send(calls.models())

    def put_model(self, name: str, bundle: str) -> Swap:
        return self._send(calls.put_model(name, bundle))

    def rollback(self, name: str, *, from_version: str | None = None) -> None:
        """Go back by one bundle, however many attempts that takes."""
        self._send(calls.rollback(name, from_version, self.models()))

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _send(self, call: Call[Reply]) -> Reply:
        for attempt in itertools.count():
            try:
                outcome: httpx.Response | httpx.TransportError = self._http.send(call.request(self._http))
            except httpx.TransportError as error:
                outcome = error
            if (pause := calls.pause_before_retry(outcome, attempt, self._retries)) is None:
                break
            time.sleep(pause)
        return call.reply(outcome)


class AsyncClient:
    """The same as Client, for asyncio."""

    def __init__(self, url: str = _LOCAL, *, key: str | None = None, timeout: float = 3.0, retries: int = 2) -> None:
        self._http, self._retries = httpx.AsyncClient(**_http_options(url, key, timeout)), retries

    async def recommend(self, user_id: Id | None = None, **options: Unpack[RecommendOptions]) -> Recommendations:
        return await self._send(calls.recommend(user_id, options))

    async def similar(self, item_id: Id, **options: Unpack[Filters]) -> SimilarItems:
        return await self._send(calls.similar(item_id, options))

    async def complements(self, item_ids: Ids, **options: Unpack[Filters]) -> SimilarItems:
        return await self._send(calls.complements(item_ids, options))

    async def add_events(self, events: Iterable[Event]) -> EventsResult:
        return await self._send(calls.add_events(events))

    async def history(self, user_id: Id) -> History:
        return await self._send(calls.history(user_id))

    async def erase(self, user_id: Id) -> None:
        await self._send(calls.erase(user_id))

    async def merge_users(self, from_user_id: Id, into_user_id: Id) -> None:
        await self._send(calls.merge_users(from_user_id, into_user_id))

    async def put_items(self, items: Iterable[Item]) -> None:
        await self._send(calls.put_items(items))

    async def attributes(self) -> list[Attribute]:
        return await self._send(calls.attributes())

    async def put_item_set(self, name: Id, items: Ids | None = None, **change: Unpack[SetChange]) -> None:
        await self._send(calls.put_item_set(name, items, change))

    async def item_set(self, name: Id) -> list[str]:
        return await self._send(calls.item_set(name))

    async def delete_item_set(self, name: Id) -> None:
        await self._send(calls.delete_item_set(name))

    async def put_scenario(
        self, name: str, *, if_match: str | None = None, if_absent: bool = False, **fields: Unpack[Scenario]
    ) -> None:
        await self._send(calls.put_scenario(name, fields, if_match, if_absent=if_absent))

    async def scenario(self, name: str) -> Tagged:
        return await self._send(calls.scenario(name))

    async def scenarios(self) -> dict[str, Scenario]:
        return await self._send(calls.scenarios())

    async def delete_scenario(self, name: str, *, if_match: str | None = None) -> None:
        await self._send(calls.delete_scenario(name, if_match))

    async def experiment(self) -> Tagged:
        return await self._send(calls.experiment())

    async def put_experiment(
        self, plan: Mapping[str, object], *, if_match: str | None = None, if_absent: bool = False
    ) -> None:
        await self._send(calls.put_experiment(plan, if_match, if_absent=if_absent))

    async def delete_experiment(self, name: str) -> None:
        await self._send(calls.delete_experiment(name))

    async def models(self) -> dict[str, ModelStatus]:
        return await self._send(calls.models())

    async def put_model(self, name: str, bundle: str) -> Swap:
        return await self._send(calls.put_model(name, bundle))

    async def rollback(self, name: str, *, from_version: str | None = None) -> None:
        """Go back by one bundle, however many attempts that takes."""
        await self._send(calls.rollback(name, from_version, await self.models()))

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send(self, call: Call[Reply]) -> Reply:
        try:
            return await self._send_with_retries(call)
        except asyncio.CancelledError:  # As by the caller's own timeout. The service may have got the call.
            call.on_failure()
            raise

    async def _send_with_retries(self, call: Call[Reply]) -> Reply:
        for attempt in itertools.count():
            try:
                outcome: httpx.Response | httpx.TransportError = await self._http.send(call.request(self._http))
            except httpx.TransportError as error:
                outcome = error
            if (pause := calls.pause_before_retry(outcome, attempt, self._retries)) is None:
                break
            await asyncio.sleep(pause)
        return call.reply(outcome)
