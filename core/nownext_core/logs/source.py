"""What a file's format has to tell the reader."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import duckdb

from nownext_core.data.catalogue import AttributeType

MAX_LINE_BYTES = 2_000_000
CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)? ?([AaPp][Mm]|Z|UTC|[+-]\d\d(:?\d\d)?)?"
DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d{4}|(19|20)\d\d[01]\d[0-3]\d"
_SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Column:
    """One column of a file, or a field inside one."""

    name: str
    text: str  # An expression for its value. A list is joined with `|`.
    whole: str | None = None  # Only for a column of lists or objects: an expression for its JSON.
    keys: tuple[str, ...] = ()  # For a field: the way to it from the column that the expressions read.
    untyped: bool = False  # Delimited text or floats, whose ids get cleaned.
    kind: AttributeType | Literal["objects"] | None = None  # Where the file states it.

    @property
    def is_one_value(self) -> bool:
        return bool(self.keys) or not (self.whole or self.kind == "objects")

    @property
    def is_list(self) -> bool:
        return self.kind == "list"

    @property
    def json(self) -> str:
        """Text that holds a JSON list or object counts as one."""
        text = self.whole or self.text
        return f"if(left({text}, 1) IN ('[', '{{') AND json_valid({text}), TRY_CAST({text} AS JSON), to_json({text}))"


@dataclass
class Source:
    """How to read one file: SELECT columns FROM relation gives each row in order, as text."""

    db: duckdb.DuckDBPyConnection
    relation: str
    columns: list[Column]
    first_row: int = 1  # The number in the file of the relation's first row.
    rows_above: int = 0  # Rows of the relation that come before the data.
    has_header: bool = True
    positions: dict[str, int] = field(default_factory=dict)  # By role, where a known layout has no header.
    folders: list[Column] = field(default_factory=list)  # From folder names such as date=2024-03-01.
    # Expressions about each row. `malformed` says what is wrong with it, `swallowed` counts the lines inside its
    # quotes that look like rows, `lone` says that it has only one field, and `short` that it lacks the last.
    marks: dict[str, str] = field(default_factory=dict)
    empty: str | None = None  # A condition for rows that hold nothing, if the format has such rows.
    ends_line: bool | None = None  # Whether its last byte is a line end, if only that can show that it is whole.
    notes: list[str] = field(default_factory=list)

    @property
    def header(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def samples(self) -> dict[str, str]:
        """By name, an early value of each column that has one."""
        columns = [*self.columns, *self.folders]
        picked = ", ".join(f"TRY(left({column.whole or column.text}, 100))" for column in columns)
        try:
            query = f"SELECT {picked} FROM {self.relation} LIMIT {_SAMPLE_ROWS} OFFSET {self.rows_above}"
            rows = self.db.execute(query).fetchall()
        except duckdb.Error:  # Perhaps in a column that no one needs.
            return {}
        found = (
            (column.name, (cell or "").strip()) for row in rows[::-1] for column, cell in zip(columns, row, strict=True)
        )
        return {name: cell for name, cell in found if cell}

    def looks_like(self, pattern: str, column: Column) -> bool:
        return bool(re.fullmatch(pattern, self.samples.get(column.name, "")))


def looks_like_a_time(text: str) -> bool:
    return bool(re.fullmatch(rf"({DATE})([T ].*)?|[12]\d{{9}}(\d{{3}}){{0,3}}(\.\d+)?", text))


def literal(value: object) -> str:
    return str(duckdb.ConstantExpression(value))


def pointer(*keys: str) -> str:
    """The way to a field of a JSON value."""
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))


def path_literal(path: Path) -> str:
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve())))  # DuckDB takes every path for a glob.
