"""Reading which items are the sizes or colours of one product."""

from nownext_core.data.families import parse_parent
from nownext_core.logs.columns import plain
from nownext_core.logs.id_column import make_id_table
from nownext_core.logs.names import ITEM_ID
from nownext_core.logs.table import Table

_ID_NAMES = " ".join(ITEM_ID).split()


def read_parents(table: Table) -> list[str | None] | None:
    """Return each row's parent id, or None if the file has no families."""
    label = table.labels.get("parent")
    if label in (None, table.labels["item_id"]):
        return None
    make_id_table(table, "parent")
    query = "SELECT name FROM raw LEFT JOIN parents ON parent = written ORDER BY raw.rowid"
    parents = [parse_parent(name) for (name,) in table.db.execute(query).fetchall()]
    if "parent" not in plain(label):
        return parents
    own_ids = _own_ids(table, set(filter(None, parents)))
    return [parent and own_ids.get(parent, parent) for parent in parents]


def _own_ids(table: Table, references: set[str]) -> dict[str, str]:
    """Return the item id for each reference to a parent's row. It may be by another id column, or as `id:101`."""
    columns = {table.labels["item_id"]: "item_id"}
    columns |= {name: column for name, (column, _) in table.others.items() if plain(name) in _ID_NAMES}
    columns.pop(table.labels["parent"], None)
    best: dict[str, str] = {}
    prefixed: dict[str, str] = {}
    is_by_id = plain(table.labels["parent"]).endswith("id")  # Of two columns that fit as well, the like one wins.
    for name, column in sorted(columns.items(), key=lambda pair: plain(pair[0]).endswith("id") != is_by_id):
        rows = table.db.execute(f"SELECT trim({column}), name FROM raw JOIN item_ids ON item_id = written")
        item_ids: dict[str, str] = dict(rows.fetchall())
        best = max(best, {text: item_ids[text] for text in references & item_ids.keys()}, key=len)
        for reference in references:
            prefix, _, text = reference.partition(":")
            if text and prefix.lower() == plain(name) and (column == "item_id" or text in item_ids):
                prefixed[reference] = item_ids.get(text, text)
    return best | prefixed
