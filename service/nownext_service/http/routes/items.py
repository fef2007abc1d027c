"""Changing the catalogue."""

from fastapi import APIRouter, Request

from nownext_core.recommend.request import ItemsRequest
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.http.schemas import ItemsReply

router = APIRouter(responses=documented(401, 403, 413, 422, 429, 503))


@router.put("/items", openapi_extra=needs(Key.ADMIN))
async def put_items(body: ItemsRequest, request: Request) -> ItemsReply:
    """Set titles, categories or availability. A field left out keeps its value."""
    worker, changes = worker_of(request), body.by_id()
    await worker.link.call(lambda: worker.link.store.put_items(changes))
    await worker.catalogue.refresh()
    return ItemsReply(updated=len(changes))
