"""Settling each event's type: which column has it, and which events are returns."""

import re
import shlex
from dataclasses import replace

import numpy as np

from nownext_core.data.events import RETURN_TYPE, Labels, type_key
from nownext_core.data.fields import VALUE
from nownext_core.data.log import Log
from nownext_core.errors import quoted
from nownext_core.logs.names import TYPES_OF_RECORD, TYPES_THAT_UNDO
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table
from nownext_core.util.arrays import Bools
from nownext_core.util.disk import in_parts
from nownext_core.util.progress import counted

MINUS_MARKS = "-(\N{MINUS SIGN}"
_NEGATIVE = r"\s*((\p{Sc}|[A-Z]{3})?\s*[-(\x{2212}][^-]*[1-9][^-]*|[^-]*[1-9][^-]*-\s*)"


def is_negative(role: str) -> str:
    """Return an expression for whether a column of `raw` holds a negative number."""
    return f"coalesce(regexp_full_match({role}, '{_NEGATIVE}'), false)"


def choose_type_column(table: Table, rows: str) -> None:
    """Take the second column of types, if the first only says that these rows are events."""
    if "other_type" in table.labels:
        kinds = ", ".join(map(literal, TYPES_OF_RECORD))
        if not table.one(f"SELECT 1 FROM raw WHERE {rows} AND lower(type) NOT IN ({kinds}) LIMIT 1"):
            table.db.execute("UPDATE raw SET type = other_type")
            table.labels["type"] = table.labels["other_type"]


def with_returns(table: Table, log: Log, negative: Bools, *, is_named: bool) -> Log:
    """Make returns of the events with a negative quantity. Their values become negative too.

    A type such as `refund` already says that nothing was bought. It stays, unless the user has named the column.
    """
    label = quoted(table.labels["quantity"])
    undoes = np.array([bool(re.search(TYPES_THAT_UNDO, type_key(name))) for name in log.type_names])
    retyped = negative if is_named else negative & ~undoes[log.types]
    if not is_named and retyped.any():
        rows = counted(int(retyped.sum()), "row")
        table.note(f"Column {label} is negative in {rows}. Such a row is a return, and has the type {RETURN_TYPE}.")
    advise_on_negative(table, log, negative & ~retyped, "quantity")
    if VALUE in log.optional:
        values = in_parts(lambda chosen, own: np.where(chosen, 0 - np.abs(own), own), negative, log.values)
        log = log.with_column(VALUE, values)
    names = log.type_names if RETURN_TYPE in log.type_names else [*log.type_names, RETURN_TYPE]
    return replace(
        log,
        type_names=names,
        types=in_parts(lambda chosen, own: np.where(chosen, names.index(RETURN_TYPE), own), retyped, log.types),
        returns=Labels(["", *log.type_names], in_parts(lambda chosen, own: chosen * (own + 1), negative, log.types)),
    )


def advise_on_negative(table: Table, log: Log, negative: Bools, role: str) -> None:
    """Name the events that are negative in a column and keep their type. An amount may be a discount or a dislike."""
    is_return = np.array([type_key(name) == RETURN_TYPE for name in log.type_names])[log.types]
    negative = negative & ~is_return
    if not negative.any():
        return
    kinds = np.unique(log.types[negative])
    flags = ["--returns-col", table.labels[role]]
    if role == "quantity" or ("type" in table.labels and negative[np.isin(log.types, kinds)].all()):
        flags = ["--negative-types", ",".join(log.type_names[kind] for kind in kinds[:10])]
    table.note(
        f"Column {quoted(table.labels[role])} is negative in {counted(int(negative.sum()), 'row')}, as for a return. "
        f"To keep a model from learning those as purchases, train it with {shlex.join(flags)}."
    )
