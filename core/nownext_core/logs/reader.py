"""From an interaction log, in files or in a table, to a Log."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import DEFAULT_TYPE, Labels
from nownext_core.data.log import Log, Reading, without_unused
from nownext_core.data.times import END_OF_TIME
from nownext_core.errors import NownextError
from nownext_core.logs.columns import ITEM_NAMES, TIME_NAMES, TIMEZONE_NAMES, TYPE_NAMES, USER_NAMES, VALUE_NAMES, Role
from nownext_core.logs.frames import Data
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table, open_table
from nownext_core.logs.time_column import milliseconds, refuse_unreadable
from nownext_core.logs.timezone_column import read_timezones
from nownext_core.logs.value_column import read_values
from nownext_core.util.arrays import Bools, Ints

Result = TypeVar("Result")

_HAS_USER, _HAS_ITEM = (f"coalesce(\"{role}\", '') IN (SELECT written FROM {role}s)" for role in ("user", "item"))
_USABLE = f"{_HAS_USER} AND {_HAS_ITEM}"
# For each optional column: what is fetched, and from where.
_OPTIONAL = {
    "type": ("types.number AS types", "JOIN types ON coalesce(raw.type, '') = types.written"),
    "value": ("coalesce(amount, 'nan') AS amounts", "LEFT JOIN amounts ON raw.value = amounts.written"),
    "timezone": ("coalesce(timezones.number, 0) AS zones", "LEFT JOIN timezones ON raw.timezone = timezones.written"),
}


def read_log(data: Data, options: LogOptions) -> Log:
    value = Role("value", VALUE_NAMES, False, "--value-col", options.value_col, extra=True)
    timezone = Role("timezone", TIMEZONE_NAMES, False, "--timezone-col", options.timezone_col, extra=True)
    roles = [
        Role("user", USER_NAMES, flag="--user-col", chosen=options.user_col),
        Role("item", ITEM_NAMES, flag="--item-col", chosen=options.item_col),
        Role("time", TIME_NAMES, flag="--time-col", chosen=options.time_col),
        Role("type", TYPE_NAMES, flag="--type-col", chosen=options.type_col, required=False),
    ]
    with open_table(data, [*roles, value, timezone], options) as table:
        header_again = " AND ".join(f'"{role}" = {literal(table.labels[role])}' for role in ("time", "item"))
        skipped = {"repeated header": table.one(f"DELETE FROM raw WHERE {header_again}")[0]}
        user_ids, item_ids = number_ids(table, "user"), number_ids(table, "item")
        type_names = number_ids(table, "type", DEFAULT_TYPE) if "type" in table.labels else [DEFAULT_TYPE]
        _read_extra(table, value, read_values)
        zone_names = _read_extra(table, timezone, read_timezones)
        columns = _sorted_columns(table, options.time_format, skipped)
    users, items, times = (columns.pop(name).astype(np.int64, copy=False) for name in ("users", "items", "times"))
    types = columns.pop("types").astype(np.int64) if "types" in columns else np.zeros(len(times), np.int64)
    zones = Labels(zone_names, columns.pop("zones").astype(np.int64)) if zone_names and zone_names[1:] else None
    values = None if np.isnan(columns.get("amounts", np.nan)).all() else columns["amounts"]
    repeated = _repeated(users, items, times, types)
    skipped["duplicate"] = int(repeated.sum())
    if values is not None and (lost := int(np.count_nonzero(repeated & ~np.isnan(values)))):
        table.note(f"{lost:,} of the duplicates have a value. An event keeps the value of its first row only.")
    reading = Reading(table.labels, {reason: count for reason, count in skipped.items() if count}, table.notes)
    log = Log(user_ids, item_ids, type_names, users, items, times, types, reading, values, zones)
    log = log.where(~repeated if skipped["duplicate"] else slice(None))
    type_names, types = without_unused(type_names, log.types)
    return replace(log, type_names=type_names, types=types)


def _read_extra(table: Table, role: Role, read: Callable[[Table, str], Result]) -> Result | None:
    if role.name not in table.labels:
        return None
    try:
        return read(table, _USABLE)
    except NownextError as error:
        if not role.is_guessed:
            raise
        table.note(f"Column {table.labels.pop(role.name)!r} is not used as the {role.name}. {error}")
        return None


def _sorted_columns(table: Table, time_format: str | None, skipped: dict[str, int]) -> dict[str, NDArray[Any]]:
    if not table.one(f"SELECT 1 FROM raw WHERE {_USABLE} LIMIT 1"):
        table.refuse("there are no rows with both a user and an item.")
    ms = milliseconds(table, time_format, _USABLE)
    optional = [parts for role, parts in _OPTIONAL.items() if role in table.labels]
    fetched = table.db.sql(
        f"""SELECT users.number AS users, items.number AS items, coalesce({ms}, -1) AS times
                   {"".join(f", {column}" for column, _ in optional)}
            FROM raw JOIN users ON raw.user = users.written JOIN items ON raw.item = items.written
                     {" ".join(join for _, join in optional)}
            ORDER BY users.number, times, raw.rowid"""
    ).fetchnumpy()
    columns = {name: np.asarray(column) for name, column in fetched.items()}
    if columns["times"].min() < 0 or columns["times"].max() >= END_OF_TIME:
        refuse_unreadable(table, ms, time_format, _USABLE)
    not_empty = "coalesce(user, item, time, type) NOTNULL"
    if table.one(f"SELECT count(*) FROM raw WHERE {not_empty}")[0] > len(columns["times"]):
        not_blank = "trim(concat(user, item, time, type)) <> ''"
        counts = f"count(*) FILTER (NOT {_HAS_USER}), count(*) FILTER ({_HAS_USER} AND NOT {_HAS_ITEM})"
        skipped["with no user"], skipped["with no item"] = table.one(f"SELECT {counts} FROM raw WHERE {not_blank}")
    return columns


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
