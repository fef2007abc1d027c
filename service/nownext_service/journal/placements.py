"""What each placement earned. A placement is a route with a scenario."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nownext_core.api.placements import DayFigures, ItemFigures, ModelFigures, Placement, PlacementsReply, Position
from nownext_core.data.times import DAY, now
from nownext_service.journal.credits import NO_REFUND, credit_events
from nownext_service.journal.files import date_of
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import LISTS

_POSITIONS = 100
_BEST_ITEMS = 10
_LARGEST_VALUE = 1e15  # As in experiments.
_MONEY = f"least(greatest(value, {-_LARGEST_VALUE}), {_LARGEST_VALUE})::DECIMAL(38, 9)"
_NO_MONEY = {"orders": 0, "revenue": 0, "refunds": 0}

Key = tuple[str, str | None]  # A route and a scenario.


class _Group(NamedTuple):
    """The lists that agree in all of these."""

    route: str
    scenario: str | None
    day: int
    model: str | None
    length: int
    lists: int
    users: NDArray[np.uint64]  # A hash of each list's user, if it has one.


def placements(snapshot: Snapshot, days: int, family_ids: Callable[[], Mapping[str, str]] = dict) -> PlacementsReply:
    """Return the figures of the lists of the last so many days in UTC, today included."""
    snapshot.read_families(family_ids())
    start = (now() // DAY - days + 1) * DAY
    lists = snapshot.records(LISTS, start)
    groups = _groups(snapshot, lists)
    credits = credit_events(snapshot, lists, start, {group.day for group in groups})
    clicks = f"(FROM {credits} WHERE {NO_REFUND})"
    clicked_lists = snapshot.table(f"SELECT DISTINCT list, route, scenario, day, model FROM {clicks}")
    figures = partial(_figures, snapshot, groups, credits, clicked_lists)
    whole = figures("route")
    by_day = figures("day")
    by_model = figures("model")
    positions = _positions(snapshot, groups, clicks)
    items = _best_items(snapshot, credits)
    found = [
        Placement(
            route=route,
            scenario=scenario,
            **whole[route, scenario][route],
            positions=positions[route, scenario],
            days=[DayFigures(day=date_of(day * DAY), **own) for day, own in by_day[route, scenario].items()],
            models=[ModelFigures(model=model, **own) for model, own in by_model[route, scenario].items()],
            items=items[route, scenario],
        )
        for route, scenario in whole
    ]
    return PlacementsReply(since=date_of(start), placements=found)


def _groups(snapshot: Snapshot, lists: str) -> list[_Group]:
    groups = snapshot.table(
        f"""SELECT route, scenario, epoch_ms(timestamp) // {DAY} AS day, model,
                least(item_count, {_POSITIONS}) AS length, count(*) AS lists,
                coalesce(list(hash(owner)) FILTER (owner NOTNULL), []) AS users
            FROM {snapshot.owned(LISTS, lists)} WHERE NOT is_erased GROUP BY ALL"""
    )
    order = "ORDER BY route, scenario NULLS FIRST, day, model, length"
    numbered = snapshot.run(f"SELECT rowid, * EXCLUDE (users) FROM {groups} {order}")
    users = snapshot.db.execute(f"SELECT users FROM {groups}").fetchnumpy()["users"]
    return [_Group._make([*fields, users[number]]) for number, *fields in numbered]


def _figures(
    snapshot: Snapshot, groups: list[_Group], credits: str, clicked_lists: str, column: str
) -> dict[Key, dict[Any, Any]]:
    """Return each placement's figures for each value of a column."""
    key = f"route, scenario, {column}"
    clicked = {row[:3]: row[3] for row in snapshot.run(f"SELECT {key}, count(*) FROM {clicked_lists} GROUP BY ALL")}
    rows = snapshot.run(
        f"""SELECT {key}, count(DISTINCT basket) FILTER (value > 0), sum({_MONEY}), -sum(least({_MONEY}, 0))
            FROM {credits} WHERE value NOTNULL GROUP BY ALL"""
    )
    earned = {row[:3]: dict(zip(_NO_MONEY, row[3:], strict=True)) for row in rows}
    members = defaultdict(list)
    for group in groups:
        members[group.route, group.scenario, getattr(group, column)].append(group)
    found: dict[Key, dict[Any, Any]] = defaultdict(dict)
    for (route, scenario, value), own in members.items():
        lists = sum(group.lists for group in own)
        clicks = clicked.get((route, scenario, value), 0)
        counts = {"lists": lists, "users": _users_of(own), "clicked_lists": clicks, "click_rate": clicks / lists}
        found[route, scenario][value] = counts | earned.get((route, scenario, value), _NO_MONEY)
    return found


def _users_of(groups: Sequence[_Group]) -> int:
    """Sorting is several times quicker than DuckDB's count of distinct values."""
    users = np.sort(np.concatenate([group.users for group in groups]))
    return int(np.count_nonzero(users[1:] != users[:-1])) + bool(len(users))


def _best_items(snapshot: Snapshot, credits: str) -> dict[Key, list[ItemFigures]]:
    rows = snapshot.run(
        f"""FROM (
                SELECT route, scenario, item_id, count(DISTINCT list) FILTER ({NO_REFUND}) AS clicked,
                    coalesce(sum({_MONEY}) FILTER (value NOTNULL), 0) AS revenue
                FROM {credits} GROUP BY ALL
            )
            QUALIFY row_number() OVER (PARTITION BY route, scenario ORDER BY revenue DESC, clicked DESC, item_id)
                <= {_BEST_ITEMS}
            ORDER BY revenue DESC, clicked DESC, item_id"""
    )
    found = defaultdict(list)
    for route, scenario, item_id, clicked, revenue in rows:
        found[route, scenario].append(ItemFigures(item_id=item_id, clicked_lists=clicked, revenue=revenue))
    return found


def _positions(snapshot: Snapshot, groups: list[_Group], credits: str) -> dict[Key, list[Position]]:
    query = f"SELECT route, scenario, position, count(DISTINCT list) FROM {credits} GROUP BY ALL"
    clicks = {row[:3]: row[3] for row in snapshot.run(query)}
    lists: Counter[tuple[str, str | None, int]] = Counter()
    for group in groups:
        for position in range(1, group.length + 1):
            lists[group.route, group.scenario, position] += group.lists
    found = defaultdict(list)
    for (route, scenario, position), count in lists.items():
        clicked = clicks.get((route, scenario, position), 0)
        found[route, scenario].append(
            Position(position=position, lists=count, clicked_lists=clicked, click_rate=clicked / count)
        )
    return found
