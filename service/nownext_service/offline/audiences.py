"""Finding an item's audience among the users of a store."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nownext_core.data.catalogue import Item
from nownext_core.data.events import PURCHASE, is_placeholder
from nownext_core.data.times import HOUR, WEEK, now
from nownext_core.errors import NownextError
from nownext_core.logs.records import record_file
from nownext_core.recommend.audience import Audience
from nownext_core.recommend.evidence.index import TIE_BITS
from nownext_core.recommend.evidence.view import DELAY
from nownext_core.recommend.recommender import Recommender
from nownext_core.util.arrays import Ints
from nownext_core.util.folders import replaced_file
from nownext_core.util.memory import collector_paused
from nownext_core.util.sorted_lists import KEY
from nownext_core.util.urls import Location
from nownext_service.offline.writing import follow_store, user_pages
from nownext_service.store.base import Store

_COLUMNS = {"user_id": "VARCHAR", "probability": "DOUBLE"}
_FEWEST_VISITS = 50
_FORMULA = re.compile(r"\s*[=+\-@](?!\d+$)")


class Found(NamedTuple):
    """An audience, best first, and what its probabilities are of."""

    users: list[tuple[str, float]]
    event_type: str
    at: int
    period: int


async def find_audience(
    store: Store, recommender: Recommender, item_id: str, top: int, event_type: str | None, period: int | None
) -> Found:
    """The period begins with the store's newest event, so an old log has an audience too."""
    index = await follow_store(store, recommender)
    times = index.timeline_until(now())[:, KEY] >> TIE_BITS
    if not len(times):
        raise NownextError("No user of the store has had two items. Check --store, or run nownext load first.")
    period = period or min(WEEK, max(int(times[-1] - times[0]) // (4 * HOUR), 1) * HOUR)
    at = _end_of_traffic(times, period) + recommender.card.resolution.step + DELAY
    types = recommender.card.event_types
    purchases = (name for name in types.known if PURCHASE.search(name) and types.can_predict(name))
    event_type = event_type or next(purchases, recommender.card.usual_type())
    audience = Audience(recommender, [item_id], event_type, at, period)
    recommender.catalogue.update({item_id: Item(available=True)})  # A campaign may come before the stock does.

    user_ids: list[str] = []
    async for stored in user_pages(store):
        page = {
            user: own
            for user, all_of in stored.items()
            if (own := all_of.until(at)).packed and not is_placeholder(user)
        }
        user_ids += page
        with collector_paused():
            audience.add(list(page.values()))
    (probabilities,) = audience.probabilities()
    best = np.lexsort((np.array(user_ids), -probabilities))[:top].tolist()
    return Found([(user_ids[n], float(probabilities[n])) for n in best if probabilities[n]], event_type, at, period)


def _end_of_traffic(times: Ints, period: int) -> int:
    """Return the newest of some rising times, apart from a few trial events that came long after the others."""
    count = min(_FEWEST_VISITS, len(times) // 20)
    busy = np.flatnonzero(times[count:] - times[: len(times) - count] <= period)
    return int(times[busy[-1] + count if len(busy) else -1])


def require_writable(out: Location) -> None:
    if out.suffix not in (".jsonl", ".parquet", *[".csv"] * isinstance(out, Path)):
        raise NownextError(f"{out} must end in .jsonl or .parquet, or be a local file that ends in .csv.")


def write_audience(users: list[tuple[str, float]], out: Location) -> None:
    if not (out.suffix == ".csv" and isinstance(out, Path)):
        with record_file(out, _COLUMNS) as write:
            write(dict(zip(_COLUMNS, user, strict=True)) for user in users)
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    with replaced_file(out) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        # An apostrophe keeps a spreadsheet from running an id as a formula.
        rows = (("'" * bool(_FORMULA.match(user_id)) + user_id, probability) for user_id, probability in users)
        csv.writer(file).writerows([tuple(_COLUMNS), *rows])
