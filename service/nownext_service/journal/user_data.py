"""All that a store and its journal hold about one user."""

from typing import Any

from nownext_core.data.events import Event
from nownext_core.data.times import format_time
from nownext_service.deployment.document import read_deployment
from nownext_service.journal.histories import EVENT_FIELDS
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import EVENTS, LISTS
from nownext_service.store.base import Store
from nownext_service.store.erasures import Erasure

_LIST_FIELDS = [name for name in LISTS.columns if name not in ("timestamp", "model_items", "item_count")]


async def in_store(store: Store, user_id: str) -> dict[str, Any]:
    """Return the fields of UserData that come from the store."""
    (history,) = await store.histories([user_id])
    (merged_into,) = await store.merges.users_of([user_id])
    (erasure,) = await store.erasures.read([Erasure.of(user_id)])
    ids = [user_id]
    for own in ids:
        ids += [visitor for visitor in await store.merges.visitors_of(own) if visitor not in ids]
    outcomes = []
    for experiment in (await read_deployment(store))[1].experiments:
        if found := await store.outcomes.read(experiment.id, user_id):
            outcome, shown = found
            outcomes.append(
                {
                    "experiment": experiment.name,
                    "arm": outcome.cell.partition(":")[2],
                    "first_exposure": format_time(outcome.time),
                    "converted": outcome.converted,
                    "value": None if outcome.converted is None else outcome.value,
                    "shown": [event.item_id for event in shown.events()],
                }
            )
    return {
        "user_id": user_id,
        "merged_into": merged_into,
        "visitors": ids[1:],
        "erased_until": format_time(erasure.until) if erasure.until >= 0 else None,
        "history": [event.as_json() for event in history.events()],
        "experiments": outcomes,
    }


def in_journal(user_id: str, snapshot: Snapshot) -> dict[str, Any]:
    """Return the events and the lists that the user owns, or that came with this id."""
    ids = snapshot.table("SELECT $1::VARCHAR AS id UNION SELECT visitor FROM links WHERE owner = $1", user_id)
    near = f"user_id IN (FROM {ids})"
    own = "(owner = $1 OR (user_id = $1 AND NOT id_is_erased)) AND NOT is_erased"
    sender = "if(id_is_erased, owner, user_id)"
    events = snapshot.events(f"(FROM {snapshot.records(EVENTS)} WHERE {near})")
    lists = snapshot.owned(LISTS, snapshot.table(f"FROM {snapshot.records(LISTS)} WHERE {near}"))
    event_rows = snapshot.run(
        f"SELECT {sender}, request_id, {EVENT_FIELDS} FROM {events} WHERE {own} ORDER BY timestamp, recorded_at",
        user_id,
    )
    fields = ", ".join(sender if name == "user_id" else name for name in _LIST_FIELDS)
    list_rows = snapshot.run(
        f"SELECT epoch_ms(timestamp), {fields} FROM {lists} WHERE {own} ORDER BY timestamp", user_id
    )
    return {
        "events": [
            {"user_id": sent_as, **Event(*event).as_json(), "request_id": request_id}
            for sent_as, request_id, *event in event_rows
        ],
        "lists": [
            {"timestamp": format_time(time), **dict(zip(_LIST_FIELDS, row, strict=True))} for time, *row in list_rows
        ],
    }
