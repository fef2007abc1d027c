"""From an item file on disk to a Catalogue."""

from pathlib import Path

from nownext_core.catalogue import Catalogue, Item
from nownext_core.logs.columns import ITEM_NAMES, Role
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.log import Reading
from nownext_core.logs.options import LogOptions
from nownext_core.logs.table import open_table

_ROLES = [
    Role("item_id", (*ITEM_NAMES, "id")),
    Role("title", ("title movietitle", "name productname itemname", "description"), required=False),
    Role("categories", ("categories category", "genres genre tags"), required=False),
]


def read_items(path: Path, charset: str | None = None) -> tuple[Catalogue, Reading]:
    """Categories are a list, or separated by `|`. Of two rows for one item, the later counts."""
    with open_table(path, _ROLES, LogOptions(charset=charset)) as table:
        if len(table.labels) == 1:
            table.refuse("there is no title or categories column.")
        number_ids(table, "item_id")
        rows = table.db.execute(
            """SELECT name, nullif(trim(title), ''), categories FROM raw LEFT JOIN item_ids ON item_id = written
               WHERE trim(concat(item_id, title, categories)) <> '' ORDER BY raw.rowid"""
        ).fetchall()
        named = [row for row in rows if row[0] is not None]
        if not named:
            table.refuse("there are no items.")
    catalogue = {item_id: Item(title=title, categories=_split(categories)) for item_id, title, categories in named}
    skipped = {"with no item": len(rows) - len(named), "replaced by a later row": len(named) - len(catalogue)}
    return catalogue, Reading(table.labels, {reason: n for reason, n in skipped.items() if n}, table.notes)


def _split(categories: str | None) -> list[str] | None:
    return [name.strip() for name in (categories or "").split("|") if name.strip()] or None
