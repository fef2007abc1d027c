"""Telling a column of event ids from one that only has the name, such as a column of order ids."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from nownext_core.data.events import Labels
from nownext_core.data.fields import EVENT_ID
from nownext_core.data.log import Log
from nownext_core.errors import quoted
from nownext_core.logs.duplicates import find_duplicates
from nownext_core.logs.table import Table
from nownext_core.util.arrays import Bools
from nownext_core.util.disk import in_parts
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
    return log.with_column(EVENT_ID, Labels(ids.names, in_parts(np.multiply, ids.numbers, ~shared)))


def without_row_numbers(table: Table, log: Log) -> Log:
    """Remove ids that count from 0 or 1, because tomorrow's file may have the same ones for other events.

    They stay only where nothing else tells two rows apart.
    """
    ids = log.labels(EVENT_ID)
    if not (ids and _count_from_one(ids.names)):
        return log
    table.note(
        f"Column {quoted(table.labels[EVENT_ID.name])} may number the rows of this file, so it only tells equal rows "
        "apart. If no other file has the same ids, name it with --event-id-col."
    )
    bare = log.without_column(EVENT_ID)
    needed = bare.by_users(_is_at_time_of_duplicate)
    if not needed.any():
        return bare
    return log.with_column(EVENT_ID, Labels(ids.names, in_parts(np.multiply, ids.numbers, needed)))


def _count_from_one(names: Sequence[str]) -> bool:
    """The first name is the empty one."""
    return all(map(str.isdecimal, islice(names, 1, None))) and min(map(int, islice(names, 1, None))) <= 1


def _is_at_time_of_duplicate(log: Log) -> Bools:
    moments = np.cumsum(~log.tied)
    return np.isin(moments, moments[find_duplicates(log)])


def _is_shared(log: Log, ids: Labels, *, is_trusted: bool) -> Bools:
    """Times may differ: an event that was sent again is often logged again later."""
    is_shared = np.zeros(len(log), dtype=bool)
    users = np.zeros(len(ids.names), dtype=np.int32)  # Of each id.
    for events, part in log.parts():
        keys = part.users * len(ids.names) + ids.numbers[events]
        pairs, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        first = firsts[groups]
        values = np.unique(part.values, return_inverse=True)[1]
        differs = (part.items != part.items[first]) | (part.types != part.types[first]) | (values != values[first])
        is_shared[events] = (np.bincount(groups, differs) > 0)[groups]
        np.add.at(users, pairs % len(ids.names), np.int32(1))
    if not is_trusted:
        is_shared |= (users >= _USERS_OF_A_CODE)[ids.numbers]
    return np.logical_and(is_shared, ids.numbers > 0)
