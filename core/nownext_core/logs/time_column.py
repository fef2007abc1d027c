"""Turning a column of text into milliseconds, without guessing."""

import duckdb

from nownext_core.errors import NownextError
from nownext_core.logs.options import LogOptions
from nownext_core.logs.table import Table
from nownext_core.times import END_OF_TIME, UNIX_UNITS

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = [f"%d{mark}%m{mark}%Y{clock}" for mark in "/.-" for clock in _CLOCKS]
_MONTH_FIRST = [f"%m{mark}%d{mark}%Y{clock}" for mark in "/-" for clock in _CLOCKS]
_COMPACT = ["%Y%m%d", "%Y%m%d%H%M%S"]
_ASK_FOR_FORMAT = "Give its pattern with --time-format, such as '%d/%m/%Y %H:%M'."


def add_milliseconds(table: Table, options: LogOptions) -> None:
    """Add the column `ms` to the table, from its column `time`."""
    try:
        table.db.execute("SET TimeZone = ?", [options.timezone or "UTC"])
    except duckdb.Error:
        raise NownextError(f"--timezone {options.timezone!r} is unknown. Use a name such as Europe/Berlin.") from None
    try:
        expression = _formatted([options.time_format]) if options.time_format else _expression(table)
        table.db.execute(f"ALTER TABLE raw ADD ms BIGINT; UPDATE raw SET ms = {expression}")
    except duckdb.InvalidInputException as error:
        raise NownextError(f"--time-format is not usable: {error}") from None
    fix = "Check --time-format." if options.time_format else f"Mend the row. {_ASK_FOR_FORMAT}"
    table.refuse_first("time", "ms IS NULL", f"is not a time. {fix}")
    table.refuse_first("time", f"ms < 0 OR ms >= {END_OF_TIME}", "is not between the years 1970 and 5138.")


def _expression(table: Table) -> str:
    if _all_match(table, r"(19[7-9]\d|20\d\d)(0[1-9]|1[0-2])[0-3]\d(\d{6})?"):
        return _formatted(_COMPACT)
    if _all_match(table, r"\d{1,18}"):
        return _unix("time::BIGINT", "0")
    whole, decimals = "split_part(time, '.', 1)::HUGEINT", "rpad(split_part(time, '.', 2), 3, '0')::INT"
    return rf"""CASE
        WHEN regexp_full_match(time, '-\d+(\.\d*)?') THEN -1
        WHEN regexp_full_match(time, '\d{{1,20}}(\.\d*)?') THEN {_unix(whole, decimals)}
        WHEN regexp_matches(time, '^\d{{4}}[-/]') THEN epoch_ms(TRY_CAST(time AS TIMESTAMPTZ))
        WHEN regexp_matches(time, '^\d\d?[-/.]\d\d?[-/.]\d{{4}}') THEN {_day_and_month(table)}
    END"""


def _all_match(table: Table, pattern: str) -> bool:
    return not table.one("SELECT 1 FROM raw WHERE NOT regexp_full_match(time, ?) LIMIT 1", [pattern])


def _unix(whole: str, thousandths: str) -> str:
    (seconds, _), *finer = UNIX_UNITS
    cases = " ".join(f"WHEN {whole} < {limit} THEN {whole} // {10**6 // unit}" for limit, unit in finer)
    return f"CASE WHEN {whole} < {seconds} THEN {whole} * 1000 + {thousandths} {cases} END"


def _formatted(patterns: list[str]) -> str:
    return f"epoch_ms(try_strptime(time, {duckdb.ConstantExpression(patterns)})::TIMESTAMPTZ)"


def _day_and_month(table: Table) -> str:
    """The order of day and month that reads more of the rows."""
    day_first, month_first = _formatted(_DAY_FIRST), _formatted(_MONTH_FIRST)
    by_day, by_month = table.one(
        rf"SELECT count({day_first}), count({month_first}) FROM raw WHERE regexp_matches(time, '^\d\d?[-/.]')"
    )
    if by_day == by_month > 0:
        problem = f"could have the day or the month first. {_ASK_FOR_FORMAT}"
        table.refuse_first("time", f"{day_first} <> {month_first}", problem)
    return day_first if by_day >= by_month else month_first
