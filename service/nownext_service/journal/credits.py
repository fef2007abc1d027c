"""Crediting each event to one list at most.

It is the list that the event's `request_id` names, or else its user's newest list of the last 24 hours that held
the item or one of its family. A refund that has neither goes to the list of its purchase.
"""

from collections.abc import Iterable

from nownext_core.data.times import DAY
from nownext_service.journal.snapshot import Snapshot
from nownext_service.journal.tables import EVENTS, LISTS, MICROSECONDS, at

NO_REFUND = "coalesce(value, 0) >= 0"  # A refund counts as money, but never as a click or a hit.
_FEW_ITEMS = 32
# Joins and counts go by 64-bit hashes, which are several times quicker than texts.
_OF_A_LIST = "hash(l.request_id) AS list, l.timestamp, l.user_id, l.route, l.scenario, l.model"
_CREDIT = f"""e.event, e.item_id, e.value, hash(e.owner, e.time) AS basket,
    l.list, l.route, l.scenario, l.model, epoch_ms(l.timestamp) // {DAY} AS day, l.position"""


def timed_events(snapshot: Snapshot, since: int) -> str:
    """Return SQL for the events from this time on, with times in microseconds.

    `latest` is the last moment at which one can have happened, because many callers stamp whole seconds.
    """
    return f"""(
        SELECT e.rowid AS event, owner, item_id, hash(owner, coalesce(family, item_id)) AS pair,
            family NOTNULL AS has_family, value, request_id,
            epoch_us(timestamp) AS time,
            least(epoch_us(recorded_at), time + if(time % 1000000 = 0, 999999, 999)) AS latest
        FROM {snapshot.events(snapshot.records(EVENTS, since))} e LEFT JOIN families USING (item_id)
    )"""


def shown_before(snapshot: Snapshot, lists: str, events: str, days: Iterable[int]) -> str:
    """Return SQL with a row for each item of these days' lists on which its user may then have had an event.

    Each row has the list's fields, and `owner`, `served`, `position`, and the `pair` of owner and family.
    """
    shown = snapshot.table(f"SELECT {_OF_A_LIST}, '' AS item_id, 0 AS position FROM {lists} l LIMIT 0")
    for day in days:  # One day's users fit the processor's cache far better than a week's.
        start = day * DAY
        near = f"""SELECT owner, item_id, has_family FROM {events}
                   WHERE latest >= {start * MICROSECONDS} AND time < {(start + 2 * DAY) * MICROSECONDS}"""
        by_id = f"""WITH near AS ({near})
                    SELECT hash(id) AS id, list(item_id) AS own, bool_or(has_family) AS has_family FROM (
                        SELECT owner AS id, item_id, has_family FROM near
                        UNION ALL SELECT visitor, item_id, has_family FROM near
                            JOIN (SELECT DISTINCT visitor, owner FROM links) USING (owner)
                    ) GROUP BY ALL"""
        # For a busy user it takes the whole list, or the work would grow with lists times events.
        # It does so for a family too, because the list may have another member.
        snapshot.run(
            f"""INSERT INTO {shown} SELECT {_OF_A_LIST}, item_id, list_position(item_ids, item_id) AS position FROM (
                    SELECT l.*, unnest(if(len(own) <= {_FEW_ITEMS} AND NOT has_family, own, item_ids)) AS item_id
                    FROM {lists} l JOIN ({by_id}) ON id = hash(user_id)
                    WHERE timestamp >= {at(start)} AND timestamp < {at(start + DAY)}
                ) l WHERE position NOTNULL"""
        )
    return f"""(
        SELECT *, hash(owner, coalesce(family, item_id)) AS pair, epoch_us(timestamp) AS served
        FROM {snapshot.owned(LISTS, shown)} LEFT JOIN families USING (item_id) WHERE NOT is_erased
    )"""


def credit_events(snapshot: Snapshot, lists: str, start: int, days: Iterable[int]) -> str:
    """Make a table with a row for each event that is credited to one of these lists, and return its name.

    `lists` are the records from `start` on, and `days` those on which there are any.
    """
    events = timed_events(snapshot, start - DAY)
    named = snapshot.table(
        f"""SELECT event, {_OF_A_LIST}, list_position(item_ids, item_id) AS position
            FROM {lists} l
            JOIN (SELECT event, item_id, hash(request_id) AS named FROM {events} WHERE request_id NOTNULL)
                ON named = hash(l.request_id)"""
    )
    credits = snapshot.table(
        f"SELECT {_CREDIT} FROM {snapshot.owned(LISTS, named)} l JOIN {events} e USING (event) WHERE NOT is_erased"
    )
    others = snapshot.table(f"FROM {events} ANTI JOIN {named} USING (event)")
    if snapshot.run(f"FROM {others} WHERE request_id NOTNULL LIMIT 1"):  # They may name a list from before the period.
        earlier = snapshot.records(LISTS, 0, start)
        naming = f"SELECT request_id FROM {earlier} SEMI JOIN {others} USING (request_id)"
        snapshot.run(f"DELETE FROM {others} WHERE request_id IN ({naming})")

    shown = snapshot.table(f"FROM {shown_before(snapshot, lists, others, days)}")
    snapshot.run(
        f"""INSERT INTO {credits} SELECT {_CREDIT} FROM (FROM {others} SEMI JOIN {shown} USING (pair)) e
            ASOF JOIN {shown} l ON e.pair = l.pair AND e.latest >= l.served
            WHERE e.time - l.served <= {DAY * MICROSECONDS}"""
    )
    snapshot.run(
        f"""INSERT INTO {credits} SELECT c.* REPLACE (r.event AS event, r.value AS value)
            FROM (FROM {others} ANTI JOIN {credits} USING (event) WHERE value < 0) r
            ASOF JOIN (FROM {events} WHERE value > 0) purchase
                ON r.pair = purchase.pair AND r.item_id = purchase.item_id AND r.time >= purchase.time
            JOIN {credits} c ON c.event = purchase.event"""
    )
    return credits
