"""Reading lists of categories as people write them."""

import ast
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from nownext_core.errors import quoted
from nownext_core.logs.columns import list_separator, plain
from nownext_core.logs.table import Table

_QUOTED = r"""u?'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PRINTED_LIST = re.compile(rf"(?s)[\[({{](?:{_QUOTED}|None|nan|[\[\](){{}},\s])*[\])}}]")  # By Python or NumPy.
_BARE_LIST = re.compile(r"\[[^][]*\]|\[\[.*\]\]|\{[^{}]*\}")  # By Spark, Athena or Postgres.
_BETWEEN_COMMAS = re.compile(r'\s*"((?:[^"\\]|\\.)*)"\s*(?=,|$)|((?:[^,\\]|\\.?)+)')
_NAME_KEYS, _MISSING = ("name", "title", "label", "value"), ("", "NULL", "\\N")


def read_categories(table: Table) -> dict[str, list[str] | None]:
    """By how each cell of `categories` is written, which is as JSON."""
    rows = table.db.execute("SELECT DISTINCT categories FROM raw WHERE categories NOTNULL").fetchall()
    cells = {written: _inside(json.loads(written), table.keys["categories"]) for (written,) in rows}
    for written, value in cells.items():
        if isinstance(value, str):
            cells[written] = _as_list(value.strip())
    texts = [value for value in cells.values() if isinstance(value, str)]
    separator = list_separator(table.labels["categories"]) or ("," if _commas_separate(table, texts) else "|")
    found = {}
    for written, value in cells.items():
        if isinstance(value, str):
            value = _between_commas(value) if separator == "," else value.split(separator)
        found[written] = [name for name in _names(value, table) if name not in _MISSING]
    paths = _paths({name for names in found.values() for name in names})
    return {
        written: list(dict.fromkeys([*(paths.get(name, name) for name in names), *names])) or None
        for written, names in found.items()
    }


def _paths(names: Collection[str]) -> dict[str, str]:
    """Return names such as Clothes/Hats as Clothes > Hats. An item keeps both, so that filters can name either.

    A slash may also be part of a name. It counts where most names have one, and some begin alike.
    """
    marks = "&gt;|[>»]"
    slashed = [name for name in names if "/" in name]
    if 2 * len(slashed) > len(names) and not any(re.search(marks, name) for name in names):
        roots = Counter(name.strip("/").partition("/")[0].strip() for name in names)
        if max(roots.values()) > 1:
            marks = "/"
    steps = {name: [step.strip() for step in re.split(marks, name.strip("/"))] for name in names}
    return {name: " > ".join(path) for name, path in steps.items() if len(path) > 1 and all(path)}


def _inside(value: Any, keys: Sequence[str]) -> Any:
    if not keys:
        return value
    if isinstance(value, list):
        return [_inside(element, keys) for element in value]
    return _inside(value.get(keys[0]), keys[1:]) if isinstance(value, dict) else None


def _as_list(text: str) -> str | list[str]:
    """The text itself, unless it is a printed list."""
    if _PRINTED_LIST.fullmatch(text):
        try:
            return [ast.literal_eval(name) for name in re.findall(_QUOTED, text)]
        except (SyntaxError, ValueError):
            return text
    return _between_commas(re.sub(r"[\[\]]", "", text[1:-1])) if _BARE_LIST.fullmatch(text) else text


def _between_commas(text: str) -> list[str]:
    return [re.sub(r'\\([,"\\])', r"\1", enclosed or bare) for enclosed, bare in _BETWEEN_COMMAS.findall(text)]


def _commas_separate(table: Table, texts: list[str]) -> bool:
    """Not where `|` does. In a column for one category, only if a part is some item's whole category."""
    listed = [text for text in texts if "," in text]
    if not listed or any("|" in text for text in texts):
        return False
    label, whole = table.labels["categories"], set(texts)
    parts = (part.strip() for text in listed for part in text.split(","))
    if plain(label).endswith("s") or any(part and part in whole for part in parts):
        table.note(rf"Column {quoted(label)}: commas separate the categories. For a comma in a name, write \,")
        return True
    table.note(f"Column {quoted(label)}: {quoted(listed[0])} is read as one category. Separate categories with |")
    return False


def _names(value: Any, table: Table) -> Iterator[str]:
    if isinstance(value, list):
        for element in value:
            yield from _names(element, table)
    elif isinstance(value, dict):
        key = next((key for key in _NAME_KEYS if key in value), None)
        if value and key is None:
            flag = f"--items-categories-col {table.labels['categories']}.FIELD"
            table.note(f"Some categories are objects without a name, and are left out. Name their field with {flag}.")
        yield from _names(value.get(key), table)
    elif value is not None:
        yield str(value).strip()
