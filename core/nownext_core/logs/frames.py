"""Tables that are already in memory: pandas, Polars and Arrow. None of those libraries is imported here."""

import re
from collections.abc import Sequence
from typing import Any, Protocol

import duckdb
import numpy as np

from nownext_core.logs.columns import Role, plain
from nownext_core.logs.files import STANDARD_INPUT
from nownext_core.logs.names import LIKELY
from nownext_core.logs.source import Source
from nownext_core.logs.structured import typed_source
from nownext_core.util.urls import Location


class Frame(Protocol):
    """A table with Arrow's stream interface, which pandas, Polars and PyArrow all have."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data = Location | Frame


class _Stream:
    """Shows DuckDB only the stream of a table. For a Polars table it would otherwise need PyArrow."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._frame.__arrow_c_stream__(requested_schema)


def name_of(data: Data) -> str:
    return "The table" if not isinstance(data, Location) else "Standard input" if data == STANDARD_INPUT else str(data)


def frame_source(db: duckdb.DuckDBPyConnection, frame: Any, roles: Sequence[Role], whole: bool = False) -> Source:
    """With `whole`, the columns that have no role are read too."""
    if hasattr(frame, "reset_index"):  # pandas, whose own stream needs PyArrow.
        # From a sample, DuckDB could take a column of mixed ids for numbers.
        db.execute(f"SET pandas_analyze_sample = {len(frame) + 1}")
        db.register("frame", _needed_part(frame, roles, whole))
    elif hasattr(frame, "__len__"):
        db.register("frame", _Stream(frame))
    else:  # A reader gives its rows only once.
        db.register("stream", _Stream(frame))
        db.execute("CREATE TABLE frame AS FROM stream")
    return typed_source(db, "frame")


def _needed_part(frame: Any, roles: Sequence[Role], whole: bool) -> Any:
    """A named index counts as columns. Unused columns keep only their names: DuckDB is slow on some pandas types."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame.copy(deep=False)
    header = list(map(str, frame.columns))
    needed = {at for role in roles for at in role.matches(header)}
    needed |= {at for role in roles for tier in role.by_tier(header) for at in tier}
    needed |= {at for at, name in enumerate(header) if re.search(f"{LIKELY['user']}|{LIKELY['time']}", plain(name))}
    # A message shows every column, and a dotted path or a `+` may lead into any.
    whole = whole or not all(role.matches(header) for role in roles if role.required or role.chosen)
    for at in range(len(header)):
        column = frame.iloc[:, at]
        if not (whole or at in needed):
            frame.isetitem(at, np.nan)
        elif column.dtype.kind not in "biufM" and column.dtype != object and not _has_role(at, roles, header):
            frame.isetitem(at, column.astype("string"))
    return frame


def _has_role(position: int, roles: Sequence[Role], header: list[str]) -> bool:
    return any(position in role.matches(header) for role in roles if not role.aside)
