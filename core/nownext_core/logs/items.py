"""From an item file on disk to a Catalogue."""

from pathlib import Path

from nownext_core.catalogue import Catalogue, Item
from nownext_core.errors import NownextError
from nownext_core.logs.columns import ITEM_NAMES, Role
from nownext_core.logs.id_column import clean_ids
from nownext_core.logs.options import LogOptions
from nownext_core.logs.table import open_table
from nownext_core.progress import say

_ROLES = [
    Role("item_id", (*ITEM_NAMES, "id")),
    Role("title", ("title", "name productname itemname", "description"), required=False),
    Role("categories", ("categories category", "genres genre tags"), required=False),
]


def read_items(path: Path, charset: str | None = None) -> Catalogue:
    """Categories are separated by `|`. Of two rows for one item, the later counts."""
    with open_table(path, _ROLES, LogOptions(charset=charset)) as table:
        if len(table.labels) == 1:
            raise NownextError("there is no title or categories column.")
        table.db.execute("DELETE FROM raw WHERE coalesce(item_id, title, categories) IS NULL")
        if without_id := table.one("DELETE FROM raw WHERE item_id IS NULL")[0]:
            say(f"{path}: rows skipped: {without_id:,} with no item")
        if not table.one("SELECT 1 FROM raw LIMIT 1"):
            raise NownextError("there are no items.")
        clean_ids(table, "item_id")
        rows = table.db.sql("SELECT item_id, title, categories FROM raw ORDER BY line").fetchall()
    return {item_id: Item(title=title, categories=_split(categories)) for item_id, title, categories in rows}


def _split(categories: str | None) -> list[str] | None:
    return [name.strip() for name in categories.split("|") if name.strip()] if categories else None
