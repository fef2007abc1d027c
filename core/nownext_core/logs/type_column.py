"""Settling each event's type: which column has it, and which events are returns."""

import shlex

from nownext_core.errors import quoted
from nownext_core.logs.names import TYPES_OF_RECORD
from nownext_core.logs.source import literal
from nownext_core.logs.table import Table
from nownext_core.util.progress import counted

RETURN, MINUS_MARKS = "return", "-(\N{MINUS SIGN}"
_NEGATIVE = r"\s*((\p{Sc}|[A-Z]{3})?\s*[-(\x{2212}][^-]*[1-9][^-]*|[^-]*[1-9][^-]*-\s*)"


def settle_types(table: Table, rows: str, mark_returns: bool) -> None:
    """In the rows that meet a condition. Returns are only reported, unless they are to be marked."""
    if "other_type" in table.labels:
        kinds = ", ".join(map(literal, TYPES_OF_RECORD))
        if not table.one(f"SELECT 1 FROM raw WHERE {rows} AND lower(type) NOT IN ({kinds}) LIMIT 1"):
            table.db.execute("UPDATE raw SET type = other_type")
            table.labels["type"] = table.labels["other_type"]
    for role in ("quantity", "money"):
        if role not in table.labels:
            continue
        label = table.labels[role]
        spellings = f"SELECT DISTINCT {role} FROM raw WHERE {role} NOTNULL AND regexp_full_match({role}, '{_NEGATIVE}')"
        table.db.execute(f"CREATE OR REPLACE TABLE negatives AS {spellings}")
        negative = f"coalesce({role} IN (FROM negatives), false)"
        if mark_returns and role == "quantity":
            table.db.execute(f"UPDATE raw SET type = '{RETURN}' WHERE {negative}")
            table.labels.setdefault("type", label)
            return
        if table.one("SELECT 1 FROM negatives LIMIT 1") and _report(table, label, negative, rows):
            return


def _report(table: Table, label: str, negative: str, rows: str) -> bool:
    found = table.db.execute(
        f"""SELECT type, count(*) FILTER ({negative}) AS returns, type NOTNULL AND bool_and({negative})
            FROM raw WHERE {rows} GROUP BY type HAVING returns > 0 ORDER BY type"""
    ).fetchall()
    if not found:
        return False
    flags = ["--returns-col", label, "--negative-types", RETURN]
    if all(is_own_type for *_, is_own_type in found):
        flags = ["--negative-types", ",".join(kind for kind, *_ in found[:10])]
    table.note(
        f"Column {quoted(label)} is negative in {counted(sum(count for _, count, _ in found), 'row')}, "
        f"as for a return. To keep a model from learning those as purchases, train it with {shlex.join(flags)}."
    )
    return True
