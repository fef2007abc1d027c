"""From an interaction log, in files or in a table, to a Log."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import DEFAULT_TYPE, Labels
from nownext_core.data.log import Log, Reading, without_unused
from nownext_core.data.times import END_OF_TIME
from nownext_core.errors import NownextError, quoted
from nownext_core.logs import names
from nownext_core.logs.advice import advise_on_log, other_users
from nownext_core.logs.choosing import is_dump
from nownext_core.logs.clock_column import join_clock
from nownext_core.logs.columns import Role
from nownext_core.logs.frames import Data
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.opening import open_table
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table
from nownext_core.logs.time_column import milliseconds, refuse_unreadable
from nownext_core.logs.timezone_column import read_timezones
from nownext_core.logs.type_column import MINUS_MARKS, settle_types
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


def read_log(data: Data, options: LogOptions, recorded: LogOptions | None = None) -> Log:
    """`recorded` are the options of a model's training. They fill the gaps in `options`, except for `dump`'s files."""
    given, options = options, recorded.overridden_by(options) if recorded else options
    roles = _roles(options, given)
    with open_table(data, list(roles.values()), options, options.as_flags()) as table:
        time_format = given.time_format if recorded and is_dump(table.source) else options.time_format
        header_again = " AND ".join(f'"{role}" = {literal(table.labels[role])}' for role in ("time", "item"))
        table.skipped["repeated header"] = table.one(f"DELETE FROM raw WHERE {header_again}")[0]
        user_ids, item_ids = number_ids(table, "user"), number_ids(table, "item")
        _require_rows(table, user_ids, item_ids)
        settle_types(table, _USABLE, bool(options.returns_col) and "quantity" in table.labels)
        type_names = number_ids(table, "type", DEFAULT_TYPE) if "type" in table.labels else [DEFAULT_TYPE]
        _read_extra(table, roles["value"], read_values)
        zone_names = _read_extra(table, roles["timezone"], read_timezones)
        if "clock" in table.labels:
            time_format = join_clock(table, time_format, _USABLE)
        columns = _sorted_columns(table, time_format)
        table.db.execute("DROP TABLE raw")
        log = _distinct_events(table, _as_log(columns, user_ids, item_ids, type_names, zone_names))
        advise_on_log(table, log)
        return replace(log, reading=table.reading())


def _roles(options: LogOptions, given: LogOptions) -> dict[str, Role]:
    def role(name: str, tiers: tuple[str, ...], option: str, **more: Any) -> Role:
        chosen = getattr(options, option)
        recorded = chosen is not None and getattr(given, option) is None
        return Role(name, tiers, flag="--" + option.replace("_", "-"), chosen=chosen, recorded=recorded, **more)

    roles = [
        role("user", names.USER, "user_col"),
        role("item", names.ITEM, "item_col"),
        role("time", names.TIME, "time_col"),
        role("type", names.TYPE, "type_col", required=False),
        role("value", names.VALUE, "value_col", required=False, extra=True),
        role("timezone", names.TIMEZONE, "timezone_col", required=False, extra=True),
        role("quantity", names.QUANTITY, "returns_col", required=False, aside=True, marks=MINUS_MARKS),
        Role("money", names.AMOUNT, required=False, chosen=given.value_col, aside=True, marks=MINUS_MARKS),
    ]
    return {role.name: role for role in roles}


def _require_rows(table: Table, user_ids: list[str], item_ids: list[str]) -> None:
    problem = "there are no rows with both a user and an item."
    if item_ids and not user_ids:
        table.refuse(f"{problem} Column {quoted(table.labels['user'])} is empty.{other_users(table)}")
    if user_ids and not item_ids:
        table.refuse(f"{problem} Column {quoted(table.labels['item'])} is empty. Check --item-col.")
    if not table.one(f"SELECT 1 FROM raw WHERE {_USABLE} LIMIT 1"):
        table.refuse(problem)
    for role in table.roles:
        is_path = (
            not role.aside
            and "." in (role.chosen or "")
            and table.labels.get(role.name) not in (None, *table.source.header)
        )
        if is_path and not table.one(f'SELECT 1 FROM raw WHERE "{role.name}" NOTNULL LIMIT 1'):
            table.refuse(f"no row has a value at {quoted(table.labels[role.name])}. Check {role.flag}.")


def _as_log(
    columns: dict[str, NDArray[Any]],
    user_ids: list[str],
    item_ids: list[str],
    type_names: list[str],
    zone_names: list[str] | None,
) -> Log:
    users, items, times = (columns.pop(name).astype(np.int64, copy=False) for name in ("users", "items", "times"))
    types = columns.pop("types").astype(np.int64) if "types" in columns else np.zeros(len(times), np.int64)
    zones = Labels(zone_names, columns.pop("zones").astype(np.int64)) if zone_names and zone_names[1:] else None
    values = None if np.isnan(columns.get("amounts", np.nan)).all() else columns["amounts"]
    return Log(user_ids, item_ids, type_names, users, items, times, types, Reading({}, {}, []), values, zones)


def _distinct_events(table: Table, log: Log) -> Log:
    repeated = _repeated(log.users, log.items, log.times, log.types)
    table.skipped["duplicate"] = int(repeated.sum())
    if log.given_values is not None and (lost := int(np.count_nonzero(repeated & ~np.isnan(log.given_values)))):
        table.note(f"{lost:,} of the duplicates have a value. An event keeps the value of its first row only.")
    log = log.where(~repeated if table.skipped["duplicate"] else slice(None))
    type_names, types = without_unused(log.type_names, log.types)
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


def _sorted_columns(table: Table, time_format: str | None) -> dict[str, NDArray[Any]]:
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
    if table.one("SELECT count(*) FROM raw")[0] - table.rows_above > len(columns["times"]):
        counts = f"count(*) FILTER (NOT {_HAS_USER}), count(*) FILTER ({_HAS_USER} AND NOT {_HAS_ITEM})"
        no_user, no_item = table.one(f"SELECT {counts} FROM raw")
        table.skipped |= {"with no user": no_user - table.empty_rows("user", "item", "time"), "with no item": no_item}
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
