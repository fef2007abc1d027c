"""Reading a column of vectors, as lists or as the text that pandas, NumPy and Postgres make of them."""

import numpy as np

from nownext_core.logs.table import Table
from nownext_core.util.arrays import Floats

MAX_DIMENSIONS = 8192


def read_vectors(table: Table) -> dict[int, Floats]:
    """By rowid. An empty cell has no vector."""
    # A cell has one separator, so that a decimal comma is refused and not taken for two numbers.
    table.db.execute(
        r"""CREATE TABLE vectors AS
            SELECT row, list_transform(
                CASE WHEN contains(bare, '|') THEN string_split(bare, '|')
                     WHEN contains(bare, ';') THEN string_split(bare, ';')
                     WHEN contains(bare, ',') THEN string_split(bare, ',')
                     ELSE string_split_regex(bare, '\s+') END,
                lambda part: try_cast(part AS FLOAT)) AS numbers
            FROM (SELECT rowid AS row, trim(vector, e'[]{}() \t\r\n') AS bare FROM raw
                  WHERE item_id IN (SELECT written FROM item_ids))
            WHERE bare NOT IN ('', 'NULL', '\N')"""
    )

    def refuse(condition: str, problem: str) -> None:
        table.refuse_first("vector", f"rowid IN (SELECT row FROM vectors WHERE {condition})", problem)

    table.refuse_first("vector", "contains(vector, '...')", "was cut short in printing. Save the vectors as Parquet.")
    refuse(
        "NOT list_bool_and(list_transform(numbers, lambda number: coalesce(isfinite(number), false)))",
        "is not a list of finite numbers, such as [0.1, -0.2].",
    )
    refuse(f"len(numbers) NOT BETWEEN 2 AND {MAX_DIMENSIONS}", f"must have 2 to {MAX_DIMENSIONS:,} numbers.")
    (usual,) = table.one("SELECT coalesce(mode(len(numbers)), 0) FROM vectors")
    refuse(f"len(numbers) <> {usual}", f"does not have {usual} numbers, as other vectors do.")
    found = table.db.sql("SELECT row, numbers FROM vectors").fetchnumpy()
    return dict(zip(found["row"].tolist(), map(np.asarray, found["numbers"]), strict=True))
