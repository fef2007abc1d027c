"""Going through every user of a store, for `dump`, `batch` and `report --outcomes`."""

from collections import Counter
from collections.abc import AsyncIterator
from pathlib import Path

from nownext_core.data.history import History
from nownext_core.data.times import format_time
from nownext_core.errors import NownextError
from nownext_core.logs.records import record_file
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import RecommendOptions, Request
from nownext_core.util.progress import progress_bar
from nownext_service.deployment.document import Experiment
from nownext_service.store.base import Store
from nownext_service.store.following import read_first_release_counts, read_recent

_EVENT_COLUMNS = {
    **{"user_id": "VARCHAR", "item_id": "VARCHAR", "timestamp": "TIMESTAMPTZ", "type": "VARCHAR"},
    **{"value": "DOUBLE", "timezone": "VARCHAR"},
}
_OUTCOME_COLUMNS = {
    **{"experiment": "VARCHAR", "user_id": "VARCHAR", "arm": "VARCHAR", "phase": "INTEGER"},
    **{"first_exposure": "TIMESTAMPTZ", "converted": "BOOLEAN"},
}
_LIST_COLUMNS = {
    **{"user_id": "VARCHAR", "at": "TIMESTAMPTZ", "model_version": "VARCHAR", "source": "VARCHAR"},
    "items": "STRUCT(item_id VARCHAR, score DOUBLE, title VARCHAR)[]",
}


async def dump_events(store: Store, out: Path) -> Counter[str]:
    """Counts `users`, `events`, and the users who are `at_cap`."""
    tally: Counter[str] = Counter()
    cap = await store.current_cap()
    with record_file(out, _EVENT_COLUMNS) as write:
        async for page in _pages(store):
            for user_id, history in page.items():
                events = history.events()
                write({"user_id": user_id, **event.as_json()} for event in events)
                tally.update(users=1, events=len(events), at_cap=len(events) >= cap)
    return tally


async def write_lists(store: Store, recommender: Recommender, options: RecommendOptions, out: Path) -> Counter[str]:
    """What POST /recommend would give each user with these options. Counts the users by source."""
    tally: Counter[str] = Counter()
    version = recommender.card.version
    with record_file(out, _LIST_COLUMNS) as write:
        revision, changes = await store.changed_items(0)
        while changes:
            recommender.update_items(changes)
            revision, changes = await store.changed_items(revision)
        recommender.set_recent((await read_recent(store)).log(), await read_first_release_counts(store))
        async for page in _pages(store):
            requests = [Request.of(options, history) for history in page.values()]
            results = recommender.recommend(requests)
            write(
                {"user_id": user_id, "at": format_time(request.at), "model_version": version, **result._asdict()}
                for user_id, request, result in zip(page, requests, results, strict=True)
            )
            tally.update(result.source for result in results)
    return tally


async def write_outcomes(store: Store, experiment: Experiment, out: Path) -> int:
    """One record for each exposed user. `converted` is null while their horizon is open."""
    count = 0
    with record_file(out, _OUTCOME_COLUMNS) as write, progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        async for page in store.outcomes.scan(experiment.id):
            for user_id, cell, time, converted in page:
                phase, arm = cell.split(":")
                values = (experiment.name, user_id, arm, int(phase), format_time(time), converted)
                write([dict(zip(_OUTCOME_COLUMNS, values, strict=True))])
            count += len(page)
            bar.update(task, completed=count)
    return count


async def _pages(store: Store) -> AsyncIterator[dict[str, History]]:
    users = 0
    with progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        async for page in store.scan():
            yield page
            users += len(page)
            bar.update(task, completed=users)
    if not users:
        raise NownextError("The store has no events. Check --store, or run nownext load first.")
