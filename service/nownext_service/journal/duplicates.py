"""The rules of `nownext_core.data.duplicates` as SQL, for a table of events."""


def join_halves(events: str, user: str, order: str, changeable: str = "true") -> str:
    """Return SQL that completes an event which came once with only its id, and once with only its value.

    The later in `order` gets both, if it is `changeable`, so the earlier is then a duplicate.
    As in a store, only the first event of an item, type and time takes a half in.
    """
    stem = f"{user}, item_id, type, timestamp"
    return f"""
        UPDATE {events} SET value = pair.value, event_id = pair.event_id, request_id = pair.request_id FROM (
            WITH alike AS (
                SELECT rowid AS id, value, event_id, request_id, {changeable} AS is_changeable,
                    dense_rank() OVER (ORDER BY {stem}) AS stem,
                    row_number() OVER (PARTITION BY {stem} ORDER BY {order}) AS place
                FROM {events} WHERE (value NOTNULL OR event_id NOTNULL) AND hash({stem}) IN (
                    SELECT hash({stem}) FROM {events} WHERE value IS NULL AND event_id NOTNULL
                    INTERSECT SELECT hash({stem}) FROM {events} WHERE value NOTNULL AND event_id IS NULL
                )
            ), pairs AS (
                SELECT b.* REPLACE (
                    coalesce(a.value, b.value) AS value, coalesce(a.event_id, b.event_id) AS event_id,
                    coalesce(b.request_id, a.request_id) AS request_id
                )
                FROM alike a JOIN alike b USING (stem)
                WHERE a.place = 1 AND (a.value IS NULL) != (b.value IS NULL)
                    AND (a.event_id IS NULL) != (b.event_id IS NULL) AND (a.value IS NULL OR a.event_id IS NULL)
                    AND NOT EXISTS (
                        FROM alike whole WHERE whole.stem = a.stem AND whole.place < b.place
                            AND whole.value NOTNULL AND whole.event_id NOTNULL
                            AND (whole.value IN (a.value, b.value) OR whole.event_id IN (a.event_id, b.event_id))
                    )
            )
            FROM pairs QUALIFY place = min(place) OVER (PARTITION BY stem)
        ) pair WHERE {events}.rowid = pair.id AND is_changeable
    """


def duplicates_in(events: str, user: str, order: str) -> str:
    """Return SQL for the `rowid`s of the events that repeat another. Run `join_halves` first.

    The one that says most stays, and then the first in `order`.
    """
    stem = f"{user}, item_id, type, timestamp"
    by_id = f"{user}, item_id, type, event_id"
    best = f"ORDER BY event_id IS NULL, value IS NULL, request_id IS NULL, {order}"
    return f"""
        SELECT rowid FROM {events}
        WHERE hash({stem}) IN (SELECT hash({stem}) AS key FROM {events} GROUP BY key HAVING count(*) > 1)
            OR hash({by_id}) IN (
                SELECT hash({by_id}) AS key FROM {events} WHERE event_id NOTNULL GROUP BY key HAVING count(*) > 1
            )
        QUALIFY 1 < CASE
            WHEN event_id NOTNULL THEN row_number() OVER (PARTITION BY {by_id} {best})
            WHEN value NOTNULL THEN row_number() OVER (PARTITION BY {stem}, value {best})
            ELSE row_number() OVER (PARTITION BY {stem} {best})
        END
    """
