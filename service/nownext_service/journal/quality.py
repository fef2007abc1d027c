"""Whether live models still work: hits, coverage and fallbacks by day. The store keeps the figures of past days."""

from datetime import date, timedelta

from nownext_core.api.quality import Day, Quality
from nownext_core.data.times import DAY, HOUR, now
from nownext_service.journal.files import day_of
from nownext_service.journal.placements import LATEST
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import EVENTS, MICROSECONDS

DAYS_KEPT = 30
_HIT_WITHIN = HOUR
_WAIT_FOR_EVENTS = 3 * HOUR  # After a day's end. Then its figures are final.
_DAYS_TO_COMPARE = 7
_FEWEST_EXPECTED_HITS = 30


def updated(known: Quality, snapshot: Snapshot) -> Quality:
    """Return the figures, with all days after the last final one worked out anew."""
    time = now()
    oldest = date.fromisoformat(day_of(time - (DAYS_KEPT - 1) * DAY))
    last_final = max((row.day for row in known.days if row.final), default=date.min)
    first = max(last_final + timedelta(1), oldest)
    rows = [row for row in known.days if oldest <= row.day < first]
    rows += _days_since(snapshot, (first - date(1970, 1, 1)).days * DAY, day_of(time - _WAIT_FOR_EVENTS))
    return Quality(days=sorted(rows, key=lambda row: (row.day, row.model, row.scenario or "")))


def _days_since(snapshot: Snapshot, start: int, first_open_day: str) -> list[Day]:
    lists = f"""(
        SELECT *, epoch_us(timestamp) AS served, served // {DAY * MICROSECONDS} AS day, coalesce(scenario, '') AS name
        FROM {snapshot.lists(start)} WHERE route = '/recommend' AND model NOTNULL
    )"""
    events = f"""(
        SELECT owner, item_id, epoch_us(timestamp) AS time, {LATEST} AS latest
        FROM {snapshot.owned(EVENTS, snapshot.records(EVENTS, start))} WHERE NOT is_erased
    )"""
    shown = f"(SELECT day, model, name, owner, served, unnest(item_ids) AS item_id FROM {lists})"
    rows = snapshot.run(
        f"""WITH served AS (
                SELECT day, model, name, count(DISTINCT owner) AS users, count(*) AS replies, max(model_items) AS size,
                    count(*) FILTER (source != 'model') AS fallbacks
                FROM {lists} GROUP BY ALL
            ), covered AS (
                SELECT day, model, name, count(DISTINCT item_id) AS items FROM {shown} GROUP BY ALL
            ), hit AS (
                SELECT day, model, name, count(DISTINCT s.owner) AS hits
                FROM (FROM {shown} SEMI JOIN {events} USING (owner, item_id)) s
                ASOF JOIN {events} e ON s.owner = e.owner AND s.item_id = e.item_id AND s.served <= e.latest
                WHERE e.time - s.served <= {_HIT_WITHIN * MICROSECONDS} GROUP BY ALL
            )
            SELECT day, model, name, users, coalesce(hits, 0), coalesce(items, 0) / size, replies, fallbacks
            FROM served LEFT JOIN covered USING (day, model, name) LEFT JOIN hit USING (day, model, name)"""
    )
    return [
        Day(
            day=date.fromisoformat(day_of(day * DAY)),
            model=model,
            scenario=scenario or None,
            users=users,
            sampled_users=users,
            hit_share=hits / users if users else None,
            coverage=min(coverage, 1),
            replies=replies,
            fallback_share=fallbacks / replies,
            final=day_of(day * DAY) < first_open_day,
        )
        for day, model, scenario, users, hits, coverage, replies, fallbacks in rows
    ]


def change_in_hits(quality: Quality, row: Day) -> float:
    """Return a day's hit share as a multiple of that of the week before, or 1 if there are too few users to tell."""
    week = [
        other
        for other in quality.days
        if (other.model, other.scenario) == (row.model, row.scenario)
        and timedelta(0) < row.day - other.day <= timedelta(_DAYS_TO_COMPARE)
    ]
    hits = sum((other.hit_share or 0) * other.sampled_users for other in week)
    usual = hits / (sum(other.sampled_users for other in week) or 1)
    return (row.hit_share or 0) / usual if min(hits, usual * row.sampled_users) >= _FEWEST_EXPECTED_HITS else 1.0
