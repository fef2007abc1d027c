"""Finding the rows of a log that say the same event again. The rules are those of a store."""

import numpy as np

from nownext_core.data.fields import EVENT_ID
from nownext_core.data.log import Log
from nownext_core.util.arrays import Bools, Ints


def find_duplicates(log: Log) -> Bools:
    """Return which rows can go without losing an event, a value or an event id."""
    duplicate = np.zeros(len(log), dtype=bool)
    has_id = np.zeros(len(log), dtype=bool)
    if ids := log.labels(EVENT_ID):
        has_id = ids.numbers > 0
        rows = np.flatnonzero(has_id)
        duplicate[rows] = _follows_an_equal([log.users[rows], ids.numbers[rows]])

    # Without an id, only rows of one user at one time can be the same event.
    rows = np.flatnonzero(log.tied | np.append(log.tied[1:], False))
    moments = (~log.tied[rows]).astype(np.int64).cumsum()
    kinds = log.items[rows] * len(log.type_names) + log.types[rows]
    has_value = ~np.isnan(log.values[rows])
    values = np.unique(log.values[rows], return_inverse=True)[1]
    # Of equal rows, the one that says most stays.
    preference = 2 * ~has_id[rows] + ~has_value
    same_line = _follows_an_equal([moments, kinds, values], preference)
    same_action = _follows_an_equal([moments, kinds], preference)
    duplicate[rows] |= ~has_id[rows] & np.where(has_value, same_line, same_action)
    return duplicate


def _follows_an_equal(keys: list[Ints], preference: Ints | None = None) -> Bools:
    """Mark all but one of the rows that have the same keys. The lowest `preference` stays, and then the first."""
    order = np.lexsort(keys if preference is None else [preference, *keys])
    follows = np.zeros(len(order), dtype=bool)
    follows[order[1:]] = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    return follows
