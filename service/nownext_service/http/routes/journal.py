"""Reports from the journal."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request

from nownext_core.api.histories import OneUser
from nownext_core.api.placements import Period, PlacementsReply
from nownext_core.api.quality import Quality
from nownext_core.api.user_data import UserData
from nownext_service.http.errors import documented
from nownext_service.http.keys import Key, needs
from nownext_service.http.routes.common import worker_of
from nownext_service.journal import user_data
from nownext_service.journal.placements import placements
from nownext_service.store.link import BULK_SECONDS

router = APIRouter(responses=documented(401, 403, 409, 422, 429, 503))


@router.get("/placements", openapi_extra=needs(Key.ADMIN))
async def get_placements(period: Annotated[Period, Query()], request: Request) -> PlacementsReply:
    """Lists, clicks, orders and credited revenue of each route and scenario. Credited revenue is not added revenue."""
    worker = worker_of(request)
    family_ids = worker.registry.catalogue_with_families().family_ids
    return await worker.journaling.report(partial(placements, days=period.days, family_ids=family_ids))


@router.get("/quality", openapi_extra=needs(Key.API))
async def get_quality(request: Request) -> Quality:
    """Hits, coverage and fallbacks of each model and scenario, by day."""
    return await worker_of(request).quality.current()


@router.get("/users/data", openapi_extra=needs(Key.ADMIN))
async def get_user_data(user: Annotated[OneUser, Query()], request: Request) -> UserData:
    """All that the store and the journal hold about a user."""
    worker = worker_of(request)
    await worker.recorder.try_flush()
    found = await worker.link.call(partial(user_data.in_store, worker.link.store, user.user_id), BULK_SECONDS)
    if worker.journaling.journals:
        found |= await worker.journaling.report(partial(user_data.in_journal, user.user_id))
    return UserData.model_validate(found)
