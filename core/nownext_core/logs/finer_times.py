"""Finding the real time in a log that also has a column of dates."""

import re

from nownext_core.logs.columns import Role, plain
from nownext_core.logs.source import CLOCK, DATE, Column, Source, looks_like_a_time

_WHOLE_DAY = rf"({DATE})([T ]00:00(:00(\.0+)?)?( ?(Z|UTC|[+-]\d\d(:?\d\d)?))?)?"
_OF_ANOTHER_EVENT = r"ship|deliver|updat|modif|load|ingest|export|sync|receiv|regist|signup"


def is_date(source: Source, column: Column) -> bool:
    return source.looks_like(_WHOLE_DAY, column)


def clock_beside(source: Source, date: Column) -> Column | None:
    """Return `order_time` for `order_date`, if it has a time of day in every row."""
    for column in source.columns:
        if plain(column.name) == plain(date.name).replace("date", "time") and source.looks_like(CLOCK, column):
            is_clock = f"regexp_full_match(other, '{CLOCK}')"
            return column if _holds(source, date, column, f"bool_and({is_clock})") else None
    return None


def time_beside(source: Source, date: Column, role: Role) -> Column | None:
    """Return a column of whole times that fall on these dates. A time zone may move some to the next or the last."""
    columns = [column for column in source.columns if column != date and _may_be_time(source, column)]
    by_name = [columns[at] for tier in role.by_tier([column.name for column in columns]) for at in tier]
    days_apart = f"if(starts_with(other, date), 0, coalesce(abs({_day('other')} - {_day('date')}), 2))"
    is_finer = f"bool_or(NOT regexp_full_match(other, '{_WHOLE_DAY}'))"
    agrees = f"{is_finer} AND max({days_apart}) <= 1 AND avg({days_apart}) <= 0.5"
    return next(
        (column for column in dict.fromkeys([*by_name, *columns]) if _holds(source, date, column, agrees)), None
    )


def _may_be_time(source: Source, column: Column) -> bool:
    sample = source.samples.get(column.name, "")
    is_finer = looks_like_a_time(sample) and not re.fullmatch(DATE, sample)
    return is_finer and not re.search(_OF_ANOTHER_EVENT, plain(column.name))


def _day(text: str) -> str:
    return rf"""CASE WHEN regexp_matches({text}, '^\d{{10}}') THEN to_timestamp(left({text}, 10)::BIGINT)::DATE
                     ELSE try_strptime(left({text}, 10), ['%Y-%m-%d', '%Y%m%d'])::DATE END"""


def _holds(source: Source, date: Column, other: Column, condition: str) -> bool:
    """Return whether all dates are whole days, and a condition on the whole file is met."""
    cells = f"trim({date.text}) AS date, trim(coalesce({other.text}, '')) AS other"
    rows = f"(SELECT {cells} FROM {source.relation} OFFSET {source.rows_above}) WHERE date <> ''"
    query = f"SELECT bool_and(regexp_full_match(date, '{_WHOLE_DAY}')) AND {condition} FROM {rows}"
    return bool(source.db.execute(query).fetchall()[0][0])
