"""Whether live models still work: hits, coverage and fallbacks by day. The store keeps the figures of past days."""

from collections.abc import Callable, Mapping
from datetime import date, timedelta

from nownext_core.api.quality import Day, Quality
from nownext_core.data.times import DAY, HOUR, now
from nownext_service.journal.credits import NO_REFUND, shown_before, timed_events
from nownext_service.journal.files import date_of
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import LISTS, MICROSECONDS

DAYS_KEPT = 30
_HIT_WITHIN = HOUR
_WAIT_FOR_EVENTS = 3 * HOUR  # After a day's end. Then its figures are final.
_DAYS_TO_COMPARE = 7
_FEWEST_EXPECTED_HITS = 30


def updated(known: Quality, snapshot: Snapshot, family_ids: Callable[[], Mapping[str, str]] = dict) -> Quality:
    """Return the figures, with all days after the last final one worked out anew."""
    snapshot.read_families(family_ids())
    time = now()
    oldest = date_of(time - (DAYS_KEPT - 1) * DAY)
    last_final = max((row.day for row in known.days if row.final), default=date.min)
    first = max(last_final + timedelta(1), oldest)
    rows = [row for row in known.days if oldest <= row.day < first]
    rows += _days_since(snapshot, (first - date(1970, 1, 1)).days * DAY, date_of(time - _WAIT_FOR_EVENTS))
    return Quality(days=sorted(rows, key=lambda row: (row.day, row.model, row.scenario or "")))


def _days_since(snapshot: Snapshot, start: int, first_open_day: date) -> list[Day]:
    lists = (
        f"(FROM {snapshot.records(LISTS, start)} WHERE route = '/recommend' AND model NOTNULL AND source != 'sorted')"
    )
    group = f"epoch_ms(l.timestamp) // {DAY} AS day, l.model, l.scenario"
    kept = f"(FROM {snapshot.owned(LISTS, lists)} WHERE NOT is_erased)"
    served = snapshot.run(
        f"""SELECT {group}, count(DISTINCT owner), count(*), count(*) FILTER (source != 'model'), max(model_items)
            FROM {kept} l GROUP BY ALL"""
    )
    if not served:
        return []
    items = f"SELECT DISTINCT {group}, unnest(item_ids) FROM {kept} l"
    covered = {
        row[:3]: row[3] for row in snapshot.run(f"SELECT day, model, scenario, count(*) FROM ({items}) GROUP BY ALL")
    }
    events = f"(FROM {timed_events(snapshot, start)} WHERE {NO_REFUND})"
    shown = shown_before(snapshot, lists, events, {day for day, *_ in served})
    hit = snapshot.run(
        f"""SELECT {group}, count(DISTINCT l.owner) FROM {shown} l
            ASOF JOIN {events} e ON l.pair = e.pair AND l.served <= e.latest
            WHERE e.time - l.served <= {_HIT_WITHIN * MICROSECONDS} GROUP BY ALL"""
    )
    hits = {row[:3]: row[3] for row in hit}
    return [
        Day(
            day=date_of(day * DAY),
            model=model,
            scenario=scenario,
            users=users,
            sampled_users=users,
            hit_share=hits.get((day, model, scenario), 0) / users if users else None,
            coverage=min(covered.get((day, model, scenario), 0) / size, 1),
            replies=replies,
            fallback_share=fallbacks / replies,
            final=date_of(day * DAY) < first_open_day,
        )
        for day, model, scenario, users, replies, fallbacks, size in served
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
