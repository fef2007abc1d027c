"""Reading whether each item may be listed. A file can say it in several columns: one for stock, and switches."""

import re
from collections.abc import Mapping

from nownext_core.errors import quoted
from nownext_core.logs.advice import suggest
from nownext_core.logs.columns import plain, without_remark
from nownext_core.logs.id_column import MISSING_MARKS
from nownext_core.logs.names import INVERTED, LIKELY, SWITCHES
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table

# These answer the question in the column's name. The next mean the same in any column.
_ANSWERS = {True: "true t yes y on wahr vrai verdadero", False: "false f no n off falsch faux falso"}
_STATES = {
    True: "instock available preorder presale backorder onbackorder limitedavailability lowstock onlineonly "
    "availablefororder buildtoorder active enabled publish published visible online live",
    False: "outofstock unavailable notavailable soldout discontinued inactive disabled draft archived private hidden "
    "unlisted unpublished offline pending future trash deleted",
}
_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_PROBLEM = "does not say whether an item is available"

Meanings = dict[str, bool | None]  # By how each cell is written. An empty cell has no entry.


def read_availability(table: Table, rows: Mapping[str, int], *, is_guessed: bool) -> dict[str, bool | None]:
    """Return it for the items of which the file says it, or None for an unknown word. `rows` has each item's row.

    A row needs a yes in each column. A product is available if one of its variants' rows is.
    """
    columns: dict[str, Meanings] = {}
    if "available" in table.labels:
        columns["available"] = _main_column(table, is_guessed=is_guessed)
    if is_guessed:
        columns |= _switches(table)
    found: dict[str, bool | None] = {}
    query = f"SELECT {', '.join(['name', 'raw.rowid', *columns])} FROM raw JOIN item_ids ON item_id = written"
    for item_id, row, *cells in table.db.execute(query).fetchall() if columns else ():
        answers = {name: own[cell] for (name, own), cell in zip(columns.items(), cells, strict=True) if cell in own}
        if answers and (row == rows[item_id] or "product" in table.labels):
            found[item_id] = found.get(item_id) or _joined(answers)
    return found


def _joined(answers: Mapping[str, bool | None]) -> bool | None:
    """A switch that is on does not say that an item is in stock, if the word for its stock is unknown."""
    if False in answers.values():
        return False
    return answers.get("available", any(answers.values()) or None)


def _main_column(table: Table, *, is_guessed: bool) -> Meanings:
    label = table.labels["available"]
    meanings = _meanings(table, "available", label)
    if not is_guessed and (unknown := [written for written, meaning in meanings.items() if meaning is None]):
        table.refuse_first("available", f"available = {literal(unknown[0])}", f"{_PROBLEM}. Write true or false.")
    if set(meanings.values()) == {None}:
        _note_unknown(table, label, meanings, "The column is not used")
        return {}
    _note_unknown(table, label, meanings, "Such items stay as they are")
    if _is_inverted(label) or not is_guessed:
        table.note(f"Column {quoted(label)}: {_rule(meanings)}")
    return meanings


def _switches(table: Table) -> dict[str, Meanings]:
    """Return the columns such as `active` whose values mostly say yes or no. A note offers less clear ones."""
    switches = {}
    unclear = []
    for label, (column, _) in table.others.items():
        name = _bare(label)
        is_switch = name.removeprefix("not") in (*SWITCHES, *INVERTED)
        if not (is_switch or re.search(LIKELY["available"], name)):
            continue
        meanings = _meanings(table, column, label)
        if 2 * list(meanings.values()).count(None) >= len(meanings):
            continue
        is_a_count = any(meaning and _is_above_one(text.strip()) for text, meaning in meanings.items())
        # A column that withdraws every item is about something else, such as a sales channel that is not used.
        spares_some = True in meanings.values() or (_is_inverted(label) and _has_gaps(table, column))
        if is_switch and spares_some and not is_a_count:
            switches[column] = meanings
            if False in meanings.values():
                table.note(f"Column {quoted(label)}: {_rule(meanings)}")
            _note_unknown(table, label, meanings, "That says nothing about its items")
        elif {*meanings.values()} - {True} == {False} and not (is_a_count and "available" in table.labels):
            unclear.append(label)
    if unclear:
        flags = suggest("--items-available-col", unclear)
        table.note(f"A column that may say which items are available is not used for that. To use it, pass {flags}.")
    return switches


def _has_gaps(table: Table, column: str) -> bool:
    return bool(table.one(f"SELECT 1 FROM raw JOIN item_ids ON item_id = written WHERE coalesce({column}, '') = ''"))


def _note_unknown(table: Table, label: str, meanings: Meanings, effect: str) -> None:
    if unknown := next((written for written, meaning in meanings.items() if meaning is None), None):
        table.note(f"Column {quoted(label)}: {quoted(unknown)} {_PROBLEM}. {effect}.")


def _is_above_one(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text)) and float(text.replace(",", ".")) > 1


def _rule(meanings: Meanings) -> str:
    refused = [quoted(written) for written, meaning in meanings.items() if meaning is False]
    if not refused:
        return "no value of it makes an item unavailable."
    return f"an item is not available where this is {' or '.join(refused[:5])}."


def _bare(label: str) -> str:
    return re.sub("^(product|item)?(is)?", "", plain(without_remark(label).rpartition(".")[2]))


def _is_inverted(label: str) -> bool:
    name = _bare(label)
    return (name.removeprefix("not") in INVERTED) != name.startswith("not")


def _meanings(table: Table, column: str, label: str) -> Meanings:
    present = f"trim({column}) <> '' AND trim({column}) NOT IN {MISSING_MARKS}"
    rows = table.db.execute(f"SELECT {column} FROM raw WHERE {present} GROUP BY ALL ORDER BY min(rowid)").fetchall()
    cells = {written: written.strip().removesuffix(".0") for (written,) in rows}
    if _bare(label) in SWITCHES and set(cells.values()) <= {"1", "2"}:  # A switch counts nothing, so 2 is "off".
        return {written: text == "1" for written, text in cells.items()}
    inverted = _is_inverted(label)
    return {written: _meaning(text, inverted=inverted) for written, text in cells.items()}


def _meaning(text: str, *, inverted: bool) -> bool | None:
    if _NUMBER.fullmatch(text):  # 0 or 1, or the number in stock.
        return (float(text.replace(",", ".")) > 0) != inverted
    word = plain(text.rpartition("schema.org/")[2])
    for meaning in (True, False):
        if word in _ANSWERS[meaning].split():
            return meaning != inverted
        if word in _STATES[meaning].split():
            return meaning
    return None
