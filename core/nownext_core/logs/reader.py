"""From an interaction log on disk to a Log."""

from pathlib import Path

import numpy as np

from nownext_core.arrays import Ints
from nownext_core.errors import NownextError
from nownext_core.events import DEFAULT_TYPE
from nownext_core.logs.columns import ITEM_NAMES, TIME_NAMES, TYPE_NAMES, USER_NAMES, Role
from nownext_core.logs.id_column import clean_ids
from nownext_core.logs.log import Log
from nownext_core.logs.options import LogOptions
from nownext_core.logs.table import Table, open_table
from nownext_core.logs.time_column import add_milliseconds


def read_log(path: Path, options: LogOptions) -> Log:
    roles = [
        Role("user", USER_NAMES, flag="--user-col", chosen=options.user_col),
        Role("item", ITEM_NAMES, flag="--item-col", chosen=options.item_col),
        Role("time", TIME_NAMES, flag="--time-col", chosen=options.time_col),
        Role("type", TYPE_NAMES, flag="--type-col", chosen=options.type_col, required=False),
    ]
    with open_table(path, roles, options) as table:
        table.db.execute("DELETE FROM raw WHERE coalesce(user, item, time, type) IS NULL")
        skipped = {
            f"with no {role}": table.one(f'DELETE FROM raw WHERE "{role}" IS NULL')[0] for role in ("user", "item")
        }
        if not table.one("SELECT 1 FROM raw LIMIT 1"):
            raise NownextError("there are no rows with both a user and an item.")
        add_milliseconds(table, options)
        table.db.execute("UPDATE raw SET type = ? WHERE type IS NULL", [DEFAULT_TYPE])
        for role in ("user", "item", "type"):
            clean_ids(table, role)
        return _numbered(table, skipped)


def _numbered(table: Table, skipped: dict[str, int]) -> Log:
    names = {}
    for role in ("user", "item", "type"):
        table.db.execute(
            f"""CREATE TABLE {role}s AS SELECT name, row_number() OVER (ORDER BY name) - 1 AS number
                FROM (SELECT DISTINCT "{role}" AS name FROM raw)"""
        )
        names[role] = table.db.sql(f"SELECT name FROM {role}s ORDER BY number").fetchnumpy()["name"].tolist()
    fetched = table.db.sql(
        """SELECT users.number AS users, items.number AS items, ms AS times, types.number AS types
           FROM raw JOIN users ON raw.user = users.name
                    JOIN items ON raw.item = items.name
                    JOIN types ON raw.type = types.name
           GROUP BY ALL ORDER BY users.number, ms, min(line)"""
    ).fetchnumpy()
    columns: dict[str, Ints] = {name: np.asarray(column, dtype=np.int64) for name, column in fetched.items()}
    skipped["duplicate"] = table.one("SELECT count(*) FROM raw")[0] - len(columns["times"])
    counted = {reason: count for reason, count in skipped.items() if count}
    return Log(names["user"], names["item"], names["type"], **columns, skipped=counted)
