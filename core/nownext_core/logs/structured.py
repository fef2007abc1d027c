"""JSON and Parquet, whose columns have names and types."""

import re
from dataclasses import replace
from typing import Literal

import duckdb

from nownext_core.data.catalogue import AttributeType
from nownext_core.errors import NownextError
from nownext_core.logs.source import MAX_LINE_BYTES, Column, Source, pointer


def parquet_source(db: duckdb.DuckDBPyConnection, file: str) -> Source:
    """`file` is the first arguments of DuckDB's reader."""
    return typed_source(db, f"read_parquet({file})")


def typed_source(db: duckdb.DuckDBPyConnection, relation: str) -> Source:
    described = db.execute(f"SELECT column_name, column_type FROM (DESCRIBE FROM {relation})").fetchall()
    return Source(db, relation, [_typed(name, f"#{at + 1}", kind) for at, (name, kind) in enumerate(described)])


def _typed(name: str, column: str, kind: str) -> Column:
    if kind == '"NULL"':  # DuckDB cannot read Polars's form of a column with no type.
        return Column(name, "NULL::VARCHAR")
    whole = f"to_json({column})::VARCHAR" if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")) else None
    if kind.endswith("[]"):
        column = _joined(column)
    elif kind == "BLOB":
        column = f"decode({column})"
    elif kind == "FLOAT":
        # Beyond 2 ** 24, float32 has already merged neighbouring ids and times.
        column = f"if(abs({column}) > 16777216 AND NOT isnan({column}), printf('%.5E', {column}), {column}::VARCHAR)"
    untyped = kind.startswith(("FLOAT", "DOUBLE", "DECIMAL"))
    return Column(name, f"{column}::VARCHAR", whole, untyped=untyped, kind=_kind_of(kind))


def _kind_of(kind: str) -> AttributeType | Literal["objects"]:
    if kind.startswith(("STRUCT", "MAP", "UNION", "BLOB")) or kind.removesuffix("[]").endswith("]"):
        return "objects"
    if kind.endswith("[]"):
        return "list"
    is_number = re.fullmatch(r"U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*", kind)
    return "number" if is_number else "boolean" if kind == "BOOLEAN" else "text"


def json_objects(file: str) -> str:
    """One object a line, or one array of objects."""
    return f"read_json_objects({file}, format='auto', maximum_object_size={MAX_LINE_BYTES})"


def json_source(db: duckdb.DuckDBPyConnection, file: str) -> Source:
    relation = json_objects(file)
    kinds = db.execute(
        f"""SELECT key, bool_or(type = 'DOUBLE'), bool_or(type = 'VARCHAR'), bool_or(type = 'NESTED'),
                   bool_or(has_objects), bool_and(type IN ('VARCHAR', 'NULL'))
            FROM (SELECT DISTINCT json_structure(json) AS shape FROM {relation}),
                 (SELECT key, if(left(value, 1) IN ('[', '{{'), 'NESTED', value ->> '$') AS type,
                         contains(value, '{{') AS has_objects FROM json_each(shape))
            WHERE key IS NOT NULL GROUP BY key ORDER BY key"""
    ).fetchall()
    if not kinds:
        raise NownextError("there are no JSON objects. Write one on each line.")
    columns = []
    for key, has_floats, has_text, is_nested, has_objects, only_text in kinds:
        text, untyped = f"(json ->> {pointer(key)})", has_floats and not has_text
        if is_nested:
            joined = _joined(f"(json -> {pointer(key)}) ->> '$[*]'")
            flat = f"if(json_type(json, {pointer(key)}) = 'ARRAY', {joined}, {text})"
            columns.append(Column(key, flat, text, untyped=untyped, kind="objects" if has_objects else "list"))
        else:
            columns.append(Column(key, text, untyped=untyped, kind="text" if has_text and only_text else None))
    malformed = "if(starts_with(json, '{'), NULL, 'is not a JSON object.')"
    return Source(db, relation, columns, marks={"malformed": malformed})


def untyped_json_source(db: duckdb.DuckDBPyConnection, file: str) -> Source:
    """For JSON that was made from a format without types, so that its texts may be numbers."""
    source = json_source(db, file)
    source.columns = [replace(c, untyped=True, kind=None) if c.kind == "text" else c for c in source.columns]
    return source


def _joined(parts: str) -> str:
    """A null leaves a gap, or a vector's later numbers would move up."""
    return f"array_to_string(list_transform({parts}, lambda part: coalesce(part::VARCHAR, '')), '|')"
