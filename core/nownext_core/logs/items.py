"""From an item file on disk to a Catalogue, and to what semantic ids are made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nownext_core.data.catalogue import AttributeType, Catalogue, Item
from nownext_core.data.log import Reading
from nownext_core.errors import NownextError, quoted
from nownext_core.logs.attribute_columns import read_attributes, split_list
from nownext_core.logs.columns import ITEM_NAMES, Role
from nownext_core.logs.frames import Data
from nownext_core.logs.id_column import number_ids
from nownext_core.logs.options import LogOptions
from nownext_core.logs.table import Table, open_table
from nownext_core.logs.value_column import read_values
from nownext_core.logs.vector_column import read_vectors
from nownext_core.util.arrays import Floats

_ROLES = [
    Role("item_id", (*ITEM_NAMES, "id")),
    Role("title", ("title movietitle", "name productname itemname", "description"), required=False),
    Role("categories", ("categories category", "genres genre tags"), required=False),
    Role("available", ("available isavailable",), required=False, extra=True),
]
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
_BRAND = Role("brand", ("brand brandname", "manufacturer maker vendor"), required=False, extra=True)
_PRICE = Role("value", ("price", "unitprice listprice retailprice"), required=False, extra=True)
_CONTENT_ROLES = [
    Role("text", ("text",), required=False),
    Role("vector", ("vector vectors embedding embeddings",), required=False),
]


@dataclass(frozen=True)
class ItemFile:
    """What an item file says: catalogue records, and the brands, prices, texts or vectors that a model learns from."""

    catalogue: Catalogue = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    vectors: dict[str, Floats] | None = None  # None if the file has no such column.
    brands: dict[str, str] = field(default_factory=dict)
    prices: dict[str, float] = field(default_factory=dict)


def read_items(
    data: Data, charset: str | None = None, content: bool = False, types: Mapping[str, AttributeType] | None = None
) -> tuple[ItemFile, Reading]:
    """Categories are a list, or separated by `|`. Of two rows for one item, the later counts.

    Texts and vectors are read only with `content`. `types` are those of the attributes that exist already.
    """
    roles = [*_ROLES, _BRAND, _PRICE, *(_CONTENT_ROLES if content else ())]
    with open_table(data, roles, LogOptions(charset=charset), [*_ROLES, *_CONTENT_ROLES]) as table:
        if content and table.labels.keys().isdisjoint(("title", "text", "vector")):
            table.refuse("there is no title, text or vector column, and semantic ids are made from one of those.")
        if len(table.labels) == 1:
            table.refuse("there is no title, categories or attribute column.")
        number_ids(table, "item_id")
        text = "coalesce(nullif(trim(text), ''), nullif(trim(title), ''))" if content else "NULL"
        rows = table.db.execute(
            f"""SELECT name, nullif(trim(title), ''), categories, {text}, trim(brand), value, raw.rowid
                FROM raw LEFT JOIN item_ids ON item_id = written
                WHERE trim(concat({", ".join(role.name for role in roles)})) <> '' ORDER BY raw.rowid"""
        ).fetchall()
        named = [row for row in rows if row[0] is not None]
        if not named:
            table.refuse("there are no items.")
        latest = {item_id: rest for item_id, *rest in named}
        amounts, availability, vectors = _prices(table), _availability(table), None
        if (price := table.labels.get(_PRICE.name)) in table.others:  # Many shops export prices as text.
            table.others[price] = table.others[price][0], None
        attributes = read_attributes(table, types or {})
        if "vector" in table.labels:
            by_row = read_vectors(table)
            vectors = {item_id: by_row[row] for item_id, (*_, row) in latest.items() if row in by_row}
    catalogue = {
        item_id: Item.model_construct(
            title=title,
            categories=split_list(categories),
            available=availability.get(row),
            attributes={name: values[row] for name, values in attributes.items()} or None,
        )
        for item_id, (title, categories, *_, row) in latest.items()
    }
    texts = {item_id: text for item_id, (_, _, text, *_) in latest.items() if text}
    brands = {item_id: brand for item_id, (*_, brand, _, _) in latest.items() if brand}
    prices = {item_id: amounts[price] for item_id, (*_, price, _) in latest.items() if price in amounts}
    skipped = {"with no item": len(rows) - len(named), "replaced by a later row": len(named) - len(catalogue)}
    reading = Reading(table.labels, {reason: n for reason, n in skipped.items() if n}, table.notes)
    return ItemFile(catalogue, texts, vectors, brands, prices), reading


def _prices(table: Table) -> dict[str, float]:
    """By how each is written."""
    if _PRICE.name not in table.labels:
        return {}
    try:
        read_values(table, "true")
    except NownextError as error:
        table.note(f"Column {table.labels.pop(_PRICE.name)!r} is not used as the price. {error}")
        return {}
    return dict(table.db.execute("SELECT written, amount FROM amounts").fetchall())


def _availability(table: Table) -> dict[int, bool]:
    """By rowid. An empty cell says nothing."""
    rows = table.db.execute("SELECT rowid, lower(trim(available)) AS bare FROM raw WHERE bare <> ''").fetchall()
    if other := next((text for _, text in rows if text not in _TRUTHS), None):
        table.note(f"Column {table.labels.pop('available')!r} is not used: {quoted(other)} is neither true nor false.")
        return {}
    return {row: _TRUTHS[text] for row, text in rows}
