"""What each placement earned. A placement is a route with a scenario."""

from collections import defaultdict
from datetime import date, timedelta
from typing import Any

from nownext_core.api.placements import DayFigures, ModelFigures, Placement, PlacementsReply, Position
from nownext_core.data.times import DAY, now
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import EVENTS, MICROSECONDS

_POSITIONS = 100
_LARGEST_VALUE = 1e15  # As in experiments.
_DAY = DAY * MICROSECONDS

# The latest moment at which an event can have happened, in microseconds. Many callers stamp whole seconds.
LATEST = "least(epoch_us(recorded_at), epoch_us(timestamp) + if(epoch_ms(timestamp) % 1000 = 0, 999999, 999))"


def placements(snapshot: Snapshot, days: int) -> PlacementsReply:
    """Return the figures of the lists of the last so many days in UTC, today included."""
    start = max(now() // DAY - days + 1, 1) * DAY
    lists = f"(SELECT *, epoch_us(timestamp) AS served, served // {_DAY} AS day FROM {snapshot.lists(start)})"
    credits = _credits(snapshot, lists, start)
    served = snapshot.table(
        f"""SELECT route, scenario, day, model, least(item_count, {_POSITIONS}) AS length, hash(owner) AS person,
                owner IS NULL AS is_anonymous
            FROM {lists}"""
    )
    whole = _figures(snapshot, served, credits, "NULL")
    by_day = _figures(snapshot, served, credits, "day")
    by_model = _figures(snapshot, served, credits, "model")
    positions = _positions(snapshot, served, credits)
    found = [
        Placement(
            route=route,
            scenario=scenario,
            **figures,
            positions=positions[route, scenario],
            days=[DayFigures(day=_date(day), **own) for day, own in by_day[route, scenario]],
            models=[ModelFigures(model=model, **own) for model, own in by_model[route, scenario]],
        )
        for (route, scenario), ((_, figures),) in whole.items()
    ]
    return PlacementsReply(since=_date(start // DAY), placements=found)


def _credits(snapshot: Snapshot, lists: str, start: int) -> str:
    """Make a table with a row for each credited event, and return its name."""
    events = f"""(
        SELECT rowid AS event, owner, item_id, value, request_id, epoch_us(timestamp) AS time, {LATEST} AS latest
        FROM {snapshot.events(snapshot.records(EVENTS, start - DAY))}
    )"""
    credit = """e.event, e.owner, e.item_id, e.value, e.time, l.request_id, l.route, l.scenario, l.day, l.model,
                list_position(l.item_ids, e.item_id) AS position"""
    credits = snapshot.table(f"SELECT {credit} FROM {lists} l JOIN {events} e USING (request_id)")
    others = snapshot.table(f"FROM {events} ANTI JOIN {credits} USING (event)")
    if snapshot.run(f"FROM {others} WHERE request_id NOTNULL LIMIT 1"):  # They may name a list from before the period.
        snapshot.run(f"DELETE FROM {others} WHERE request_id IN (SELECT request_id FROM {snapshot.lists(0, start)})")

    # Each user's lists are cut down to the items of their events, so that a busy user costs no square.
    wanted = snapshot.table(f"SELECT owner, list(DISTINCT item_id) AS own FROM {others} GROUP BY owner")
    shown = snapshot.table(
        f"""SELECT * EXCLUDE (item_ids), list_position(item_ids, item_id) AS position FROM (
                SELECT owner, served, request_id, route, scenario, day, model, item_ids,
                    unnest(list_intersect(item_ids, own)) AS item_id
                FROM {lists} JOIN {wanted} USING (owner) WHERE list_has_any(item_ids, own)
            )"""
    )
    snapshot.run(
        f"""INSERT INTO {credits}
            SELECT e.event, e.owner, e.item_id, e.value, e.time, s.request_id, route, scenario, day, model, position
            FROM {others} e ASOF JOIN {shown} s ON e.owner = s.owner AND e.item_id = s.item_id AND e.latest >= s.served
            WHERE e.time - s.served <= {_DAY}"""
    )
    # A refund comes days later. If no list has it, it goes to the list of the purchase.
    refunds = f"(FROM {others} ANTI JOIN {credits} USING (event) WHERE value < 0)"
    snapshot.run(
        f"""INSERT INTO {credits}
            SELECT c.* REPLACE (r.event AS event, r.value AS value, r.time AS time) FROM {refunds} r
            ASOF JOIN (FROM {events} WHERE value > 0) p
                ON r.owner = p.owner AND r.item_id = p.item_id AND r.time >= p.time
            JOIN {credits} c ON c.event = p.event"""
    )
    return credits


def _figures(snapshot: Snapshot, served: str, credits: str, key: str) -> dict[Any, list[tuple[Any, dict[str, Any]]]]:
    """Return, by route and scenario, the figures for each value of a column."""
    money = f"least(greatest(value, {-_LARGEST_VALUE}), {_LARGEST_VALUE})::DECIMAL(38, 9)"
    rows = snapshot.run(
        f"""SELECT s.route, s.scenario, s.key, lists, users, coalesce(clicked, 0), coalesce(orders, 0),
                coalesce(revenue, 0), coalesce(refunds, 0)
            FROM (
                SELECT route, scenario, {key} AS key, count(*) AS lists,
                    count(DISTINCT person) FILTER (NOT is_anonymous) AS users
                FROM {served} GROUP BY ALL
            ) s LEFT JOIN (
                SELECT route, scenario, {key} AS key, count(DISTINCT request_id) AS clicked,
                    count(DISTINCT (owner, time)) FILTER (value > 0) AS orders,
                    sum({money}) FILTER (value NOTNULL) AS revenue, -sum({money}) FILTER (value < 0) AS refunds
                FROM {credits} GROUP BY ALL
            ) c ON s.route = c.route AND s.scenario IS NOT DISTINCT FROM c.scenario AND s.key IS NOT DISTINCT FROM c.key
            ORDER BY s.route, s.scenario NULLS FIRST, s.key NULLS FIRST"""
    )
    found = defaultdict(list)
    for route, scenario, value, lists, users, clicked, orders, revenue, refunds in rows:
        counts = {"lists": lists, "users": users, "clicked_lists": clicked, "click_rate": clicked / lists}
        money_figures = {"orders": orders, "revenue": float(revenue), "refunds": float(refunds)}
        found[route, scenario].append((value, counts | money_figures))
    return found


def _positions(snapshot: Snapshot, served: str, credits: str) -> dict[Any, list[Position]]:
    query = f"SELECT route, scenario, position, count(DISTINCT request_id) FROM {credits} GROUP BY ALL"
    clicks = {(route, scenario, position): count for route, scenario, position, count in snapshot.run(query)}
    found = defaultdict(list)
    for route, scenario, position, lists in snapshot.run(
        f"""SELECT route, scenario, position, sum(lists)
            FROM (SELECT route, scenario, length, count(*) AS lists FROM {served} GROUP BY ALL)
            JOIN range(1, {_POSITIONS + 1}) places(position) ON position <= length GROUP BY ALL ORDER BY position"""
    ):
        clicked = clicks.get((route, scenario, position), 0)
        found[route, scenario].append(
            Position(position=position, lists=lists, clicked_lists=clicked, click_rate=clicked / lists)
        )
    return found


def _date(days: int) -> date:
    return date(1970, 1, 1) + timedelta(days)
