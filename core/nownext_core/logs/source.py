"""What a file's format has to tell the reader."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from nownext_core.data.catalogue import AttributeType

MAX_LINE_BYTES = 2_000_000


@dataclass
class Source:
    """How to read one file: SELECT columns FROM relation gives each row in order, as text."""

    relation: str
    header: list[str]
    columns: list[str]  # An expression for each name in the header.
    first_row: int = 1  # The number in the file of the relation's first row.
    rows_above: int = 0  # Rows of the relation that come before the data.
    untyped: set[int] = field(default_factory=set)  # Columns of delimited text or floats, whose ids get cleaned.
    nested: set[int] = field(default_factory=set)  # Columns of lists or objects. Lists are joined with `|`.
    types: dict[int, AttributeType | None] = field(default_factory=dict)  # Where the file states one. None is objects.
    malformed: str = "NULL"  # An expression that says what is wrong with a row, if anything.
    positions: dict[str, int] = field(default_factory=dict)  # By role, where a known layout has no header.


def literal(value: object) -> str:
    return str(duckdb.ConstantExpression(value))


def path_literal(path: Path) -> str:
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path.resolve())))  # DuckDB takes every path for a glob.
