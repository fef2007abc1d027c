"""The catalogue in SQLite."""

import json
from collections import Counter
from collections.abc import Mapping
from sqlite3 import Connection

from nownext_core.data.catalogue import MAX_ATTRIBUTES, AttributeType, Catalogue, Item, attribute_types, require_fitting
from nownext_service.store.items import ITEMS_A_PAGE, Attributes, Items
from nownext_service.store.sqlite.connection import SqliteConnection

SCHEMA = """
    CREATE TABLE IF NOT EXISTS items (
        revision INTEGER PRIMARY KEY AUTOINCREMENT, item_id TEXT UNIQUE, fields TEXT NOT NULL
    );
    CREATE TABLE IF NOT EXISTS attributes (name TEXT PRIMARY KEY, type TEXT, count INTEGER) WITHOUT ROWID;
"""


class SqliteItems(Items):
    """Items in SQLite."""

    def __init__(self, reader: SqliteConnection, writer: SqliteConnection) -> None:
        self._reader, self._writer = reader, writer

    async def put(self, items: Catalogue) -> None:
        def work(db: Connection) -> None:
            if types := attribute_types(items):
                _declare(db, types)
            differences: Counter[str] = Counter()
            for item_id, item in items.items():
                (text,) = db.execute("SELECT fields FROM items WHERE item_id = ?", [item_id]).fetchone() or ("{}",)
                old = Item.model_validate_json(text)
                for name, value in (item.attributes or {}).items():
                    differences[name] += (value is not None) - ((old.attributes or {}).get(name) is not None)
                fields = json.dumps(old.changed_by(item).model_dump(exclude_none=True))
                db.execute("REPLACE INTO items (item_id, fields) VALUES (?, ?)", [item_id, fields])
            for name, difference in differences.items():
                if difference:
                    db.execute("UPDATE attributes SET count = count + ? WHERE name = ?", [difference, name])

        await self._writer.run(work)

    async def changed(self, after: int) -> tuple[int, Catalogue]:
        def work(db: Connection) -> tuple[int, Catalogue]:
            query = "SELECT revision, item_id, fields FROM items WHERE revision > ? ORDER BY revision LIMIT ?"
            rows = db.execute(query, [after, ITEMS_A_PAGE]).fetchall()
            revision = rows[-1][0] if rows else db.execute("SELECT max(revision) FROM items").fetchone()[0]
            return revision or 0, {item_id: Item.model_validate_json(fields) for _, item_id, fields in rows}

        return await self._reader.run(work)

    async def attributes(self) -> Attributes:
        return await self._reader.run(_attributes)


def _attributes(db: Connection) -> Attributes:
    rows = db.execute("SELECT name, type, count FROM attributes")
    return {name: (kind, count) for name, kind, count in rows}


def _declare(db: Connection, types: Mapping[str, AttributeType]) -> None:
    present = _attributes(db)
    require_fitting(types, present)
    unused = [[name] for name, (_, count) in present.items() if not count and name not in types]
    db.executemany("DELETE FROM attributes WHERE name = ?", unused[: max(len({*present, *types}) - MAX_ATTRIBUTES, 0)])
    db.executemany(
        "INSERT INTO attributes VALUES (?, ?, 0) ON CONFLICT DO UPDATE SET type = excluded.type", types.items()
    )
