"""JSON and Parquet, whose columns have names and types."""

import re
from pathlib import Path

import duckdb

from nownext_core.data.catalogue import AttributeType
from nownext_core.errors import NownextError
from nownext_core.logs.source import MAX_LINE_BYTES, Source, literal, path_literal


def parquet_source(db: duckdb.DuckDBPyConnection, path: Path) -> Source:
    return typed_source(db, f"read_parquet({path_literal(path)})")


def typed_source(db: duckdb.DuckDBPyConnection, relation: str) -> Source:
    described = db.execute(f"SELECT column_name, column_type FROM (DESCRIBE FROM {relation})").fetchall()
    source = Source(relation, [name for name, _ in described], [])
    for position, (_, kind) in enumerate(described):
        column = f"#{position + 1}"
        if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
            source.nested.add(position)
        if kind.endswith("[]"):
            column = _joined(column)
        elif kind == '"NULL"':  # DuckDB cannot read Polars's form of a column with no type.
            column = "NULL"
        elif kind == "BLOB":
            column = f"decode({column})"
        elif kind == "FLOAT":
            # Beyond 2 ** 24, float32 has already merged neighbouring ids and times.
            column = (
                f"if(abs({column}) > 16777216 AND NOT isnan({column}), printf('%.5E', {column}), {column}::VARCHAR)"
            )
        if kind.startswith(("FLOAT", "DOUBLE", "DECIMAL")):
            source.untyped.add(position)
        source.columns.append(f"{column}::VARCHAR")
        if kind != '"NULL"':
            source.types[position] = _type_of(kind)
    return source


def _type_of(kind: str) -> AttributeType | None:
    if kind.startswith(("STRUCT", "MAP", "UNION", "BLOB")) or kind.removesuffix("[]").endswith("]"):
        return None
    if kind.endswith("[]"):
        return "list"
    is_number = re.fullmatch(r"U?[A-Z]*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*", kind)
    return "number" if is_number else "boolean" if kind == "BOOLEAN" else "text"


def json_source(db: duckdb.DuckDBPyConnection, path: Path) -> Source:
    """One object a line, or one array of objects."""
    relation = f"read_json_objects({path_literal(path)}, format='auto', maximum_object_size={MAX_LINE_BYTES})"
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
    source = Source(relation, [key for key, *_ in kinds], [])
    source.malformed = "if(starts_with(json, '{'), NULL, 'is not a JSON object.')"
    for position, (key, has_floats, has_text, is_nested, has_objects, only_text) in enumerate(kinds):
        pointer = literal("/" + key.replace("~", "~0").replace("/", "~1"))
        column = f"(json ->> {pointer})"
        if is_nested:
            source.nested.add(position)
            joined = _joined(f"(json -> {pointer}) ->> '$[*]'")
            column = f"if(json_type(json, {pointer}) = 'ARRAY', {joined}, {column})"
            source.types[position] = None if has_objects else "list"
        elif has_text and only_text:
            source.types[position] = "text"
        if has_floats and not has_text:
            source.untyped.add(position)
        source.columns.append(column)
    return source


def _joined(parts: str) -> str:
    """A null leaves a gap, or a vector's later numbers would move up."""
    return f"array_to_string(list_transform({parts}, lambda part: coalesce(part::VARCHAR, '')), '|')"
