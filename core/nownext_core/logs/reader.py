"""From an interaction log, in files or in a table, to a Log."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nownext_core.data.events import DEFAULT_TYPE
from nownext_core.data.fields import EVENT_ID, OPTIONAL_FIELDS, VALUE
from nownext_core.data.log import Log, Reading, has_content, without_unused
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
from nownext_core.logs.guests import without_guests
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.opening import open_table
from nownext_core.logs.optional_columns import Selection, read_optional
from nownext_core.logs.options import LogOptions
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table
from nownext_core.logs.time_column import milliseconds, refuse_unreadable
from nownext_core.logs.type_column import MINUS_MARKS, advise_on_negative, choose_type_column, is_negative, with_returns
from nownext_core.util.disk import GrowingArray, slices

_HAS_USER, _HAS_ITEM = (f"coalesce(\"{role}\", '') IN (SELECT written FROM {role}s)" for role in ("user", "item"))
_USABLE = f"{_HAS_USER} AND {_HAS_ITEM}"
# By role, the columns that are fetched besides the optional fields, if the log has them.
_SELECTIONS = {
    "type": Selection("types.number", "JOIN types ON coalesce(raw.type, '') = types.written"),
    "quantity": Selection(is_negative("quantity")),
    "money": Selection(is_negative("money")),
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
        log = without_guests(table, log, (given.guest_id or "") if from_dump else options.guest_id)
        trusts_ids = from_dump or EVENT_ID.name in table.named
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
        role("time", names.TIME, "time_col", by_content=options.time_format is None),
        role("type", names.TYPE, "type_col", required=False),
        *(role(field.name, field.log_names, field.option, required=False, extra=True) for field in OPTIONAL_FIELDS),
        role("quantity", names.QUANTITY, "returns_col", required=False, aside=True, marks=MINUS_MARKS),
        Role("money", names.AMOUNT, required=False, chosen=given.column_of(VALUE), aside=True, marks=MINUS_MARKS),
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
    optional = {field: found for field in OPTIONAL_FIELDS if (found := read_optional(table, field, _USABLE))}
    if "clock" in table.labels:
        time_format = join_clock(table, time_format, _USABLE)
    selections = {role: selection for role, selection in _SELECTIONS.items() if role in table.labels}
    selections |= {field.name: selection for field, selection in optional.items()}
    columns = _sorted_columns(table, time_format, selections)
    times = columns["times"]
    fields = {field: selection.as_column(columns.pop(field.name)) for field, selection in optional.items()}
    log = Log(
        user_ids,
        item_ids,
        type_names,
        users=columns["users"],
        items=columns["items"],
        times=times,
        types=columns.get("type", np.broadcast_to(np.int64(0), len(times))),
        reading=Reading({}, {}, []),
        optional={field: column for field, column in fields.items() if has_content(column)},
    )
    if np.any(columns.get("quantity", False)):
        return with_returns(table, log, negative=columns["quantity"], is_named="quantity" in table.named)
    if np.any(columns.get("money", False)):
        advise_on_negative(table, log, negative=columns["money"], role="money")
    return log


def _distinct_events(table: Table, log: Log) -> Log:
    duplicate = log.by_users(find_duplicates)
    table.skipped["duplicate"] = int(duplicate.sum())
    log = log.where(~duplicate)
    type_names, types = without_unused(log.type_names, log.types)
    return replace(log, type_names=type_names, types=types)


def _sorted_columns(table: Table, time_format: str | None, selections: dict[str, Selection]) -> dict[str, NDArray[Any]]:
    """Fetch `users`, `items`, `times` and the selections, sorted by user, then time, then row."""
    ms = milliseconds(table, time_format, _USABLE)
    selected = "".join(f', {selection.expression} AS "{role}"' for role, selection in selections.items())
    joins = " ".join(selection.join for selection in selections.values())
    # In one statement, a join with a row's own event id and the sort would each need most of the memory.
    table.db.execute(
        f"""CREATE TABLE joined AS
            SELECT raw.rowid AS row, users.number AS users, items.number AS items, coalesce({ms}, -1) AS times
                {selected}
            FROM raw JOIN users ON raw.user = users.written JOIN items ON raw.item = items.written {joins};
            CREATE TABLE sorted AS SELECT * EXCLUDE (row) FROM joined ORDER BY users, times, row;
            DROP TABLE joined"""
    )
    columns = _fetch_sorted(table)
    if columns["times"].min() < 0 or columns["times"].max() >= END_OF_TIME:
        refuse_unreadable(table, ms, time_format, _USABLE)
    if table.one("SELECT count(*) FROM raw")[0] - table.rows_above > len(columns["times"]):
        counts = f"count(*) FILTER (NOT {_HAS_USER}), count(*) FILTER ({_HAS_USER} AND NOT {_HAS_ITEM})"
        no_user, no_item = table.one(f"SELECT {counts} FROM raw")
        table.skipped |= {"with no user": no_user - table.empty_rows("user", "item", "time"), "with no item": no_item}
    table.db.execute("DROP TABLE raw; DROP TABLE sorted")
    return columns


def _fetch_sorted(table: Table) -> dict[str, NDArray[Any]]:
    columns: defaultdict[str, GrowingArray] = defaultdict(GrowingArray)
    for rows in slices(table.one("SELECT count(*) FROM sorted")[0]):
        fetched = table.db.sql(f"FROM sorted WHERE rowid >= {rows.start} AND rowid < {rows.stop}").fetchnumpy()
        for name, part in fetched.items():
            columns[name].append(np.asarray(part, np.int64 if part.dtype.kind == "i" else None))
    return {name: column.finish() for name, column in columns.items()}
