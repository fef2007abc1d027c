"""From an interaction log, in files or in a table, to a Log."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import DEFAULT_TYPE, Labels
from nownext_core.data.log import Log, Reading, without_unused
from nownext_core.data.times import END_OF_TIME
from nownext_core.errors import quoted
from nownext_core.logs import names
from nownext_core.logs.advice import advise_on_log, other_users
from nownext_core.logs.choosing import is_dump
from nownext_core.logs.clock_column import join_clock
from nownext_core.logs.columns import Role
from nownext_core.logs.duplicates import find_duplicates
from nownext_core.logs.event_id_column import without_row_numbers, without_shared_ids
from nownext_core.logs.frames import Data
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.opening import open_table
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import literal
from nownext_core.logs.table import RowError, Table
from nownext_core.logs.time_column import milliseconds, refuse_unreadable
from nownext_core.logs.timezone_column import read_timezones
from nownext_core.logs.type_column import MINUS_MARKS, advise_on_negative, choose_type_column, is_negative, with_returns
from nownext_core.logs.value_column import read_guessed_values, read_values
from nownext_core.util.arrays import Ints

_HAS_USER, _HAS_ITEM = (f"coalesce(\"{role}\", '') IN (SELECT written FROM {role}s)" for role in ("user", "item"))
_USABLE = f"{_HAS_USER} AND {_HAS_ITEM}"
# For each optional column: what is fetched, and from where.
_OPTIONAL = {
    "type": ("types.number AS types", "JOIN types ON coalesce(raw.type, '') = types.written"),
    "value": ("coalesce(amount, 'nan') AS amounts", "LEFT JOIN amounts ON raw.value = amounts.written"),
    "timezone": ("coalesce(timezones.number, 0) AS zones", "LEFT JOIN timezones ON raw.timezone = timezones.written"),
    "event_id": ("coalesce(event_ids.number + 1, 0) AS ids", "LEFT JOIN event_ids ON raw.event_id = event_ids.written"),
    "quantity": (f"{is_negative('quantity')} AS negative_quantity", ""),
    "money": (f"{is_negative('money')} AS negative_money", ""),
}


def read_log(data: Data, options: LogOptions, recorded: LogOptions | None = None) -> Log:
    """`recorded` are the options of a model's training. They fill the gaps in `options`, except for `dump`'s files."""
    given = options
    options = recorded.overridden_by(given) if recorded else given
    with open_table(data, _roles(options, given), options, options.as_flags()) as table:
        from_dump = is_dump(table.source)
        time_format = given.time_format if from_dump else options.time_format
        header_again = " AND ".join(f'"{role}" = {literal(table.labels[role])}' for role in ("time", "item"))
        table.skipped["repeated header"] = table.one(f"DELETE FROM raw WHERE {header_again}")[0]
        user_ids, item_ids = number_ids(table, "user"), number_ids(table, "item")
        _require_rows(table, user_ids, item_ids)
        choose_type_column(table, _USABLE)
        log = _as_log(table, user_ids, item_ids, time_format)
        trusts_ids = from_dump or "event_id" in table.named
        log = _distinct_events(table, without_shared_ids(table, log, is_trusted=trusts_ids))
        if not trusts_ids:
            log = without_row_numbers(table, log)
        advise_on_log(table, log)
        return replace(log, reading=table.reading())


def _roles(options: LogOptions, given: LogOptions) -> list[Role]:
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
        role("event_id", names.EVENT_ID, "event_id_col", required=False, extra=True),
        role("quantity", names.QUANTITY, "returns_col", required=False, aside=True, marks=MINUS_MARKS),
        Role("money", names.AMOUNT, required=False, chosen=given.value_col, aside=True, marks=MINUS_MARKS),
    ]
    return [role for role in roles if role.chosen != "" or not (role.extra or role.aside)]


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


def _as_log(table: Table, user_ids: list[str], item_ids: list[str], time_format: str | None) -> Log:
    """Read the other columns, and return one event for each row that has a user and an item."""
    type_names = number_ids(table, "type", DEFAULT_TYPE) if "type" in table.labels else [DEFAULT_TYPE]
    if "value" in table.labels:
        (read_values if "value" in table.named else read_guessed_values)(table, _USABLE)
    zones = read_timezones(table, _USABLE, is_named="timezone" in table.named) if "timezone" in table.labels else []
    event_ids = ["", *_event_ids(table)] if "event_id" in table.labels else []
    if "clock" in table.labels:
        time_format = join_clock(table, time_format, _USABLE)
    columns = _sorted_columns(table, time_format)
    table.db.execute("DROP TABLE raw")

    def numbers(name: str) -> Ints:
        return columns.pop(name).astype(np.int64, copy=False)

    times = numbers("times")
    log = Log(
        user_ids,
        item_ids,
        type_names,
        users=numbers("users"),
        items=numbers("items"),
        times=times,
        types=numbers("types") if "types" in columns else np.zeros(len(times), np.int64),
        reading=Reading({}, {}, []),
        given_values=None if np.isnan(columns.get("amounts", np.nan)).all() else columns["amounts"],
        given_timezones=Labels(zones, numbers("zones")) if zones[1:] else None,
        given_event_ids=Labels(event_ids, numbers("ids")) if event_ids[1:] else None,
    )
    if np.any(columns.get("negative_quantity", False)):
        return with_returns(table, log, columns["negative_quantity"], is_named="quantity" in table.named)
    if np.any(columns.get("negative_money", False)):
        advise_on_negative(table, log, columns["negative_money"], "money")
    return log


def _event_ids(table: Table) -> list[str]:
    try:
        return number_ids(table, "event_id")
    except RowError as error:
        raise RowError(f"{error} To read the log without event ids, pass --event-id-col ''.") from None


def _distinct_events(table: Table, log: Log) -> Log:
    duplicate = find_duplicates(log)
    table.skipped["duplicate"] = int(duplicate.sum())
    log = log.where(~duplicate if table.skipped["duplicate"] else slice(None))
    type_names, types = without_unused(log.type_names, log.types)
    return replace(log, type_names=type_names, types=types)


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
