"""Telling a column of event ids from one that only has the name, such as a column of order ids."""

import numpy as np

from nownext_core.data.events import Labels
from nownext_core.data.fields import EVENT_ID
from nownext_core.data.log import Log
from nownext_core.errors import quoted
from nownext_core.logs.duplicates import find_duplicates
from nownext_core.logs.table import Table
from nownext_core.util.arrays import Bools
from nownext_core.util.progress import counted

_USERS_OF_A_CODE = 3  # An id that so many users have stands for a kind of event, or for a concert.
_MOST_SHARED = 0.1  # Of the rows with an id. Above this, the rest are unique only by chance.


def without_shared_ids(table: Table, log: Log, *, is_trusted: bool) -> Log:
    """Remove the ids that different events share, because they would make those events one.

    In a trusted column, each user has ids of their own, so that many users may have the same.
    """
    if not (ids := log.labels(EVENT_ID)):
        return log
    shared = _is_shared(log, ids, is_trusted=is_trusted)
    if not shared.any():
        return log
    example = quoted(ids.names[ids.numbers[shared.argmax()]])
    problem = f"Column {quoted(table.labels[EVENT_ID.name])}: different events share an id, such as {example}."
    if shared.sum() > _MOST_SHARED * np.count_nonzero(ids.numbers):
        del table.labels[EVENT_ID.name]
        table.note(f"{problem} So it does not hold event ids, and it makes no row a duplicate.")
        return log.without_column(EVENT_ID)
    table.note(f"{problem} All are kept, {counted(int(shared.sum()), 'row')} without an event id.")
    return log.with_column(EVENT_ID, Labels(ids.names, np.where(shared, 0, ids.numbers)))


def without_row_numbers(table: Table, log: Log) -> Log:
    """Remove ids that count from 0 or 1, because tomorrow's file may have the same ones for other events.

    They stay only where nothing else tells two rows apart.
    """
    ids = log.labels(EVENT_ID)
    if not (ids and all(map(str.isdecimal, ids.names[1:])) and min(map(int, ids.names[1:])) <= 1):
        return log
    table.note(
        f"Column {quoted(table.labels[EVENT_ID.name])} may number the rows of this file, so it only tells equal rows "
        "apart. If no other file has the same ids, name it with --event-id-col."
    )
    bare = log.without_column(EVENT_ID)
    moments = np.cumsum(~log.tied)
    needed = np.isin(moments, moments[find_duplicates(bare)])
    return log.with_column(EVENT_ID, Labels(ids.names, np.where(needed, ids.numbers, 0))) if needed.any() else bare


def _is_shared(log: Log, ids: Labels, *, is_trusted: bool) -> Bools:
    """Times may differ: an event that was sent again is often logged again later."""
    pairs, firsts, groups = np.unique(log.users * len(ids.names) + ids.numbers, return_index=True, return_inverse=True)
    first = firsts[groups]
    values = np.unique(log.values, return_inverse=True)[1]
    differs = (log.items != log.items[first]) | (log.types != log.types[first]) | (values != values[first])
    is_shared = np.bincount(groups, differs) > 0
    if not is_trusted:
        numbers = pairs % len(ids.names)
        is_shared |= np.bincount(numbers)[numbers] >= _USERS_OF_A_CODE
    return np.logical_and(is_shared[groups], ids.numbers > 0)
