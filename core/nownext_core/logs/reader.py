"""From an interaction log on disk to a Log."""

from pathlib import Path

import numpy as np

from nownext_core.data.events import DEFAULT_TYPE
from nownext_core.data.log import Log, Reading, without_unused
from nownext_core.data.times import END_OF_TIME
from nownext_core.logs.columns import ITEM_NAMES, TIME_NAMES, TYPE_NAMES, USER_NAMES, Role
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table, open_table
from nownext_core.logs.time_column import milliseconds, refuse_unreadable
from nownext_core.util.arrays import Bools, Ints


def read_log(path: Path, options: LogOptions) -> Log:
    roles = [
        Role("user", USER_NAMES, flag="--user-col", chosen=options.user_col),
        Role("item", ITEM_NAMES, flag="--item-col", chosen=options.item_col),
        Role("time", TIME_NAMES, flag="--time-col", chosen=options.time_col),
        Role("type", TYPE_NAMES, flag="--type-col", chosen=options.type_col, required=False),
    ]
    with open_table(path, roles, options) as table:
        header_again = " AND ".join(f'"{role}" = {literal(table.labels[role])}' for role in ("time", "item"))
        skipped = {"repeated header": table.one(f"DELETE FROM raw WHERE {header_again}")[0]}
        user_ids, item_ids = number_ids(table, "user"), number_ids(table, "item")
        type_names = number_ids(table, "type", DEFAULT_TYPE) if "type" in table.labels else [DEFAULT_TYPE]
        users, items, times, types = _sorted_columns(table, options.time_format, skipped)
    if (repeated := _repeated(users, items, times, types)).any():
        skipped["duplicate"] = int(repeated.sum())
        users, items, times, types = (column[~repeated] for column in (users, items, times, types))
    (user_ids, users), (item_ids, items) = without_unused(user_ids, users), without_unused(item_ids, items)
    type_names, types = without_unused(type_names, types)
    reading = Reading(table.labels, {reason: count for reason, count in skipped.items() if count}, table.notes)
    return Log(user_ids, item_ids, type_names, users, items, times, types, reading)


def _sorted_columns(table: Table, time_format: str | None, skipped: dict[str, int]) -> tuple[Ints, Ints, Ints, Ints]:
    has_user, has_item = (f"coalesce(\"{role}\", '') IN (SELECT written FROM {role}s)" for role in ("user", "item"))
    usable = f"{has_user} AND {has_item}"
    if not table.one(f"SELECT 1 FROM raw WHERE {usable} LIMIT 1"):
        table.refuse("there are no rows with both a user and an item.")
    ms = milliseconds(table, time_format, usable)
    typed = "type" in table.labels
    fetched = table.db.sql(
        f"""SELECT users.number AS users, items.number AS items, coalesce({ms}, -1) AS times
                   {", types.number AS types" if typed else ""}
            FROM raw JOIN users ON raw.user = users.written JOIN items ON raw.item = items.written
                     {"JOIN types ON coalesce(raw.type, '') = types.written" if typed else ""}
            ORDER BY users.number, times, raw.rowid"""
    ).fetchnumpy()
    users, items, times = (np.asarray(fetched.pop(name), dtype=np.int64) for name in ("users", "items", "times"))
    if times.min() < 0 or times.max() >= END_OF_TIME:
        refuse_unreadable(table, ms, time_format, usable)
    not_empty = "coalesce(user, item, time, type) NOTNULL"
    if table.one(f"SELECT count(*) FROM raw WHERE {not_empty}")[0] > len(times):
        not_blank = "trim(concat(user, item, time, type)) <> ''"
        counts = f"count(*) FILTER (NOT {has_user}), count(*) FILTER ({has_user} AND NOT {has_item})"
        skipped["with no user"], skipped["with no item"] = table.one(f"SELECT {counts} FROM raw WHERE {not_blank}")
    return (
        users,
        items,
        times,
        np.asarray(fetched["types"], dtype=np.int64) if typed else np.zeros(len(times), np.int64),
    )


def _repeated(users: Ints, items: Ints, times: Ints, types: Ints) -> Bools:
    """Which events equal an earlier one. Only events that tie can."""
    ties = (times[1:] == times[:-1]) & (users[1:] == users[:-1])
    starts_group = np.concatenate([[True], ~ties])
    tied = np.flatnonzero(~starts_group | np.append(ties, False))
    keys = (items[tied] * (types.max() + 1) + types[tied], np.cumsum(starts_group[tied]))
    order = np.lexsort(keys)
    repeated = np.zeros(len(times), dtype=bool)
    repeated[tied[order[1:]]] = (np.diff(keys[0][order]) == 0) & (np.diff(keys[1][order]) == 0)
    return repeated
