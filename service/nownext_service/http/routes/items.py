"""Changing the catalogue and the item sets."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic_core import to_json

from nownext_core.api.catalogue import (
    AnySet,
    Attribute,
    AttributesReply,
    AttributeValuesReply,
    FoundItems,
    ItemRecord,
    ItemSearch,
    ItemSetReply,
    ItemSetsReply,
    OneSet,
    SetName,
    ValueSearch,
)
from nownext_core.api.changes import ItemsReply, ItemsRequest, SetChange
from nownext_core.api.replies import DeletedReply
from nownext_core.data.catalogue import attribute_types
from nownext_core.errors import FieldError, quoted
from nownext_core.filters.search import record_of, search, values_of
from nownext_core.recommend.rules import selection_of
from nownext_service.errors import ApiError
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.large_bodies import LargeBodyRoute
from nownext_service.http.routes.common import default_runner, worker_of
from nownext_service.store.link import BULK_SECONDS
from nownext_service.turns import BODIES, aside

router = APIRouter(route_class=LargeBodyRoute, responses=documented(401, 403, 404, 409, 413, 422, 429, 503))
_ITEMS_A_PAGE = 25
_IDS_AT_ONCE = 2000


@router.put("/items", openapi_extra=needs(Key.ADMIN))
async def put_items(body: ItemsRequest, request: Request) -> ItemsReply:
    """Set titles, categories, availability or attributes. A field left out keeps its value."""
    worker = worker_of(request)
    changes = await BODIES.run(body.by_id)
    types = await BODIES.run(partial(attribute_types, changes))

    async def require_fitting() -> None:  # The store checks this too, but does not know the bundles' attributes.
        for runner in worker.registry.runners.values():
            runner.recommender.catalogue.require_fitting(types)

    await worker.catalogue.with_newest_names(require_fitting)
    await worker.link.call(lambda: worker.link.store.items.put(changes), BULK_SECONDS)
    await worker.catalogue.refresh()
    return ItemsReply(updated=len(changes))


@router.post("/items/search", openapi_extra=needs(Key.API))
async def search_items(body: ItemSearch, request: Request) -> FoundItems:
    """Browse the catalogue, or read some items' records. Items that are not available are included."""
    catalogue = default_runner(worker_of(request)).recommender.catalogue

    def find() -> FoundItems:
        found = (
            search(catalogue, body.text, body.start, _ITEMS_A_PAGE) if body.item_ids is None else (body.item_ids, None)
        )
        return FoundItems(items=[ItemRecord(**record_of(catalogue, item_id)) for item_id in found[0]], next=found[1])

    return await aside(find)


@router.get("/attributes", openapi_extra=needs(Key.API))
async def list_attributes(request: Request) -> AttributesReply:
    """The attributes that rules can name."""
    worker = worker_of(request)
    await worker.catalogue.try_refresh()
    found = default_runner(worker).recommender.catalogue.attributes()
    return AttributesReply(attributes=[Attribute(name=name, type=kind, items=n) for name, (kind, n) in found.items()])


@router.get("/attributes/values", openapi_extra=needs(Key.API))
async def list_values(asked: Annotated[ValueSearch, Query()], request: Request) -> AttributeValuesReply:
    """The values that items have for one attribute, or for `categories`."""
    worker = worker_of(request)
    await worker.catalogue.try_refresh()
    catalogue = default_runner(worker).recommender.catalogue
    return AttributeValuesReply(**await aside(partial(values_of, catalogue, asked.name, asked.text)))


@router.put("/item-sets", openapi_extra=needs(Key.ADMIN))
async def put_item_set(change: SetChange, request: Request) -> SetName:
    """Replace a set's members, or add and remove some."""
    worker = worker_of(request)
    await worker.link.call(lambda: worker.link.store.item_sets.change(change), BULK_SECONDS)
    await worker.catalogue.refresh()
    return SetName(name=change.name)


@router.get("/item-sets", response_model=ItemSetReply | ItemSetsReply, openapi_extra=needs(Key.API))
async def get_item_sets(asked: Annotated[AnySet, Query()], request: Request) -> Response | ItemSetsReply:
    """One set's members or, without a name, the names of all sets."""
    link, name = worker_of(request).link, asked.name
    if name is None:
        _, versions = await link.call(link.store.item_sets.versions)
        return ItemSetsReply(item_sets=[SetName(name=own) for own in sorted(versions or ())])
    if (members := await link.call(lambda: link.store.item_sets.members(name), BULK_SECONDS)) is None:
        raise ApiError(404, "unknown_set", "There is no such item set.", "name")
    return Response(await aside(partial(_set_as_json, name, members)), media_type="application/json")


def _set_as_json(name: str, members: list[str]) -> bytes:
    """Write an ItemSetReply in parts. One call for all members would keep the GIL."""
    parts = (to_json(members[at : at + _IDS_AT_ONCE])[1:-1] for at in range(0, len(members), _IDS_AT_ONCE))
    return b'{"name":%b,"items":[%b]}' % (to_json(name), b",".join(parts))


@router.delete("/item-sets", openapi_extra=needs(Key.ADMIN))
async def delete_item_set(asked: Annotated[OneSet, Query()], request: Request) -> DeletedReply:
    """Delete a set, unless a scenario names it."""
    worker = worker_of(request)
    await worker.catalogue.refresh()
    selector = default_runner(worker).recommender.model.selector
    for name, scenario in worker.catalogue.scenarios.items():
        with suppress(FieldError):
            if asked.name in (await aside(partial(selection_of, scenario, selector))).set_names():
                raise ApiError(409, "set_in_use", f"The scenario {quoted(name)} names this set. Change it first.")
    deleted = await worker.link.call(lambda: worker.link.store.item_sets.delete(asked.name))
    await worker.catalogue.refresh()
    return DeletedReply(deleted=deleted)
