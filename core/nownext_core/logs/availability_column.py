"""Reading whether each item may be listed."""

import re

from nownext_core.errors import quoted
from nownext_core.logs.advice import likely, suggest
from nownext_core.logs.columns import plain
from nownext_core.logs.id_column import MISSING_MARKS
from nownext_core.logs.names import INVERTED
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table

# These answer the question in the column's name. The next mean the same in any column.
_ANSWERS = {True: "true t yes y on wahr vrai verdadero", False: "false f no n off falsch faux falso"}
_STATES = {
    True: "instock available preorder presale backorder onbackorder limitedavailability lowstock onlineonly "
    "active enabled publish published visible",
    False: "outofstock unavailable notavailable soldout discontinued inactive disabled draft archived private hidden",
}
_PROBLEM = "does not say whether an item is available"


def read_availability(table: Table, is_guessed: bool) -> dict[str, bool]:
    """By how each is written. An empty cell says nothing."""
    found: dict[str, bool] = {}
    if label := table.labels.get("available"):
        present = f"trim(available) <> '' AND trim(available) NOT IN {MISSING_MARKS}"
        rows = table.db.execute(f"SELECT available FROM raw WHERE {present} GROUP BY ALL ORDER BY min(rowid)")
        name = plain(label.rpartition(".")[2]).removeprefix("is")
        inverted = (name.removeprefix("not") in INVERTED) != name.startswith("not")
        meanings = {written: _meaning(written.strip(), inverted) for (written,) in rows.fetchall()}
        found = {written: meaning for written, meaning in meanings.items() if meaning is not None}
        if other := next((written for written in meanings if written not in found), None):
            if not is_guessed:
                table.refuse_first("available", f"available = {literal(other)}", f"{_PROBLEM}. Write true or false.")
            effect = "Such items stay as they are" if found else "The column is not used"
            table.note(f"Column {quoted(label)}: {quoted(other)} {_PROBLEM}. {effect}.")
        if inverted or not is_guessed:
            table.note(f"Column {quoted(label)}: an item is available where this is {str(not inverted).lower()}.")
    if is_guessed and (others := likely(table, "available")):
        flags = suggest("--items-available-col", others)
        table.note(f"A column that may say which items are available is not used for that. To use it, pass {flags}.")
    return found


def _meaning(text: str, inverted: bool) -> bool | None:
    if re.fullmatch(r"-?\d+([.,]\d+)?", text):  # 0 or 1, or the number in stock.
        return (float(text.replace(",", ".")) > 0) != inverted
    word = plain(text.rpartition("schema.org/")[2])
    for meaning in (True, False):
        if word in _ANSWERS[meaning].split():
            return meaning != inverted
        if word in _STATES[meaning].split():
            return meaning
    return None
