"""Checking a column of ids, and undoing what a trip through floats did to it."""

from nownext_core.events import MAX_ID_BYTES
from nownext_core.logs.table import Table
from nownext_core.progress import say


def clean_ids(table: Table, role: str) -> None:
    column = f'"{role}"'
    table.refuse_first(role, f"strlen({column}) > {MAX_ID_BYTES}", f"is longer than {MAX_ID_BYTES} bytes.")
    table.refuse_first(
        role,
        rf"contains({column}, '+') AND regexp_full_match({column}, '\d([.,]\d+)?[eE]\+\d\d')",
        "is an id that was rounded as a number. Export the column as text.",
    )
    # pandas writes a column of integers this way as soon as one is missing.
    if not table.one(rf"SELECT 1 FROM raw WHERE NOT regexp_full_match({column}, '-?\d+\.0+') LIMIT 1"):
        table.db.execute(f"UPDATE raw SET {column} = split_part({column}, '.', 1)")
        say(f"Column {table.labels[role]!r} holds whole numbers written like 17850.0, which is read as 17850.")
