"""Tables that are already in memory: pandas, Polars and Arrow. None of those libraries is imported here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import duckdb

from nownext_core.logs.columns import Role
from nownext_core.logs.source import Source
from nownext_core.logs.structured import typed_source


class Frame(Protocol):
    """A table with Arrow's stream interface, which pandas, Polars and PyArrow all have."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Data = Path | Frame


class _Stream:
    """Shows DuckDB only the stream of a table. For a Polars table it would otherwise need PyArrow."""

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._frame.__arrow_c_stream__(requested_schema)


def name_of(data: Data) -> str:
    return str(data) if isinstance(data, Path) else "The table"


def frame_source(db: duckdb.DuckDBPyConnection, frame: Any, roles: Sequence[Role], whole: bool = False) -> Source:
    """With `whole`, the columns that have no role are read too."""
    if hasattr(frame, "reset_index"):  # pandas, whose own stream needs PyArrow.
        # From a sample, DuckDB could take a column of mixed ids for numbers.
        db.execute(f"SET pandas_analyze_sample = {len(frame) + 1}")
        db.register("frame", _needed_part(frame, roles, whole))
    else:
        db.register("frame", _Stream(frame))
    return typed_source(db, "frame")


def _needed_part(frame: Any, roles: Sequence[Role], whole: bool) -> Any:
    """A named index counts as columns. Unused columns keep only their names, as DuckDB refuses some pandas types."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame.copy(deep=False)
    needed = {position for role in roles for position in role.matches(list(map(str, frame.columns)))}
    for position in set(range(len(frame.columns))) - needed:
        if not whole:
            frame.isetitem(position, False)
        elif (column := frame.iloc[:, position]).dtype.kind not in "biufM" and column.dtype != object:
            frame.isetitem(position, column.astype("string"))
    return frame
