"""Going through every user of a store, for `dump`, `batch` and `report --outcomes`."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress

from nownext_core.api.options import RecommendOptions
from nownext_core.data.events import is_placeholder
from nownext_core.data.history import History
from nownext_core.data.times import format_time, now
from nownext_core.errors import NownextError
from nownext_core.filters.catalogue import ColumnCatalogue
from nownext_core.logs.records import EVENT_COLUMNS, record_file
from nownext_core.recommend.evidence.index import LiveIndex
from nownext_core.recommend.recommender import Recommender
from nownext_core.recommend.request import Request
from nownext_core.recommend.scenarios import find_scenarios
from nownext_core.util.memory import collector_paused
from nownext_core.util.progress import progress_bar, warn, working
from nownext_core.util.urls import Location
from nownext_service.deployment.experiment import Experiment
from nownext_service.deployment.scenarios import read_scenarios
from nownext_service.merging import finish_merges
from nownext_service.store.base import Store, StoreError
from nownext_service.store.catalogue_follower import CatalogueFollower
from nownext_service.store.following import read_index

_OUTCOME_COLUMNS = {
    **{"experiment": "VARCHAR", "user_id": "VARCHAR", "arm": "VARCHAR", "phase": "INTEGER"},
    **{"first_exposure": "TIMESTAMPTZ", "converted": "BOOLEAN", "value": "DOUBLE"},
}
_LIST_COLUMNS = {"user_id": "VARCHAR", "at": "TIMESTAMPTZ", "model_version": "VARCHAR", "source": "VARCHAR"}
_SQL_TYPES = {"text": "VARCHAR", "number": "DOUBLE", "boolean": "BOOLEAN", "list": "VARCHAR[]"}


async def dump_events(store: Store, out: Location) -> Counter[str]:
    """Counts `users`, `events`, and the users who are `at_cap`."""
    tally: Counter[str] = Counter()
    cap = await store.current_cap()
    with record_file(out, EVENT_COLUMNS) as write:
        async for page in user_pages(store):
            for user_id, history in page.items():
                events = history.events()
                write({"user_id": user_id, **event.as_json()} for event in events)
                tally.update(users=1, events=len(events), at_cap=len(events) >= cap)
    return tally


async def follow_store(store: Store, recommender: Recommender) -> LiveIndex:
    """Give a recommender the store's catalogue and live index."""
    with working("Reading the catalogue and the live index"):
        await CatalogueFollower(recommender).catch_up(store)
        index = await read_index(store, recommender.counting)
        recommender.follow(index)
    return index


async def write_lists(store: Store, recommender: Recommender, options: RecommendOptions, out: Location) -> Counter[str]:
    """What POST /recommend would give each user with these options. Counts the users by source."""
    await follow_store(store, recommender)
    _, stored_scenarios = await read_scenarios(store)
    scenarios = find_scenarios(stored_scenarios, [options.scenario])
    at = now() if options.at is None else options.at
    plan = recommender.plan(Request(options, History(), at, scenarios))
    for warning in (*plan.eligibility.selection.warnings, *(() if plan.options.lists_only_own else plan.pins.warnings)):
        warn(warning)
    tally: Counter[str] = Counter()
    about = {"at": format_time(at), "model_version": recommender.card.version}
    with record_file(out, _list_columns(plan.options, recommender.catalogue)) as write:
        async for stored in user_pages(store):
            page = {user_id: history for user_id, history in stored.items() if not is_placeholder(user_id)}
            with collector_paused():
                results = recommender.recommend(
                    Request(options, history.until(at), at, scenarios) for history in page.values()
                )
            write(
                {"user_id": user_id, **about, "source": result["source"], "items": result["items"]}
                for user_id, result in zip(page, results, strict=True)
            )
            tally.update(result["source"] for result in results)
    return tally


def _list_columns(options: RecommendOptions, catalogue: ColumnCatalogue) -> dict[str, str]:
    item = ["item_id VARCHAR", "score DOUBLE", "title VARCHAR"]
    if options.fields:
        names = {name: name.replace('"', '""') for name in options.fields}
        fields = (f'"{escaped}" {_SQL_TYPES[catalogue.columns[name].type]}' for name, escaped in names.items())
        item.append(f"attributes STRUCT({', '.join(fields)})")
    item += ["because VARCHAR[]"] * bool(options.explain) + ["pinned BOOLEAN"] * bool(options.pin)
    return {**_LIST_COLUMNS, "items": f"STRUCT({', '.join(item)})[]"}


async def write_outcomes(store: Store, experiment: Experiment, out: Location) -> int:
    """One record for each exposed user. `converted` and `value` are null while their horizon is open."""
    count = 0
    with record_file(out, _OUTCOME_COLUMNS) as write, progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        async for page in store.outcomes.scan(experiment.id):
            for user_id, cell, time, converted, value in page:
                phase, arm = cell.split(":")
                values = (
                    experiment.name,
                    user_id,
                    arm,
                    int(phase),
                    format_time(time),
                    converted,
                    None if converted is None else value,
                )
                write([dict(zip(_OUTCOME_COLUMNS, values, strict=True))])
            count += len(page)
            bar.update(task, completed=count)
    return count


async def user_pages(store: Store) -> AsyncIterator[dict[str, History]]:
    with suppress(StoreError):  # A store that takes no writes can still be read.
        await finish_merges(store)  # Or both ids might have the visitor's events.
    users = 0
    with progress_bar() as bar:
        task = bar.add_task("Users", total=None)
        async for page in store.scan():
            yield page
            users += len(page)
            bar.update(task, completed=users)
    if not users:
        raise NownextError("The store has no events. Check --store, or run nownext load first.")
