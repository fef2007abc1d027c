"""Turning a column of text into milliseconds, without guessing."""

import duckdb

from nownext_core.data.times import COMPACT_DATE, END_OF_TIME, UNIX_UNITS
from nownext_core.errors import NownextError
from nownext_core.logs.id_column import MISSING_MARKS, SPACES
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table

_TEXT = f"trim(time, {SPACES})"
_DOTTED = f"replace({_TEXT}, ',', '.')"  # With a decimal point for a decimal comma.
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = [f"%d{mark}%m{mark}%Y{clock}" for mark in "/.-" for clock in _CLOCKS]
_MONTH_FIRST = [f"%m{mark}%d{mark}%Y{clock}" for mark in "/-" for clock in _CLOCKS]
_UNAMBIGUOUS = [
    date + clock
    for date in ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")
    for clock in _CLOCKS
]
# Zone names other than UTC are left out: BST, CST and IST each mean several things.
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d?:\d\d(:\d\d([.,]\d+)?)?)?"
_OFFSET = r" ?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)"
_SPREADSHEET_DAYS = r"[3-5]\d{4}([.,]\d+)?"  # 1982 to 2064
_ASK_FOR_FORMAT = "Give its pattern with --time-format, such as '%d/%m/%Y %H:%M'."


def milliseconds(table: Table, time_format: str | None, rows: str) -> str:
    """An expression for the column `time` in the rows that meet a condition. It is NULL where unreadable."""
    usable = f"(SELECT time FROM raw WHERE {rows})"

    def all_match(pattern: str) -> bool:
        other = f"NOT regexp_full_match({_TEXT}, '{pattern}') LIMIT 1"
        # The first row nearly always settles it, and DuckDB would match every row before it applied the limit.
        return not any(
            table.one(f"SELECT 1 FROM {part} WHERE {other}") for part in (f"(FROM {usable} LIMIT 1)", usable)
        )

    if time_format == "spreadsheet":
        seconds = f"round((TRY_CAST({_DOTTED} AS DOUBLE) - 25569) * 86400)"
        return _epoch(f"TRY(make_timestamp({seconds}::BIGINT * 1000000))")
    if time_format not in (None, "unix"):
        try:
            table.one(f"SELECT try_strptime('', {literal(time_format)})")
        except duckdb.Error as error:
            raise NownextError(
                f"--time-format is not usable. {str(error).splitlines()[0].partition(': ')[2]}"
            ) from None
        return _formatted([str(time_format)])
    if time_format is None and all_match(COMPACT_DATE):
        return _formatted(["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S"])
    if time_format is None and all_match(_SPREADSHEET_DAYS):
        table.refuse_first("time", rows, "may be a spreadsheet's day number. Pass --time-format spreadsheet or unix.")
    scientific = "TRY_CAST(time AS DECIMAL(38, 9))::VARCHAR"
    offset_as_number = rf"regexp_replace(regexp_replace({_DOTTED}, ' ?(UTC|GMT)$', 'Z'), ' ([+Z-])', '\1')"
    # The commonest forms come first, as a row stops at its first match.
    return rf"""CASE
        WHEN strlen(time) IN (10, 13, 16) AND TRY_CAST(time AS BIGINT)::VARCHAR = time THEN {_unix("time::BIGINT", "0")}
        WHEN regexp_full_match({_TEXT}, '{_ISO}') THEN {_epoch(f"TRY_CAST({_DOTTED} AS TIMESTAMP)")}
        WHEN regexp_full_match({_TEXT}, '{_ISO}{_OFFSET}') THEN {_epoch(f"TRY_CAST({offset_as_number} AS TIMESTAMPTZ)")}
        WHEN regexp_full_match({_TEXT}, '-\d+(\.\d*)?') THEN -1
        WHEN {"false" if time_format else f"regexp_full_match({_TEXT}, '{COMPACT_DATE}') AND strlen({_TEXT}) = 8"}
            THEN {_formatted(["%Y%m%d"])}
        WHEN regexp_full_match({_TEXT}, '\d{{1,20}}(\.\d*)?|\d{{9,13}},\d+') THEN {_decimal(_DOTTED)}
        WHEN regexp_full_match(time, '\d(\.\d+)?e\+?\d\d?|\d\.\d{{8,}}E\+?\d\d?') THEN {_decimal(scientific)}
        WHEN regexp_matches({_TEXT}, '^\d\d?[-/.]\d\d?[-/.]\d{{4}}') THEN {_day_and_month(table, rows)}
        WHEN regexp_matches(time, '\d{{4}}') THEN {_formatted(_UNAMBIGUOUS)}
    END"""


def refuse_unreadable(table: Table, expression: str, time_format: str | None, rows: str) -> None:
    rounded = r"regexp_full_match(time, '\d([.,]\d{1,7})?E\+\d\d')"
    table.refuse_first("time", f"{rows} AND {rounded}", "was rounded as a number. Export the column as text or dates.")
    fix = (
        "Check --time-format."
        if time_format
        else "Correct the row, or give the pattern of all rows with --time-format."
    )
    table.refuse_first("time", f"{rows} AND ({expression}) IS NULL", f"is not a time. {fix}")
    outside = f"{rows} AND ({expression}) NOT BETWEEN 0 AND {END_OF_TIME - 1}"
    table.refuse_first("time", outside, "is not between the years 1970 and 5138.")


def sortable_dates(table: Table, column: str) -> dict[str, str] | None:
    """Return each cell of a column of dates as 2024-03-01, with any time of day. None unless one form fits them all."""
    text = f"trim({column}, {SPACES})"
    readings = []
    for patterns in (_DAY_FIRST, _MONTH_FIRST, _UNAMBIGUOUS):
        query = f"""SELECT DISTINCT {column}, try_strptime({text}, {literal(patterns)})::VARCHAR
                    FROM raw WHERE {text} NOT IN ('', 'n/a') AND {text} NOT IN {MISSING_MARKS}"""
        dates = dict(table.db.execute(query).fetchall())
        if None not in dates.values() and dates not in readings:
            readings.append(dates)
    if len(readings) != 1:
        return None
    return {written: date.removesuffix(" 00:00:00") for written, date in readings[0].items()}


def _unix(whole: str, thousandths: str) -> str:
    (seconds, _), *finer = UNIX_UNITS
    cases = " ".join(f"WHEN {whole} < {limit} THEN {whole} // {10**6 // unit}" for limit, unit in finer)
    return f"TRY_CAST(CASE WHEN {whole} < {seconds} THEN {whole} * 1000 + {thousandths} {cases} END AS BIGINT)"


def _decimal(text: str) -> str:
    return _unix(f"split_part({text}, '.', 1)::HUGEINT", f"rpad(split_part({text}, '.', 2), 3, '0')::INT")


def _epoch(timestamp: str) -> str:
    """A time without an offset is in the session's zone. epoch_ms would round, where HTTP's times are cut."""
    return f"epoch_us(({timestamp})::TIMESTAMPTZ) // 1000"


def _formatted(patterns: list[str]) -> str:
    return _epoch(f"try_strptime({_TEXT}, {literal(patterns)})")


def _day_and_month(table: Table, rows: str) -> str:
    """The order of day and month that reads more of the rows."""
    day_first, month_first = _formatted(_DAY_FIRST), _formatted(_MONTH_FIRST)
    rows = f"(time[2] IN ('/', '.', '-') OR time[3] IN ('/', '.', '-') OR time[1] = ' ') AND {rows}"
    by_day, by_month = table.one(f"SELECT count({day_first}), count({month_first}) FROM raw WHERE {rows}")
    if by_day == by_month > 0:
        problem = f"could have the day or the month first. {_ASK_FOR_FORMAT}"
        table.refuse_first("time", f"{rows} AND {day_first} <> {month_first}", problem)
    if by_day or by_month:
        table.note(f"Dates have the {'day' if by_day >= by_month else 'month'} first.")
    return day_first if by_day >= by_month else month_first
