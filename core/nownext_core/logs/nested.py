"""Fields inside lists and objects. A list on the way to a field gives one row for each element."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import duckdb

from nownext_core.logs.source import Column, Source, literal, pointer

Way = tuple[str, tuple[str, ...]]  # A column's JSON, and keys inside it.

_ROWS_TO_SEARCH, _MOST_FIELDS, _DEEPEST = 2000, 500, 6
_UNEQUAL = "has lists of different lengths in the chosen columns, so their elements cannot be paired."


def find_fields(source: Source) -> list[Column]:
    """Those of the first rows. Their values are added to the source's samples."""
    roots = [c for c in source.columns if c.kind == "objects" or source.looks_like(r"(?s)\[?\s*\{\s*\".*", c)]
    picked = ", ".join(root.json for root in roots)
    query = f"SELECT {picked} FROM {source.relation} LIMIT {_ROWS_TO_SEARCH} OFFSET {source.rows_above}"
    try:
        rows = source.db.execute(query).fetchall() if roots else []
    except duckdb.Error:
        return []
    fields: dict[str, Column] = {}
    for row in rows:
        for root, text in zip(roots, row, strict=True):
            for keys, value in _leaves(json.loads(text or "null"), ()):
                if keys and (name := ".".join([root.name, *keys])) not in fields and len(fields) < _MOST_FIELDS:
                    fields[name] = replace(field_of(root, keys), untyped=isinstance(value, float))
                    source.samples[name] = str(value)
    return list(fields.values())


def field_of(root: Column, keys: Sequence[str]) -> Column:
    return replace(root, name=".".join([root.name, *keys]), keys=tuple(keys), untyped=False, kind=None)


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, list):
        for element in value:
            yield from () if isinstance(element, list) else _leaves(element, keys)
    elif isinstance(value, dict):
        for key, inner in value.items() if len(keys) < _DEEPEST else ():
            yield from _leaves(inner, (*keys, key))
    elif value is not None:
        yield keys, value


class Rows:
    """A source's rows, with one for each element of the lists on the way to the `opened` columns.

    Lists at one depth are paired by position. An empty list leaves a row without a value, so that it can be counted.
    """

    def __init__(self, source: Source, opened: Sequence[Column]) -> None:
        self._source = source
        ways = [(c.json, c.keys[:depth]) for c in opened if c.keys or c.whole for depth in range(len(c.keys) + 1)]
        self._nodes: dict[Way, str] = {way: f"node_{number}" for number, way in enumerate(dict.fromkeys(ways))}
        self._plain: dict[str, str] = {}

    def text(self, column: Column) -> str:
        start, keys = self.json(column)
        if keys or (column.json, column.keys) in self._nodes:
            return f"({start} ->> {pointer(*keys) if keys else literal('$')})"
        return self._carried(column.text)

    def json(self, column: Column) -> Way:
        """The innermost value on the way to the column that each row has, and the keys that are left."""
        for depth in range(len(column.keys), -1, -1):
            if node := self._nodes.get((column.json, column.keys[:depth])):
                return node, column.keys[depth:]
        return self._carried(column.json), column.keys

    def select(self, picked: Mapping[str, str]) -> tuple[list[str], str]:
        """The query for expressions from `text` and `json`, and its column names. It adds the source's marks."""
        marks = {name: self._carried(mark) for name, mark in self._source.marks.items()}
        relation = self._source.relation
        if self._nodes:
            relation, problems = self._opened()
            marks |= {"malformed": f"coalesce({marks.get('malformed', 'NULL')}, {problems})", "record": "record"}
        columns = {**picked, **marks}
        return list(columns), f"SELECT {', '.join(columns.values())} FROM {relation}"

    def _carried(self, expression: str) -> str:
        return self._plain.setdefault(expression, f"plain_{len(self._plain)}") if self._nodes else expression

    def _opened(self) -> tuple[str, str]:
        """The relation, and an expression for what is wrong with a row."""
        roots = {root: self._carried(root) for root, keys in self._nodes if not keys}
        plain = ", ".join(f"{expression} AS {name}" for expression, name in self._plain.items())
        relation, problems = f"(SELECT {plain}, row_number() OVER () - 1 AS record FROM {self._source.relation})", []
        for depth in range(max(len(keys) for _, keys in self._nodes) + 1):
            level = {
                node: f"({self._nodes[root, keys[:-1]]} -> {pointer(keys[-1])})" if keys else roots[root]
                for (root, keys), node in self._nodes.items()
                if len(keys) == depth
            }
            for step in (
                "{value} AS {node}_whole",
                "if(starts_with({node}_whole, '['), {node}_whole -> '$[*]', NULL) AS {node}_list",
                "len({node}_list) AS {node}_size, unnest(if(len({node}_list) > 0, {node}_list, [NULL])) AS {node}_part",
                "if({node}_size IS NULL, {node}_whole, {node}_part) AS {node}",
            ):
                added = ", ".join(step.format(node=node, value=value) for node, value in level.items())
                relation = f"(SELECT *, {added} FROM {relation})"
            sizes = ", ".join(f"{node}_size" for node in level)
            problems.append(f"WHEN least({sizes}) <> greatest({sizes}) THEN {literal(_UNEQUAL)}")
        for (root, keys), node in self._nodes.items():
            if not any(
                other == root and len(way) > len(keys) and way[: len(keys)] == keys for other, way in self._nodes
            ):
                problem = "has an object or a list of lists where one value belongs. Name a field, as in items.sku."
                problems.append(f"WHEN left({node}, 1) IN ('[', '{{') THEN {literal(problem)}")
        return relation, f"CASE {' '.join(problems)} END"
