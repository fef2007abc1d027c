"""Changing the catalogue."""

from fastapi import APIRouter, Request

from nownext_core.data.catalogue import Catalogue, Item
from nownext_service.errors import documented
from nownext_service.http.routes.common import state_of
from nownext_service.http.schemas import ItemsReply, ItemsRequest

router = APIRouter(responses=documented(401, 403, 413, 422, 429, 503))


@router.put("/items")
async def put_items(body: ItemsRequest, request: Request) -> ItemsReply:
    """Set titles, categories or availability. A field left out keeps its value."""
    state = state_of(request)
    changes: Catalogue = {}
    for change in body.items:
        item = Item(**change.model_dump(exclude={"item_id"}))
        changes[change.item_id] = changes.get(change.item_id, Item()).changed_by(item)
    await state.link.call(lambda: state.link.store.put_items(changes))
    await state.follow_items()
    return ItemsReply(updated=len(changes))
